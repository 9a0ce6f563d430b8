"""The transitions that a worker's tasks make. Each but `claim` is fenced by the claim's token."""

from collections.abc import Sequence
from decimal import Context, Decimal
from typing import Any, cast

from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.settings import milliseconds
from turnwheel.store.link import Link
from turnwheel.store.records import split_media
from turnwheel.store.scripts import Script
from turnwheel_worker.store.grants import (
    CallEnding,
    CallGrant,
    Delta,
    Handed,
    Holder,
    PlannedCall,
    Refusal,
    StepGrant,
    Vacancy,
)

_CLAIM = Script("claim", durable=True)
_COMMIT_STEP = Script("commit_step", durable=True)
_COMMIT_CALLS = Script("commit_calls", durable=True)
_SUSPEND_CELL = Script("suspend_cell", durable=True)
_RETRY = Script("retry", durable=True)
_PAY = Script("pay", durable=True)
_INTERRUPT = Script("interrupt")
_KEEP_LATE_RESULT = Script("keep_late_result")
_REVOKE = Script("revoke")
_STREAM = Script("stream")

_EXACT = Context(prec=200)


class WorkStore:
    """Methods that give a `bool` say whether the claim still held."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._keys = link.keys

    def claim_step(self, holder: Holder, worker: str, known_entries: int | None) -> StepGrant | Refusal:
        [reply] = self._link.run(_CLAIM, worker=worker, claims=[_named(holder, known_entries=known_entries)])
        return cast(StepGrant | Refusal, _answer(reply))

    def claim_calls(self, holders: Sequence[Holder], worker: str) -> list[CallGrant | Refusal]:
        replies = self._link.run(_CLAIM, worker=worker, claims=[_named(holder) for holder in holders])
        return [cast(CallGrant | Refusal, _answer(reply)) for reply in replies]

    def commit_step(
        self,
        holder: Holder,
        *,
        status: str,
        progress: bytes,
        entries: list[bytes],
        message: bytes | None,
        calls: Sequence[PlannedCall],
        ending: JsonObject | None,
        usage: dict[str, int],
        deltas: Sequence[Delta],
        trimmed: JsonObject | None,
        vacancy: Vacancy | None = None,
    ) -> bool:
        arguments = _named(
            holder,
            status=status,
            progress=progress,
            entries=entries,
            message=message,
            calls=_records(calls),
            ending=ending,
            usage={name: count for name, count in usage.items() if count},
            tokens=usage["input_tokens"] + usage["output_tokens"],
            deltas=_records(deltas) or None,
            trimmed=trimmed,
        )
        return bool(self._commit(_COMMIT_STEP, arguments, vacancy))

    def retry_step(
        self,
        holder: Holder,
        *,
        delay: float,
        cool_for: float | None,
        cause: JsonObject,
        progress: bytes,
        deltas: Sequence[Delta],
    ) -> bool:
        """Send the step again after `delay`. With `cool_for`, no worker calls its model for that long."""
        arguments = _named(
            holder,
            delay=milliseconds(delay),
            cool_for=cool_for and milliseconds(cool_for),
            cause=cause,
            progress=progress,
            deltas=_records(deltas) or None,
        )
        return bool(self._commit(_RETRY, arguments))

    def stream(self, streams: Sequence[tuple[Holder, Sequence[Delta]]]) -> None:
        self._link.run(
            _STREAM,
            streams=[_named(holder, deltas=_records(deltas)) for holder, deltas in streams],
        )

    def commit_calls(
        self, endings: Sequence[tuple[Holder, CallEnding]], vacancy: Vacancy | None = None
    ) -> list[bool]:
        outcomes = [_named(holder, **ending.arguments()) for holder, ending in endings]
        return [bool(held) for held in self._commit(_COMMIT_CALLS, {"outcomes": outcomes}, vacancy)]

    def defer_call(self, holder: Holder, delay: float) -> bool:
        """Give back a call whose tool was not entered."""
        return bool(self._commit(_RETRY, _named(holder, delay=milliseconds(delay))))

    def suspend_cell(
        self,
        holder: Holder,
        calls: Sequence[PlannedCall],
        wake_at: int,
        checkpoint: str,
        snapshot: bytes | None,
        vacancy: Vacancy | None = None,
    ) -> bool:
        arguments = _named(
            holder, calls=_records(calls), wake_at=wake_at, checkpoint=checkpoint, snapshot=snapshot
        )
        return bool(self._commit(_SUSPEND_CELL, arguments, vacancy))

    def interrupt(self, holder: Holder, cause: str, *, blameless: bool = False, final: bool = False) -> bool:
        """Have the work done again if that is safe and it is not `final`, or else close it as unknown."""
        return bool(self._fenced(_INTERRUPT, holder, cause=cause, blameless=blameless, final=final))

    def keep_late_result(self, holder: Holder, ending: CallEnding) -> None:
        outcome = b'{"status":"%s","result":%s}' % (ending.status.encode(), ending.result.shown)
        self._fenced(_KEEP_LATE_RESULT, holder, outcome=outcome)

    def revoke(self, receipt_id: str) -> None:
        self._link.run(_REVOKE, receipt=receipt_id)

    def pay(
        self,
        holder: Holder,
        payment_id: str,
        amount: Decimal,
        currency: str,
        cap: Decimal,
        details: JsonObject,
    ) -> str:
        """One of `recorded`, `over_cap`, `already_paid` and `closed`."""
        record, spent = dumps({"amount": f"{amount:f}", "currency": currency, **details}), "0"
        while (total := _EXACT.add(Decimal(spent), amount)) <= cap:
            arguments = {"currency": currency, "spent": spent, "total": f"{total:f}", "payment": record}
            outcome, *latest = self._fenced(_PAY, holder, payment_id=payment_id, **arguments)
            if outcome != b"stale":
                return str(outcome.decode())
            spent = latest[0].decode()
        return "over_cap"

    def entries(self, scope: str, start: int, stop: int) -> list[bytes]:
        return (
            list(self._link.command("LRANGE", self._keys.transcript + scope, start, stop - 1))
            if start < stop
            else []
        )

    def media(self, scope: str, digest: str) -> tuple[str, bytes] | None:
        record = self._link.command("HGET", self._keys.media + scope, digest)
        return split_media(record) if record else None

    def request_of(self, turn_id: str) -> tuple[bytes | None, bytes | None]:
        """The turn's options and its progress."""
        options, progress = self._link.command("HMGET", self._keys.turn + turn_id, "options", "progress")
        return options, progress

    def toolset(self, digest: str) -> bytes | None:
        stored: bytes | None = self._link.command("GET", self._keys.toolset + digest)
        return stored

    def _commit(self, script: Script, arguments: JsonObject, vacancy: Vacancy | None = None) -> Any:
        offered = vacancy and {**vars(vacancy), "handed": None}
        reply, handed = self._link.run(script, vacancy=offered, **arguments)
        if vacancy:
            vacancy.handed = [
                Handed(message, receipt_id.decode(), token.decode(), _answer(answer))
                for message, receipt_id, token, answer in handed
            ]
        return reply

    def _fenced(self, script: Script, holder: Holder, **arguments: Any) -> Any:
        return self._link.run(script, **_named(holder, **arguments))


def _named(holder: Holder, **arguments: Any) -> JsonObject:
    return {"receipt": holder.receipt_id, "token": holder.token, **arguments}


def _answer(reply: list[Any]) -> StepGrant | CallGrant | Refusal:
    match reply:
        case [b"claimed", header, context, progress, options, entries]:
            context = _object(context)
            return StepGrant(
                **loads(header), context=context, progress=progress, options=options, entries=entries
            )
        case [b"claimed", header, context, event]:
            call = loads(event)
            return CallGrant(
                **loads(header), context=_object(context), name=call["name"], input=call["input"]
            )
        case [b"deferred", delay]:
            return Refusal("queued", delay / 1000)
    return Refusal(reply[1].decode())


def _object(stored: bytes | None) -> JsonObject:
    return loads(stored) if stored else {}


def _records(items: Sequence[PlannedCall | Delta]) -> list[JsonObject]:
    return [item._asdict() for item in items]
