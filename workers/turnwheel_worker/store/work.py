"""The transitions that a worker's tasks make. Each but `claim` is fenced by the claim's token."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any, cast

from turnwheel.catalog.pricing import EXACT
from turnwheel.errors import TurnwheelError
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.settings import milliseconds
from turnwheel.spend import in_micros
from turnwheel.store.archived import ask_archive
from turnwheel.store.keys import turn_of
from turnwheel.store.link import Link
from turnwheel.store.records import split_media
from turnwheel.store.scripts import Script
from turnwheel.store.turns import read_transcript
from turnwheel.transcript.results import SizedResult
from turnwheel_worker.store.grants import (
    Attempt,
    CallEnding,
    CallGrant,
    Delta,
    Failure,
    Handed,
    Handover,
    Holder,
    Member,
    NotGranted,
    PlannedCall,
    StepGrant,
    Streamed,
)
from turnwheel_worker.store.membership import TOOLSET_SECONDS
from turnwheel_worker.store.scripts import worker_script

_CLAIM = worker_script("claim", durable=True)
_COMMIT_STEP = worker_script("commit_step", durable=True)
_COMMIT_CALLS = worker_script("commit_calls", durable=True)
_SUSPEND_CELL = worker_script("suspend_cell", durable=True)
_RECORD_CALLS = worker_script("record_calls", durable=True)
_FAIL_STEP = worker_script("fail_step", durable=True)
_CHANGE_ACCOUNT = worker_script("change_account")
_DEFER_CALL = worker_script("defer_call", durable=True)
_NOTE_ENTRY = worker_script("note_entry", durable=True)
_PUBLISH_TOOLSET = worker_script("publish_toolset")
_PAY = worker_script("pay", durable=True)
_CHARGE = worker_script("charge", durable=True)
_INTERRUPT = worker_script("interrupt")
_KEEP_LATE_RESULT = worker_script("keep_late_result")
_REPORT_PROGRESS = worker_script("report_progress")
_REVOKE = worker_script("revoke")
_STREAM = worker_script("stream")

_LATE_RESULT_SECONDS = 3600
_MOST_RESTORATIONS = 64
# By one script.
_MOST_CALLS_RECORDED = 256
_MOST_BYTES_RECORDED = 512 * 1024


class WorkStore:
    """Methods that give a `bool` say whether the claim still held."""

    def __init__(self, link: Link, member: Member) -> None:
        self._link = link
        self._member = member
        #: The steps whose histories are being restored.
        self._restoring: set[str] = set()

    def claim_step(self, holder: Holder, known_until: int | None) -> StepGrant | NotGranted:
        [reply] = self._as_member(_CLAIM, claims=[_named(holder, known_until=known_until)])
        return cast(StepGrant | NotGranted, _answer(reply))

    def claim_calls(self, holders: Sequence[Holder]) -> list[CallGrant | NotGranted]:
        replies = self._as_member(_CLAIM, claims=[_named(holder) for holder in holders])
        return [cast(CallGrant | NotGranted, _answer(reply)) for reply in replies]

    def change_account(self, holder: Holder, *, has_own_key: bool) -> bool:
        """For a step that uses another key than its grant expected. If false, it has gone back in line."""
        return bool(self._link.run(_CHANGE_ACCOUNT, **_named(holder, has_own_key=has_own_key)))

    def commit_step(
        self,
        holder: Holder,
        attempt: Attempt,
        *,
        status: str,
        calls: Sequence[PlannedCall] = (),
        ending: JsonObject | None = None,
        answer: SizedResult | None = None,
        handover: Handover | None = None,
    ) -> bool:
        """`answer` is for the parent, when a sub-agent's turn completes."""
        arguments = _ended(holder, attempt) | {"status": status, "calls": _records(calls), "ending": ending}
        if answer:
            arguments |= {"answer": answer.shown, "whole_answer": answer.whole}
        return bool(self._commit(_COMMIT_STEP, arguments, handover))

    def fail_step(self, holder: Holder, attempt: Attempt, failure: Failure) -> NotGranted:
        """Gives the receipt's status and, if it will be tried again, in how many seconds."""
        match self._commit(_FAIL_STEP, _ended(holder, attempt) | {"failure": failure._asdict()}):
            case [delay]:
                return NotGranted("queued", delay / 1000)
            case []:
                return NotGranted("failed")
            case repeated:
                return NotGranted("queued", 0) if repeated else NotGranted("unknown")

    def stream(self, streams: Sequence[Streamed], inbox: str) -> list[tuple[int, bool] | None]:
        """For each whose claim still holds: how much of its text is stored, and whether anyone reads it.

        `inbox` is woken when a turn gains its first reader.
        """
        named = [
            _named(holder, deltas=_records(deltas) or None, estimate=estimate and estimate.counters)
            for holder, deltas, estimate in streams
        ]
        replies = self._link.run(_STREAM, streams=named, inbox=inbox)
        return [reply and (reply[0], bool(reply[1])) for reply in replies]

    def commit_calls(
        self, endings: Sequence[tuple[Holder, CallEnding]], handover: Handover | None = None
    ) -> list[bool]:
        outcomes = [_named(holder, **ending.arguments()) for holder, ending in endings]
        replies = self._commit(_COMMIT_CALLS, {"outcomes": outcomes}, handover)
        while rest := outcomes[len(replies) :]:
            replies += self._commit(_COMMIT_CALLS, {"outcomes": rest})
        return [bool(held) for held in replies]

    def defer_call(self, holder: Holder, delay: float) -> bool:
        """Give back a call whose tool was not entered. The first time, it is sent again with no delay."""
        return bool(self._commit(_DEFER_CALL, _named(holder, delay=milliseconds(delay))))

    def suspend_cell(
        self,
        holder: Holder,
        calls: Sequence[PlannedCall],
        wake_at: int,
        checkpoint: str,
        snapshot: bytes | None,
        handover: Handover | None = None,
    ) -> bool:
        *first_parts, last_part = _in_parts(calls)
        for part in first_parts:
            self._fenced(_RECORD_CALLS, holder, **part)
        arguments = _named(holder, **last_part, wake_at=wake_at, checkpoint=checkpoint, snapshot=snapshot)
        return bool(self._commit(_SUSPEND_CELL, arguments, handover))

    def interrupt(self, holder: Holder, cause: str, *, blameless: bool = False, final: bool = False) -> bool:
        """Have the work done again if that is safe and it is not `final`, or else close it as unknown."""
        return bool(self._fenced(_INTERRUPT, holder, cause=cause, blameless=blameless, final=final))

    def note_entry(self, holder: Holder, *, entering: bool) -> bool:
        """Say that a call is held up before its function or, after that, that it is `entering` it."""
        return bool(self._fenced(_NOTE_ENTRY, holder, entering=entering))

    def close_unentered(self, holder: Holder, status: str, cause: str) -> bool:
        """End a call whose tool has not been entered in any attempt."""
        return bool(self._fenced(_INTERRUPT, holder, cause=cause, unentered_status=status))

    def keep_late_result(self, holder: Holder, ending: CallEnding, *, unentered: bool = False) -> None:
        if ending.waits_for:
            return
        outcome = b'{"status":"%s","result":%s}' % (ending.status.encode(), ending.result.shown)
        keep = partial(self._fenced, _KEEP_LATE_RESULT, holder, outcome=outcome, unentered=unentered)
        if keep() == b"archived":
            threading.Thread(
                target=self._keep_in_archived, args=(holder.receipt_id, keep), daemon=True
            ).start()

    def _keep_in_archived(self, receipt_id: str, keep: Callable[[], Any]) -> None:
        """On a thread of its own, since the archive may be down for long."""
        turn = turn_of(receipt_id)
        for _ in range(_LATE_RESULT_SECONDS):
            with suppress(TurnwheelError):
                if (
                    not ask_archive(self._link, "restore_turns", turns=[turn], tenant=None)
                    or keep() != b"archived"
                ):
                    return
            time.sleep(1)

    def restore_history(self, scope: str, step: str) -> None:
        """On a thread of its own, so that a silent archive takes no slots from other turns.

        If this is left undone or fails, the step's timer brings another try. The archiver reports outages.
        """

        def restore() -> None:
            try:
                with suppress(TurnwheelError):
                    ask_archive(self._link, "restore_scope", scope=scope, step=step)
            finally:
                self._restoring.discard(step)

        if step not in self._restoring and len(self._restoring) < _MOST_RESTORATIONS:
            self._restoring.add(step)
            try:
                threading.Thread(target=restore, name="turnwheel-restore", daemon=True).start()
            except RuntimeError:  # The system has no thread to spare.
                restore()

    def report_progress(self, reports: Sequence[tuple[Holder, int, bytes]]) -> None:
        """Each has a number that rises within its claim."""
        named = [_named(holder, number=number, data=data) for holder, number, data in reports]
        self._link.run(_REPORT_PROGRESS, reports=named)

    def revoke(self, receipt_id: str) -> None:
        self._link.run(_REVOKE, receipt=receipt_id)

    def charge(self, holder: Holder, model: str, dollars: Decimal | None) -> str:
        """One of `recorded`, `over_cap`, `unpriced` and `closed`."""
        return str(self._fenced(_CHARGE, holder, model=model, micro_usd=in_micros(dollars)).decode())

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
        while (total := EXACT.add(Decimal(spent), amount)) <= cap:
            arguments = {"currency": currency, "spent": spent, "total": f"{total:f}", "payment": record}
            outcome, *latest = self._fenced(_PAY, holder, payment_id=payment_id, **arguments)
            if outcome != b"stale":
                return str(outcome.decode())
            spent = latest[0].decode()
        return "over_cap"

    def entries(self, scope: str, start: int, stop: int | None = None) -> Iterator[bytes]:
        return read_transcript(self._link, scope, start, stop)

    def first_entry(self, scope: str, model: str) -> int:
        """The position before which this model is sent nothing any more."""
        return int(self._link.command("HGET", self._link.keys.trimmed + scope, model) or 0)

    def media(self, scope: str, digest: str) -> tuple[str, bytes] | None:
        record = self._link.command("HGET", self._link.keys.media + scope, digest)
        return split_media(record) if record else None

    def request_of(self, turn_id: str) -> tuple[bytes | None, bytes | None]:
        """The turn's options and its progress."""
        options, progress = self._link.command("HMGET", self._link.keys.turn + turn_id, "options", "progress")
        return options, progress

    def toolset(self, digest: str) -> bytes | None:
        stored: bytes | None = self._link.command("GET", self._link.keys.toolset + digest)
        return stored

    def fleets_toolsets(self) -> list[str]:
        """The digests of the tools that the fleet's workers have, those of the newest worker first."""
        workers = map(loads, self._link.command("HVALS", self._link.keys.roster))
        newest_first = sorted(workers, key=lambda worker: -worker["started_at"])
        return list(dict.fromkeys(worker["toolset"] for worker in newest_first))

    def publish_toolset(self, digest: str, toolset: bytes) -> None:
        self._link.run(_PUBLISH_TOOLSET, digest=digest, toolset=toolset, time=milliseconds(TOOLSET_SECONDS))

    def _as_member(self, script: Script, **arguments: Any) -> Any:
        return self._link.run(script, worker=self._member.id, offer=self._member.offer, **arguments)

    def _commit(self, script: Script, arguments: JsonObject, handover: Handover | None = None) -> Any:
        offered = handover and {**vars(handover), "handed": None}
        reply, handed = self._as_member(script, handover=offered, **arguments)
        if handover:
            handover.handed = [
                Handed(message, receipt_id.decode(), token.decode(), _answer(answer))
                for message, receipt_id, token, answer in handed
            ]
        return reply

    def _fenced(self, script: Script, holder: Holder, **arguments: Any) -> Any:
        return self._link.run(script, **_named(holder, **arguments))


