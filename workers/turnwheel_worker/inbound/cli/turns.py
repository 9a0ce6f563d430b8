"""`turnwheel turns` and `turnwheel calls`."""

from collections.abc import Callable
from typing import Any

import click

from turnwheel.plumbing.jsontext import well_formed
from turnwheel.report import TurnStatus
from turnwheel.store.listing import Filter, Page, labels_in
from turnwheel_worker.inbound.cli import wording
from turnwheel_worker.inbound.cli.common import (
    acting_for,
    json_option,
    label_option,
    print_json,
    print_note,
    print_table,
    redis_option,
    tenant_option,
)
from turnwheel_worker.inbound.cli.inspecting import moment_in, print_turns, seconds_in, summary


def _listing_options(*statuses: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    options = (
        click.option("--status", type=click.Choice(statuses), multiple=True, help="May be repeated."),
        click.option("--session", type=well_formed, metavar="NAME"),
        click.option("--agent", metavar="NAME"),
        label_option,
        click.option("--since", type=moment_in, metavar="AGE|TIME", help="Created then or later, as in 2h."),
        click.option(
            "--until", type=moment_in, metavar="AGE|TIME", help="Created before then. Times are UTC."
        ),
        click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True),
        click.option(
            "--after", metavar="CURSOR", help="Go on from the previous page, with the same filters."
        ),
        tenant_option,
        redis_option,
        json_option,
    )

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@click.command()
@click.option("--model", metavar="PROVIDER/ID")
@click.option("--code", "reason", help="An error's code or a stop reason, such as provider_quota_exhausted.")
@click.option("--older-than", type=seconds_in, metavar="AGE", help="Such as 90s, 15m, 2h or 7d.")
@click.option("--newer-than", type=seconds_in, metavar="AGE")
@_listing_options(*(status.value for status in TurnStatus))
def turns(
    limit: int, after: str | None, tenant: str | None, redis_url: str | None, as_json: bool, **filters: Any
) -> None:
    """List turns, newest first.

    A turn's age counts from its end or, if it has not ended, from its submission.
    """
    with acting_for(tenant, redis_url) as core:
        page = core.listing.turns(Filter.for_turns(**_parsed(**filters)), after, limit, is_brief=True)
    if as_json:
        print_json({"turns": list(map(summary, page.items)), "next": page.next})
        return
    if page.items:
        print_turns(page.items)
    _say_what_is_left(page, "turn", filters["session"], tenant)


@click.command()
@_listing_options("waiting", "unknown")
def calls(
    limit: int, after: str | None, tenant: str | None, redis_url: str | None, as_json: bool, **filters: Any
) -> None:
    """List the calls that wait for a decision, or whose outcome is unknown, newest first."""
    with acting_for(tenant, redis_url) as core:
        page = core.listing.calls(Filter.for_calls(**_parsed(**filters)), after, limit)
    if as_json:
        print_json({"calls": page.items, "next": page.next})
        return
    if page.items:
        print_table(
            ("RECEIPT", "STATUS", "MADE (UTC)", "CALL"),
            (
                (
                    call.id,
                    call.status,
                    f"{call.created_at:%Y-%m-%d %H:%M}",
                    wording.call(call.name, call.input),
                )
                for call in page.items
            ),
        )
    _say_what_is_left(page, "call", filters["session"], tenant)


def _parsed(status: tuple[str, ...], labels: tuple[str, ...], **filters: Any) -> dict[str, Any]:
    return {"status": status or None, "labels": labels_in(labels), **filters}


def _say_what_is_left(page: Page[Any], kind: str, session: str | None, tenant: str | None) -> None:
    if page.next:
        print_note(f"There may be more: add --after {page.next}")
    elif not page.items:
        hint = " If the session is a tenant's, add --tenant." if session and not tenant else ""
        print_note(f"No {kind} matches.{hint}")
