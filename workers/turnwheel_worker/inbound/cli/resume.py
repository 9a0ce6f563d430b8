"""`turnwheel resume`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from turnwheel import AdmissionError, ConflictError, NotFoundError, OverloadedError, Turn, TurnStatus
from turnwheel.client.core import Core
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.store.listing import Filter, Listing
from turnwheel_worker.inbound.cli.common import (
    ExitCode,
    acting_for,
    json_option,
    one_line,
    print_json,
    print_line,
    print_note,
    redis_option,
    tenant_option,
)
from turnwheel_worker.inbound.cli.inspecting import moment_in
from turnwheel_worker.inbound.cli.reading import parse_json

_STOPPED = (TurnStatus.FAILED, TurnStatus.INCOMPLETE, TurnStatus.CANCELLED)
_PAGE = 1_000


@click.command()
@click.argument("turn_id", required=False)
@click.option("--code", help="Resume every turn that stopped with this error code or stop reason.")
@click.option("--since", type=moment_in, metavar="AGE|TIME", help="With --code: such as 2h, or a time (UTC).")
@click.option("--model", metavar="PROVIDER/ID", help="Go on with another model.")
@click.option("--limits", "limits_json", metavar="JSON", help="Such as '{\"max_iterations\": 100}'.")
@click.option("--dry-run", is_flag=True, help="With --code: only list the turns.")
@tenant_option
@json_option
@redis_option
@click.pass_context
def resume(
    ctx: click.Context,
    turn_id: str | None,
    code: str | None,
    since: datetime | None,
    model: str | None,
    limits_json: str | None,
    dry_run: bool,
    tenant: str | None,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Go on with a turn that stopped, as a new turn that repeats no call. Asking again changes nothing."""
    if (turn_id is None) == (code is None) or (code is None) != (since is None) or (dry_run and code is None):
        raise click.UsageError("Give either a turn's id, or both --code and --since.")
    limits = None if limits_json is None else parse_json(limits_json, "--limits")
    with acting_for(tenant, redis_url) as core:
        if turn_id is not None:
            resumed = Turn(core.turn(turn_id)).resume(model, limits)
            print_json(resumed.report()) if as_json else print_line(resumed.id)
            return
        rows, age = [], (datetime.now(UTC) - since).total_seconds() if since else None
        for stopped_id in _stopped(core.listing, Filter.for_turns(_STOPPED, newer_than=age, reason=code)):
            rows.append(row := {"id": stopped_id} if dry_run else _resume(core, stopped_id, model, limits))
            if not as_json:
                print_line(_describe(row))
    if as_json:
        print_json({"turns": rows})
    elif not rows:
        print_note("No turn matches.")
    if any("error" in row for row in rows):
        ctx.exit(ExitCode.FAILED)


def _stopped(listing: Listing, wanted: Filter) -> Iterator[str]:
    """Oldest first. All are listed before any is resumed, so that one which stops again is left alone."""
    pages = [listing.turns(wanted, None, _PAGE, is_brief=True)]
    while pages[-1].next:
        pages.append(listing.turns(wanted, pages[-1].next, _PAGE, is_brief=True))
    reports = [turn.report for page in pages for turn in page.items]
    return (report.id for report in reversed(reports) if not report.parent_id)


def _resume(core: Core, turn_id: str, model: str | None, limits: Any) -> JsonObject:
    try:
        resumed = Turn(core.turn(turn_id)).resume(model, limits).report()
    except (AdmissionError, ConflictError, NotFoundError, OverloadedError) as error:
        if error.code == "session_moved_on":
            return {"id": turn_id, "skipped": error.code}
        return {"id": turn_id, "error": {"code": error.code, "message": error.message}}
    row = {"id": turn_id, "resumed_as": resumed.id}
    if resumed.status in _STOPPED:
        return row | {"stopped_again": resumed.error.code if resumed.error else resumed.stop_reason}
    return row


def _describe(row: JsonObject) -> str:
    if "error" in row:
        return f"{row['id']} was not resumed: {one_line(row['error']['message'])}"
    if "skipped" in row:
        return f"{row['id']} was skipped: its session has had another turn since"
    if "stopped_again" in row:
        return f"{row['id']} was resumed as {row['resumed_as']}, which stopped too: {row['stopped_again']}"
    return f"{row['id']} goes on as {row['resumed_as']}" if "resumed_as" in row else str(row["id"])
