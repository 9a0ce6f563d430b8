"""`turnwheel cancel`."""

import click

from turnwheel import Turn
from turnwheel_worker.inbound.cli import wording
from turnwheel_worker.inbound.cli.common import (
    acting_for,
    json_option,
    print_json,
    print_line,
    redis_option,
    tenant_option,
)


@click.command()
@click.argument("turn_id")
@tenant_option
@json_option
@redis_option
def cancel(turn_id: str, tenant: str | None, as_json: bool, redis_url: str | None) -> None:
    """End a turn now. One that has ended stays as it is."""
    with acting_for(tenant, redis_url) as core:
        report = Turn(core.turn(turn_id)).cancel()
    if as_json:
        print_json(report)
    elif report.status == "cancelled":
        print_line(f"{report.id} {wording.standing(report)}")
    else:
        print_line(f"{report.id} had already ended: {wording.standing(report)}")
