"""`turnwheel agents`."""

import click

from turnwheel import Client
from turnwheel_worker.inbound.cli.common import (
    json_option,
    print_json,
    print_note,
    print_table,
    redis_option,
)


@click.command()
@json_option
@redis_option
def agents(as_json: bool, redis_url: str | None) -> None:
    """List the agents that the workers have."""
    with Client(redis_url) as client:
        found = client.list_agents()
    if as_json:
        print_json(found)
    elif found:
        rows = [(each.name, each.model, ",".join(each.tools) or None, each.description) for each in found]
        print_table(("AGENT", "MODEL", "TOOLS", "DESCRIPTION"), rows)
    else:
        print_note("No worker has an agent. Give them as Runtime(agents=[...]), and start one.")