def _in_parts(calls: Sequence[PlannedCall]) -> Iterator[JsonObject]:
    first = size = 0
    for position, call in enumerate(calls):
        size += len(call.input)
        if position > first and (size > _MOST_BYTES_RECORDED or position - first == _MOST_CALLS_RECORDED):
            yield {"calls": _records(calls[first:position]), "skipped": first}
            first, size = position, len(call.input)
    yield {"calls": _records(calls[first:]), "skipped": first}


def _named(holder: Holder, **arguments: Any) -> JsonObject:
    return {"receipt": holder.receipt_id, "token": holder.token, **arguments}


def _ended(holder: Holder, attempt: Attempt) -> JsonObject:
    usage = vars(attempt.spent.usage) if attempt.spent else {}
    return _named(
        holder, attempt=attempt.arguments(), usage={name: count for name, count in usage.items() if count}
    )


def _answer(reply: list[Any]) -> StepGrant | CallGrant | NotGranted:
    match reply:
        case [b"claimed", header, context, progress, options, entries]:
            context = _object(context)
            return StepGrant(
                **loads(header), context=context, progress=progress, options=options, entries=entries
            )
        case [b"claimed", header, context, event, edited]:
            call = loads(event) | ({"input": loads(edited)} if edited else {})
            return CallGrant(
                **loads(header), context=_object(context), name=call["name"], input=call["input"]
            )
        case [b"deferred", delay, scope]:
            return NotGranted("queued", delay / 1000, scope and scope.decode())
    return NotGranted(reply[1].decode())


def _object(stored: bytes | None) -> JsonObject:
    return loads(stored) if stored else {}


def _records(items: Sequence[PlannedCall | Delta]) -> list[JsonObject]:
    return [item._asdict() for item in items]
