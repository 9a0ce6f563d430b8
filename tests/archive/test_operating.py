"""The archive as its how-to page, `turnwheel doctor` and `turnwheel status` present it."""

import re
import socket
from collections import Counter
from datetime import UTC
from itertools import dropwhile, takewhile

import pytest

from tests.archive.conftest import USES_POSTGRES
from tests.archive.scenes import delegating, finished, new_tenant
from tests.cli.command import run
from tests.features.test_compaction import read, reading
from tests.support.features import new_session, waiting
from tests.support.fleets import ROOT, SHOP, events_of
from tests.support.sent import steps_of
from turnwheel_worker.inbound.monitoring.checks import examine
from turnwheel_worker.testing import Call, Reply

PAGE = (ROOT / "docs/how-to/archive.md").read_text()
COSTS, APPROVALS = re.findall(r"```sql\n(.*?)```", PAGE, re.S)


def test_the_documented_columns_exist(office):
    tables = re.findall(r"^`(turnwheel_\w+)` has a row.*?\n\n(.*?)\n\n", PAGE, re.S | re.M)
    assert len(tables) == 3
    for table, rows in tables:
        columns = [name for cell in re.findall(r"^\| (`.*?) \|", rows, re.M) for name in cell.split(", ")]
        office.archive.sql(f"SELECT {', '.join(columns).replace('`', '')} FROM {table}")


@pytest.mark.skipif(USES_POSTGRES, reason="is about SQLite")
def test_the_documented_queries_as_changed_for_sqlite(office):
    tenant, _ = new_tenant(office)
    report = finished(office, tenant=tenant).report()
    office.archive.settle()
    costs = office.archive.sql(COSTS.replace("(ended_at AT TIME ZONE 'UTC')::date", "date(ended_at)"))
    assert [tuple(row[1:]) for row in costs if row[0] == tenant] == [
        (str(report.ended_at.date()), 1, pytest.approx(float(report.estimated_cost_usd)))
    ]
    office.archive.sql(APPROVALS.replace("::jsonb", ""))


def test_the_documented_queries(postgres, office):
    (acme, client), (other, _) = new_tenant(office), new_tenant(office)
    turns = [
        finished(office, script=delegating(), agent="manager", tenant=acme),
        finished(office, tenant=other),
    ]
    wires = [Call("wire", {"key": key}) for key in "abc"]
    turns.append(turn := office.submit("Pay.", [Reply(calls=wires), "ok"], tenant=acme))
    first, edited, denied = (call.id for call in waiting(turn, 3))
    turn.approve(first, by="ann")
    turn.approve(edited, input={"key": "less"}, by="bob")
    turn.deny(denied, by="cyd")
    reports = [turn.wait(30) for turn in turns]
    office.archive.settle()

    costs = Counter()
    for report in reports:
        costs[report.tenant, report.ended_at.astimezone(UTC).date()] += report.estimated_cost_usd
    found = {
        (tenant, day): usd for tenant, day, _, usd in office.archive.sql(COSTS) if tenant in (acme, other)
    }
    assert found == costs
    assert sum(usd for (tenant, _), usd in found.items() if tenant == acme) == sum(
        row.estimated_cost_usd for row in client.spend(acme)
    )
    assert sorted(row[1:] for row in office.archive.sql(APPROVALS) if row[2] == acme) == [
        ("ann", acme, "wire", {"key": "a"}, "completed"),
        ("bob", acme, "wire", {"key": "less"}, "completed"),
    ]


def test_requests_are_rebuilt_from_the_archive_after_redis_has_forgotten_their_tools(postgres, fleet):
    old, session = fleet.start_worker(SHOP), new_session()
    options = {"model": "openai/unheard-of", "session": session, "compaction": "summarize"}
    turns = []
    for pages in (11, 1):
        turns.append(read(fleet, reading(pages), **options))
        turns[-1].result(timeout=60)
    assert events_of(turns[0], "history.compacted")
    bodies = [turn.model_request(step) for turn in turns for step in steps_of(turn)]
    assert all(body in [request.body for request in fleet.model.requests] for body in bodies)
    fleet.archive.settle()
    old.stop()
    link = fleet.archive.link
    link.command("DEL", *link.command("KEYS", f"{link.keys.toolset}*"))

    fleet.start_worker("tests.support.apps.studio:cells_only")
    assert not {"turn", "transcript"} & {*fleet.archive.keys_with("turn_")}
    assert [turn.model_request(step) for turn in turns for step in steps_of(turn)] == bodies


def test_doctor_and_status(office, new_archive, monkeypatch):
    def doctor(url, target=None, prefix=office.prefix):
        monkeypatch.setenv("TURNWHEEL_ARCHIVE_URL", url)
        monkeypatch.setenv("TURNWHEEL_PREFIX", prefix)
        findings = dropwhile(lambda each: each.check != "archive", examine(target, office.redis_url))
        return " ".join(
            f"{each.verdict}: {each.detail}"
            for each in takewhile(lambda each: each.check == "archive", findings)
        )

    office.archive.settle()  # Other tests leave things overdue.
    url, empty = office.environ["TURNWHEEL_ARCHIVE_URL"], new_archive()
    assert re.search(r"ok: The archive at .* It has turnwheel's tables\.$", doctor(url))
    assert ("has fsync off" in doctor(url)) == USES_POSTGRES
    assert re.match("problem: .* is not the archive that this fleet's history is in", doctor(empty))
    assert doctor("").startswith("skipped: The fleet's is at")
    assert doctor("", "no.such:module").startswith("warning: The fleet's is at")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        detail = doctor(f"postgresql://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/db")
    assert detail.startswith("problem: The archive at 127.0.0.1")
    assert "hunter2" not in detail

    finished(office)
    office.archive.settle()
    assert "the history of another fleet" in doctor(url, prefix="another")
    finished(office)
    assert re.search(r"^Archive: .*, with 2 yet to move$", run(office.environ, "status").stdout, re.M)
