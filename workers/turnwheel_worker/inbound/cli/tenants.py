"""`turnwheel spend`, `quota` and `delete-tenant`."""

from datetime import datetime
from decimal import Decimal
from typing import Any

import click

from turnwheel import Client
from turnwheel_worker.inbound.cli.common import (
    json_option,
    print_json,
    print_line,
    print_note,
    print_table,
    redis_option,
)
from turnwheel_worker.inbound.cli.inspecting import moment_in
from turnwheel_worker.inbound.cli.wording import dollars

_NO_LIMIT = "none"


@click.command()
@click.argument("tenant")
@click.option("--since", type=moment_in, metavar="AGE|DAY", help="Such as 7d or 2027-01-31.")
@json_option
@redis_option
def spend(tenant: str, since: datetime | None, as_json: bool, redis_url: str | None) -> None:
    """Print what a tenant's turns have used, by UTC day and model."""
    with Client(redis_url) as client:
        rows = client.spend(tenant, since)
    if as_json:
        print_json({"spend": rows})
        return
    if not rows:
        print_note("Nothing has been spent.")
        return
    print_table(
        ("DAY", "MODEL", "TOKENS IN", "TOKENS OUT", "COST"),
        (
            (
                *(row.day, row.model, f"{row.usage.input_tokens:,}", f"{row.usage.output_tokens:,}"),
                dollars(row.estimated_cost_usd),
            )
            for row in rows
        ),
    )
    costs = [row.estimated_cost_usd for row in rows if row.estimated_cost_usd is not None]
    gap = "" if len(costs) == len(rows) else ", and more on models with no price"
    print_line(f"\n{dollars(sum(costs, Decimal(0)))} in all{gap}")


def _count(text: str) -> int | str:
    return text if text == _NO_LIMIT else int(text)


@click.command()
@click.argument("tenant")
@click.option("--usd-per-day", metavar="USD|none", help="At list prices, for each UTC day.")
@click.option("--max-running", type=_count, metavar="N|none")
@click.option("--max-queued", type=_count, metavar="N|none")
@json_option
@redis_option
def quota(tenant: str, as_json: bool, redis_url: str | None, **given: Any) -> None:
    """Print a tenant's quota, after changing the parts that are given."""
    changes = {
        name: None if value == _NO_LIMIT else value for name, value in given.items() if value is not None
    }
    with Client(redis_url) as client:
        if changes:
            client.set_quota(tenant, **dict(client.quota(tenant)) | changes)
        stored = client.quota(tenant)
    if as_json:
        print_json(stored)
        return
    for name, value in stored.model_dump(mode="json").items():
        print_line(f"{name:<13}{_NO_LIMIT if value is None else value}")


@click.command("delete-tenant")
@click.argument("tenant")
@click.confirmation_option(prompt="This cannot be undone. Delete the tenant?", help="Do not ask first.")
@redis_option
def delete_tenant(tenant: str, redis_url: str | None) -> None:
    """Cancel a tenant's turns, and remove all that is stored of it."""
    with Client(redis_url) as client:
        client.delete_tenant(tenant)
    print_line(f"Nothing of {tenant} is left in Redis.")
