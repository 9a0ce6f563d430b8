"""`turnwheel turns`."""

import click

from turnwheel.plumbing.jsontext import well_formed
from turnwheel.report import TurnStatus
from turnwheel_worker.inbound.cli.common import json_option, print_json, print_note, redis_option
from turnwheel_worker.inbound.cli.inspecting import connected, print_turns, seconds_in
from turnwheel_worker.store.listing import Listing, TurnFilter


@click.command()
@click.option(
    "--status",
    "statuses",
    type=click.Choice([status.value for status in TurnStatus]),
    multiple=True,
    help="May be given several times.",
)
@click.option("--session", type=well_formed, metavar="NAME")
@click.option("--model", metavar="PROVIDER/ID")
@click.option("--code", help="An error's code or a stop reason, such as provider_quota_exhausted.")
@click.option("--older-than", type=seconds_in, metavar="AGE", help="Such as 90s, 15m, 2h or 7d.")
@click.option("--newer-than", type=seconds_in, metavar="AGE")
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
@click.option("--after", metavar="CURSOR", help="Go on from the previous page, with the same filters.")
@redis_option
@json_option
def turns(
    statuses: tuple[str, ...],
    session: str | None,
    model: str | None,
    code: str | None,
    older_than: float | None,
    newer_than: float | None,
    limit: int,
    after: str | None,
    redis_url: str | None,
    as_json: bool,
) -> None:
    """List turns, newest first.

    A turn's age counts from its end or, if it has not ended, from its submission.
    """
    wanted = TurnFilter(tuple(map(TurnStatus, statuses)), session, model, older_than, newer_than, code)
    with connected(redis_url) as link:
        page = Listing(link).page(wanted, limit, after)
    if as_json:
        print_json(page)
        return
    if page.turns:
        print_turns(page.turns)
    if page.next:
        print_note(f"There may be more: add --after {page.next}")
    elif not page.turns:
        print_note("No turn matches.")
