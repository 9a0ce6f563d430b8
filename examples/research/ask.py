"""Asks the lead a question, and shows what each of its researchers was given and cost."""

import sys

from turnwheel import Client

with Client() as client:
    turn = client.submit(sys.argv[1], agent="lead")
    for event in turn.events():
        if event.type == "tool.call" and event.data["name"] == "researcher":
            print(f"Researching {event.data['input'].get('task')!r}")

    for child in turn.children():
        finding = child.report()
        print(f"{finding.status}, ${finding.estimated_cost_usd or 0:.4f}: {finding.output!r}")
    report = turn.report()
    print(f"{report.text}\n{report.status}, ${report.estimated_cost_usd or 0:.4f} in all: {turn.id}")
    sys.exit(report.status != "completed")
