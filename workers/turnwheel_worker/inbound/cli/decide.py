"""`turnwheel approve`, `deny`, `answer` and `reconcile`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from turnwheel import Receipt, Turn
from turnwheel.errors import TurnwheelError
from turnwheel.store.keys import turn_of
from turnwheel_worker.inbound.cli import wording
from turnwheel_worker.inbound.cli.common import (
    acting_for,
    json_option,
    print_json,
    print_line,
    redis_option,
    tenant_option,
)
from turnwheel_worker.inbound.cli.reading import parse_json, read_text

_by_option = click.option("--by", metavar="NAME", envvar="USER", help="Who decided.  [default: $USER]")


@click.command()
@click.argument("receipt_id")
@click.option("--input", metavar="JSON", help="Run it with this, in place of the model's input.")
@_by_option
@tenant_option
@json_option
@redis_option
def approve(
    receipt_id: str,
    input: str | None,
    by: str | None,
    tenant: str | None,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Let a call that waits for approval run."""
    with _deciding(receipt_id, "approved", tenant, as_json, redis_url) as turn:
        edited = None if input is None else parse_json(input, "--input", exact=True)
        if input is not None and not isinstance(edited, dict):
            raise TurnwheelError("--input must be a JSON object.", code="invalid_json")
        turn.approve(receipt_id, input=edited, by=by)


@click.command()
@click.argument("receipt_id")
@click.argument("reason", required=False)
@click.option("--job", is_flag=True, help="The job that the call started has failed.")
@_by_option
@tenant_option
@json_option
@redis_option
def deny(
    receipt_id: str,
    reason: str | None,
    job: bool,
    by: str | None,
    tenant: str | None,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Refuse a waiting call. The model reads REASON."""
    with _deciding(receipt_id, "denied", tenant, as_json, redis_url) as turn:
        turn.deny(receipt_id, reason, by=by, job=job)


@click.command()
@click.argument("receipt_id")
@click.argument("result", required=False, metavar="RESULT")
@click.option("--text", "is_text", is_flag=True, help="RESULT is plain text.")
@_by_option
@tenant_option
@json_option
@redis_option
def answer(
    receipt_id: str,
    result: str | None,
    is_text: bool,
    by: str | None,
    tenant: str | None,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Give the result of a call to a client tool, or of a deferred one.

    RESULT is JSON, or - to read it from standard input.
    """
    with _deciding(receipt_id, "answered", tenant, as_json, redis_url) as turn:
        if result is None:
            raise click.MissingParameter(param_hint="'RESULT'", param_type="argument")
        text = read_text(sys.stdin.buffer) if result == "-" else result
        value = text if is_text else parse_json(text, "RESULT, given without --text,")
        turn.answer(receipt_id, value, by=by)


@click.command()
@click.argument("receipt_id")
@click.option("--happened/--did-not-happen", default=None, help="Whether the call took effect.")
@click.option("--note", help="The model reads it.")
@_by_option
@tenant_option
@json_option
@redis_option
def reconcile(
    receipt_id: str,
    happened: bool | None,
    note: str | None,
    by: str | None,
    tenant: str | None,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Record what became of a call whose outcome is unknown."""
    if happened is None:
        raise click.UsageError("Give --happened or --did-not-happen.")
    if receipt_id == turn_of(receipt_id):
        raise click.UsageError("Give a call's receipt id. `turnwheel show` lists those of a turn.")
    with _deciding(receipt_id, "reconciled", tenant, as_json, redis_url) as turn:
        turn.reconcile(receipt_id, happened, note, by)


@contextmanager
def _deciding(
    receipt_id: str, verdict: str, tenant: str | None, as_json: bool, redis_url: str | None
) -> Iterator[Turn]:
    with acting_for(tenant, redis_url) as core:
        turn = Turn(core.turn(turn_of(receipt_id)))
        if receipt_id == turn.id:
            raise TurnwheelError(_waiting_calls(turn), code="invalid_value")
        yield turn
        if as_json:
            print_json(turn.receipt(receipt_id))
        else:
            print_line(f"{receipt_id} {verdict}")


def _waiting_calls(turn: Turn) -> str:
    """Even a sole call is only named, so that nobody approves an input that they have not seen."""
    waiting = _waiting_in(turn)
    if not waiting:
        return f"{turn.id} is {turn.report().status}, and none of its calls is waiting."
    lines = [f"{turn.id} is a turn. Give the receipt id of one of its waiting calls:"]
    for receipt in waiting:
        lines.append(f"  {wording.call(receipt.name, receipt.input, None)}")
        lines.append(f"    {wording.how_to_settle(receipt.id, receipt.waits_for)}")
    return "\n".join(lines)


def _waiting_in(turn: Turn) -> list[Receipt]:
    own = [receipt for receipt in turn.receipts() if receipt.status == "waiting" and receipt.waits_for]
    return own + [receipt for child in turn.children() for receipt in _waiting_in(child)]
