"""Reading what the scripts stored into the types that callers see."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import accumulate, pairwise

from turnwheel.events import Event
from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.report import (
    AbandonedAttempt,
    Blocker,
    Decision,
    ErrorDetail,
    Receipt,
    ReceiptStatus,
    Reconciliation,
    TurnReport,
    TurnStatus,
)
from turnwheel.spend import DailySpend, Spend
from turnwheel.store.keys import turn_of
from turnwheel.usage import Usage

EPOCH = date(1970, 1, 1)
_TEXT_AT = len('{"text":"')


def report_from(stored: JsonObject) -> TurnReport:
    state, progress = stored["state"], stored["progress"]
    error, accounts = state.get("error"), (state.get("spent"), state.get("estimated"))
    spend = Spend.from_counters(*accounts)
    return TurnReport(
        id=stored["turn"],
        status=TurnStatus(state["status"]),
        model=state["model"],
        session=state.get("session"),
        request_id=state.get("request_id"),
        input_preview=state.get("preview", ""),
        stop_reason=state.get("stop_reason"),
        text=progress.get("text", ""),
        output=progress.get("output"),
        error=ErrorDetail(**error) if error else None,
        usage=spend.usage,
        estimated_cost_usd=None if accounts == (None, None) else spend.cost,
        citations=tuple(progress.get("citations", ())),
        created_at=moment(state["created"]),
        started_at=_moment_if_any(state.get("started")),
        ended_at=_moment_if_any(state.get("ended")),
        tenant=state.get("tenant"),
        labels=dict(sorted(state.get("labels", {}).items())),
        agent=state.get("agent"),
        parent_id=state.get("parent"),
        blocked_by=stored.get("blocked_by") and Blocker(stored["blocked_by"]),
        interrupted_usage=Spend.from_counters(accounts[1]).usage if accounts[1] else Usage(),
    )


def events_from(stored: Iterable[Sequence[bytes]], after: str) -> Iterator[Event]:
    """Those that follow a cursor. An entry with cuts is a run of deltas: see lua/lib/events.lua."""
    seen_at, seen = map(int, after.split("-"))
    for cursor, kind, data, cuts in stored:
        if not cuts:
            yield Event(cursor.decode(), kind.decode(), loads(data))
            continue
        millisecond, length = map(int, cursor.split(b"-"))
        opening, text, closing = data[:_TEXT_AT], data[_TEXT_AT:], data[_TEXT_AT + length :]
        for start, stop in pairwise(accumulate(map(int, cuts.split()), initial=0)):
            if (millisecond, stop) > (seen_at, seen):
                yield Event(
                    f"{millisecond}-{stop}", kind.decode(), loads(opening + text[start:stop] + closing)
                )


def receipt_from(
    id: str,
    record: JsonObject,
    call: JsonObject,
    outcome: JsonObject,
    late: bytes | None,
    payment: bytes | None,
    edited: bytes | None,
) -> Receipt:
    """`call` and `outcome` are the data of the receipt's events, which hold its input and its result."""
    is_step, decision, found = record["kind"] == "step", record.get("decision"), record.get("reconciled")
    if record.get("has_job"):
        decision = decision or record.get("answer")
    if late and record["status"] == "cancelled":  # Its event was written before its worker could say so.
        outcome, late = loads(late), None
    return Receipt(
        id=id,
        turn_id=turn_of(id),
        kind="model" if is_step else "tool",
        name=record["name"],
        status=ReceiptStatus(record["status"]),
        parent_id=None if is_step else id.rpartition("-")[0],
        child_id=record.get("child"),
        attempts=record.get("attempt", 0),
        worker=_worker_in(record),
        input=call.get("input"),
        result=outcome.get("result"),
        media=tuple(
            {key: item[key] for key in ("digest", "media_type")} for item in outcome.get("media", ())
        ),
        usage=Usage(**record["usage"]) if "usage" in record else None,
        waits_for=record.get("waits_for"),
        decision=decision
        and Decision(
            decision["verdict"], decision.get("by"), moment(decision["at"]), loads(edited) if edited else None
        ),
        payment=loads(payment) if payment else None,
        late_result=loads(late) if late else None,
        reconciliation=found
        and Reconciliation(found["happened"], found.get("note"), found.get("by"), moment(found["at"])),
        created_at=moment(record["created"]),
        started_at=_moment_if_any(record.get("started")),
        ended_at=_moment_if_any(record.get("ended")),
        waiting_at=_moment_if_any(record.get("waiting_at")),
        queued_at=_moment_if_any(_queued(record)),
        attempt_started_at=_moment_if_any(record.get("began" if "abandoned" in record else "started")),
        abandoned_attempts=tuple(
            AbandonedAttempt(moment(each["started"]), moment(each["ended"]), _worker_in(each), each["code"])
            for each in record.get("abandoned", ())
        ),
    )


def _worker_in(record: JsonObject) -> str | None:
    return record.get("worker", "").rpartition("#")[0] or None


def _queued(record: JsonObject) -> int | None:
    if record["kind"] == "step" or "started" in record:
        return int(record["created"] + record.get("offered", 0))
    if "sent" in record:
        return int(max(record["sent"] - record.get("held_for", 0), record["created"]))
    return None


def spend_from(day: int, fields: list[bytes]) -> Iterator[DailySpend]:
    by_model: defaultdict[str, defaultdict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    for field, count in zip(fields[::2], fields[1::2], strict=True):
        if b" " in field:  # The others are the day's total cost.
            account, counter, model = field.decode().split(" ", 2)
            by_model[model][account][counter] = int(count)
    for model, accounts in sorted(by_model.items()):
        whole, estimated = Spend.from_counters(*accounts.values()), Spend.from_counters(accounts["estimated"])
        yield DailySpend(EPOCH + timedelta(days=day), model, whole.usage, estimated.usage, whole.cost)


def media_record(media_type: str, data: bytes) -> bytes:
    return b"%s\n%s" % (media_type.encode(), data)


def split_media(record: bytes) -> tuple[str, bytes]:
    media_type, _, data = record.partition(b"\n")
    return media_type.decode(), data


def moment(milliseconds: float) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def _moment_if_any(milliseconds: int | None) -> datetime | None:
    return None if milliseconds is None else moment(milliseconds)
