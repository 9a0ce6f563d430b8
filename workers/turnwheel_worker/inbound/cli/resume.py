"""`turnwheel resume`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from turnwheel import AdmissionError, Client, ConflictError, NotFoundError, TurnStatus
from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel_worker.inbound.cli.common import (
    ExitCode,
    json_option,
    one_line,
    print_json,
    print_line,
    print_note,
    redis_option,
)
from turnwheel_worker.inbound.cli.inspecting import connected, seconds_in
from turnwheel_worker.store.listing import Listing, TurnFilter

_STOPPED = (TurnStatus.FAILED, TurnStatus.INCOMPLETE, TurnStatus.CANCELLED)
_PAGE = 1_000


def _age(text: str) -> float:
    try:
        return seconds_in(text)
    except ValueError:
        pass
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("write an age such as 15m or 2h, or a time such as 2027-01-31T09:30.") from None
    return (datetime.now(UTC) - moment.replace(tzinfo=moment.tzinfo or UTC)).total_seconds()


@click.command()
@click.argument("turn_id", required=False)
@click.option("--code", help="Resume every turn that stopped with this error code or stop reason.")
@click.option("--since", type=_age, metavar="AGE|TIME", help="With --code: such as 2h, or a time (UTC).")
@click.option("--model", metavar="PROVIDER/ID", help="Go on with another model.")
@click.option("--limits", type=loads, metavar="JSON", help="Such as '{\"max_iterations\": 100}'.")
@click.option("--dry-run", is_flag=True, help="With --code: only list the turns.")
@json_option
@redis_option
@click.pass_context
def resume(
    ctx: click.Context,
    turn_id: str | None,
    code: str | None,
    since: float | None,
    model: str | None,
    limits: Any,
    dry_run: bool,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Go on with a turn that stopped, as a new turn that repeats no call. Asking again changes nothing."""
    if (turn_id is None) == (code is None) or (code is None) != (since is None) or (dry_run and turn_id):
        raise click.UsageError("Give either a turn's id, or both --code and --since.")
    with Client(redis_url) as client:
        if turn_id:
            resumed = client.turn(turn_id).resume(model, limits)
            print_json(resumed.report()) if as_json else print_line(resumed.id)
            return
        rows = []
        for stopped_id in _stopped(redis_url, TurnFilter(_STOPPED, newer_than=since, reason=code)):
            rows.append(row := {"id": stopped_id} if dry_run else _resume(client, stopped_id, model, limits))
            if not as_json:
                print_line(_describe(row))
    if as_json:
        print_json({"turns": rows})
    elif not rows:
        print_note("No turn matches.")
    if any("error" in row for row in rows):
        ctx.exit(ExitCode.FAILED)


def _stopped(redis_url: str | None, wanted: TurnFilter) -> Iterator[str]:
    """Oldest first. All are listed before any is resumed, so that one which stops again is left alone."""
    with connected(redis_url) as link:
        pages = [Listing(link).page(wanted, _PAGE)]
        while pages[-1].next:
            pages.append(Listing(link).page(wanted, _PAGE, pages[-1].next))
    return reversed([turn.id for page in pages for turn in page.turns])


def _resume(client: Client, turn_id: str, model: str | None, limits: Any) -> JsonObject:
    try:
        return {"id": turn_id, "resumed_as": client.turn(turn_id).resume(model, limits).id}
    except (AdmissionError, ConflictError, NotFoundError) as error:
        return {"id": turn_id, "error": {"code": error.code, "message": error.message}}


def _describe(row: JsonObject) -> str:
    if "error" in row:
        return f"{row['id']} was not resumed: {one_line(row['error']['message'])}"
    return f"{row['id']} goes on as {row['resumed_as']}" if "resumed_as" in row else str(row["id"])
