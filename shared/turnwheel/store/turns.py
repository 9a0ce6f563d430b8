"""What a caller may read of stored turns and sessions, and do to them."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from turnwheel.errors import AdmissionError, ConflictError, NotFoundError, TurnwheelError
from turnwheel.events import Event
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads, well_formed
from turnwheel.report import Receipt, StoredMedia, TurnReport
from turnwheel.schemas.arguments import Arguments, fingerprint
from turnwheel.schemas.fields import brief
from turnwheel.schemas.jsonvalues import identity
from turnwheel.store.archived import (
    AbsentError,
    ask_archive,
    erase_some,
    has_archive,
    history_lost,
    keeps_session,
    restoring,
)
from turnwheel.store.chores import do_batch
from turnwheel.store.keys import turn_of
from turnwheel.store.link import Link
from turnwheel.store.records import events_from, receipt_from, report_from, split_media
from turnwheel.store.requests import StoredRequest
from turnwheel.store.scripts import Script
from turnwheel.transcript import entries
from turnwheel.transcript.results import SizedResult

_FOLLOW = Script("follow")
_READ_RECEIPTS = Script("read_receipts")
_READ_LISTED_CALLS = Script("read_listed_calls")
_READ_TRANSCRIPT = Script("read_transcript")
_READ_CHILDREN = Script("read_children")
_READ_CALL = Script("read_call")
_READ_REQUEST = Script("read_request")
_FIND_REQUEST = Script("find_request")
_FIND_SESSION = Script("find_session")
_CANCEL = Script("cancel", durable=True)
_DECIDE = Script("decide", durable=True)
_RECONCILE = Script("reconcile", durable=True)
_DELETE_SESSION = Script("delete_session", durable=True)

_TURN_ID = re.compile(r"turn_[0-9a-f]{24}")
_RECEIPT_ID = re.compile(r"turn_[0-9a-f]{24}(-[0-9]{1,9}){1,3}")
_DIGEST = re.compile(r"[0-9a-f]{64}")
_TURNS_AT_ONCE = 32
_SETTLES = {"approved": "approval", "answered": "answer", "denied": None}


class EventPage(NamedTuple):
    events: list[Event]
    has_more: bool
    has_turn_ended: bool
    #: Whether the inbox is connected to the server that answered.
    is_heard: bool


class TurnStore:
    """With a `tenant`, it sees only that one's turns. Without: any turn, and no tenant's sessions."""

    def __init__(self, link: Link, tenant: str | None = None) -> None:
        self._link = link
        self._tenant = tenant

    def report(self, turn_id: str, inbox: str | None = None) -> tuple[TurnReport, bool]:
        """The present report, and whether `inbox`, which will be told of the ending, is connected."""
        stored, heard = self._on_turn(_FOLLOW, turn_id, inbox=inbox)
        return report_from(loads(stored)), bool(heard)

    def events(self, turn_id: str, after: str, inbox: str | None) -> EventPage:
        """Some of the events after a cursor. `inbox` is sent those that come next."""
        ended, heard, found, has_more = self._on_turn(_FOLLOW, turn_id, after=after, inbox=inbox)
        return EventPage(list(events_from(found, after)), bool(has_more), bool(ended), bool(heard))

    def reports_of(self, turn_ids: list[str]) -> Iterator[tuple[str, TurnReport]]:
        return ((id, report_from(loads(stored))) for id, (stored, _) in self._on_turns(_FOLLOW, turn_ids))

    def receipts(self, turn_id: str, is_brief: bool = False) -> list[Receipt]:
        found, following = self.some_receipts(turn_id, None, is_brief=is_brief)
        return found + self._receipts_from(turn_id, following, is_brief)

    def receipts_of(self, turn_ids: list[str], is_brief: bool = False) -> Iterator[tuple[str, list[Receipt]]]:
        wanted = {"first": None, "most": None, "is_brief": is_brief}
        for id, (following, rows) in self._on_turns(_READ_RECEIPTS, turn_ids, **wanted):
            with suppress(NotFoundError):
                rest = self._receipts_from(id, following and following.decode(), is_brief)
                yield id, [*map(_receipt_in, rows), *rest]

    def _receipts_from(self, turn_id: str, following: str | None, is_brief: bool) -> list[Receipt]:
        found: list[Receipt] = []
        while following:
            more, following = self.some_receipts(turn_id, following, is_brief=is_brief)
            found += more
        return found

    def some_receipts(
        self, turn_id: str, first: str | None, most: int | None = None, *, is_brief: bool = False
    ) -> tuple[list[Receipt], str | None]:
        """About a mebibyte of them, from `first` or from the start, and the id of the next."""
        wanted = {"first": first, "most": most, "is_brief": is_brief}
        following, rows = self._on_turn(_READ_RECEIPTS, turn_id, **wanted)
        if first and not rows:
            following, rows = self._of_sub_agent(_READ_RECEIPTS, turn_id, first, wanted) or (None, [])
        return list(map(_receipt_in, rows)), following and following.decode()

    def listed_calls(self, ids: list[str]) -> list[Receipt | None]:
        """The first of these, of any turns, for about a mebibyte. `None` is one that has gone."""
        rows = dict(zip(ids, self._link.run(_READ_LISTED_CALLS, ids=ids, tenant=self._tenant), strict=False))
        if absent := [id for id, row in rows.items() if row is None]:
            archived = ask_archive(self._link, _READ_LISTED_CALLS.name, ids=absent, tenant=self._tenant)
            rows.update(zip(absent, archived or [[]] * len(absent), strict=True))
        read = takewhile(lambda row: row is not None, rows.values())
        return [_receipt_in(row) if row else None for row in read]

    def receipt(self, turn_id: str, receipt_id: str) -> Receipt:
        """The turn's own, or one of its sub-agents'."""
        found = self.some_receipts(
            turn_id, receipt_id if _RECEIPT_ID.fullmatch(receipt_id) else None, most=1
        )[0]
        if not found or found[0].id != receipt_id:
            raise _no_such_receipt(turn_id, receipt_id)
        return found[0]

    def children(self, turn_id: str) -> list[str]:
        return [id.decode() for id in self._on_turn(_READ_CHILDREN, turn_id)]

    def resumption(self, turn_id: str) -> str | None:
        """The turn that this one has been resumed as, if any."""
        resumed_by: str | None = loads(self._on_turn(_FOLLOW, turn_id)[0])["state"].get("resumed_by")
        return resumed_by

    def turn_with_request_id(self, request_id: str) -> str | None:
        is_a_name = well_formed(request_id) == request_id
        found = is_a_name and self._link.run(_FIND_REQUEST, request_id=request_id, tenant=self._tenant)
        return found.decode() if found else None

    def stored_request(self, turn_id: str, receipt_id: str | None = None) -> StoredRequest:
        is_an_id = receipt_id is None or _RECEIPT_ID.fullmatch(receipt_id)
        found = is_an_id and self._on_turn(_READ_REQUEST, turn_id, receipt=receipt_id)
        if is_an_id and receipt_id and not found:
            found = self._of_sub_agent(_READ_REQUEST, turn_id, receipt_id, {"receipt": receipt_id})
        if not found:
            raise _no_such_receipt(turn_id, receipt_id or "")
        return StoredRequest.of(*found)

    def request(self, turn_id: str) -> JsonObject:
        stored = self.stored_request(turn_id)
        options = loads(stored.options)
        if resumes := stored.state.get("resumes"):
            return {"input": [], "resumes": resumes, **options}
        first = self.first_entry(stored)
        return {"input": first and first["content"], **options}

    def first_entry(self, turn: StoredRequest) -> JsonObject | None:
        """`None` once its session has expired, or has been restored from a backup that is older than it."""
        state, stored = turn.state, turn.input
        if (position := state.get("turn_from")) is not None:
            stored = next(self.stored_entries(state["scope"], position, position + 1), None)
        entry: JsonObject = loads(stored or b"{}")
        # One that resumes a turn which never started has that one's input, under that one's id.
        return entry if entry.get("turn_id") == state.get("input_of", turn.turn_id) else None

    def stored_entries(self, scope: str, start: int, stop: int) -> Iterator[bytes]:
        """Also of a scope that only the archive remembers."""
        for entry in read_transcript(self._link, scope, start, stop):
            start += 1
            yield entry
        while start < stop and (
            found := ask_archive(self._link, "read_entries", scope=scope, start=start, stop=stop)
        ):
            start += len(found)
            yield from found

    def cancel(self, turn_id: str) -> TurnReport:
        while "ended" not in (stored := loads(self._on_turn(_CANCEL, turn_id)))["state"]:
            # It has been superseded, and the turns before it have to end first.
            do_batch(self._link, "supersede", stored["state"]["scope"])
        if "descendants" not in stored["state"]:
            return report_from(stored)
        while do_batch(self._link, "abandon", stored["state"]["scope"]):
            pass
        return self.report(turn_id)[0]

    def decide(
        self,
        turn_id: str,
        receipt_id: str,
        verdict: Literal["approved", "denied", "answered"],
        result: SizedResult | None,
        by: str | None,
        input: JsonObject | None = None,
        *,
        job: bool = False,
    ) -> None:
        """With `job`, a denial says that the call's job has failed, and cannot be taken for an approver's."""
        digest = _digest_of(result.whole or result.shown) if result and verdict == "answered" else None
        edit = {} if input is None else self._edit(turn_id, receipt_id, input)
        outcome, detail = self._on_receipt(
            _DECIDE,
            turn_id,
            receipt_id,
            settles="answer" if job else _SETTLES[verdict],
            decision={"verdict": verdict, "by": by, "digest": edit.get("fingerprint", digest)},
            result=result and result.shown,
            whole_result=result and result.whole,
            **edit,
        )
        if outcome != "decided":
            reason = {
                "already_decided": f"was already {detail}" + (" differently" if detail == verdict else ""),
                "not_waiting": f"is {detail}, not waiting",
                "wrong_decision": f"waits for an {detail}, so it cannot be {'a job' if job else verdict}",
            }[outcome]
            raise ConflictError(f"{receipt_id} {reason}.", code=outcome)

    def _edit(self, turn_id: str, receipt_id: str, input: JsonObject) -> JsonObject:
        """Checks an approver's input as the model's was checked. One that changes nothing is no edit."""
        found = self._in_redis(_READ_CALL, turn_id, receipt_id)
        # Release 0.1 stored no schema with a call. The tool's own check, as it runs, is then the only one.
        call, arguments = loads(found[0]), Arguments(loads(found[1] or b"{}"))
        input = arguments.read(input)
        if mistake := arguments.mistake_in(input):
            raise AdmissionError("invalid_value", "input", f"does not fit {call['name']}: {mistake}")
        if identity(input) == identity(call["input"]):
            return {}
        return {"input": dumps(input), "fingerprint": fingerprint(call["name"], arguments.essence(input))}

    def reconcile(
        self, turn_id: str, receipt_id: str, happened: bool, note: str | None, by: str | None
    ) -> None:
        outcome, detail = self._on_receipt(
            _RECONCILE, turn_id, receipt_id, happened=happened, note=note, by=by
        )
        if outcome == "not_unknown":
            raise ConflictError(
                f"{receipt_id} is {detail}, not a call whose outcome is unknown.", code=outcome
            )
        if outcome == "already_reconciled":
            raise ConflictError(f"{receipt_id} was already reconciled as {detail}.", code=outcome)

    def _on_receipt(self, script: Script, turn_id: str, receipt_id: str, **arguments: Any) -> tuple[str, str]:
        """Gives the script's outcome, and its detail if it has one."""
        reply = self._in_redis(script, turn_id, receipt_id, **arguments)
        return reply[0].decode(), reply[-1].decode()

    def _in_redis(self, script: Script, turn_id: str, receipt_id: str, **arguments: Any) -> Any:
        """For a script that is part of changing a receipt, so that an archived one must be restored first."""
        if not _RECEIPT_ID.fullmatch(receipt_id):
            raise _no_such_receipt(turn_id, receipt_id)
        if not _TURN_ID.fullmatch(turn_id):
            raise no_such_turn(turn_id)

        def run() -> Any:
            reply = self._link.run(script, turn=turn_id, tenant=self._tenant, receipt=receipt_id, **arguments)
            if reply is None:
                raise AbsentError(turn_id, no_such_turn(turn_id))
            if reply == [b"absent"]:
                raise AbsentError(turn_of(receipt_id), _no_such_receipt(turn_id, receipt_id))
            if reply in ([], [b"not_found"]):
                raise _no_such_receipt(turn_id, receipt_id)
            return reply

        return restoring(self._link, self._tenant, run)

    def media(self, turn_id: str, digest: str) -> StoredMedia:
        scope = loads(self._on_turn(_FOLLOW, turn_id)[0])["state"]["scope"]
        return self._media(scope, digest)

    def session_media(self, session: str, digest: str) -> StoredMedia:
        return self._media(self.known_scope(session), digest)

    def pending(self, session: str) -> list[str]:
        scope = self.scope(session)
        return (
            [id.decode() for id in self._link.command("LRANGE", self._link.keys.pending + scope, 0, -1)]
            if scope
            else []
        )

    def session_turns(self, session: str) -> list[str]:
        """Every turn that the session has had, oldest first. Some may have expired."""
        members = self._link.keys.members + self.known_scope(session)
        return [id.decode() for id in self._link.command("ZRANGE", members, 0, -1)]

    def transcript(self, session: str, start: int, limit: int | None) -> list[JsonObject]:
        if limit is not None and limit < 0:
            raise TurnwheelError("`limit` must be 0 or more.", code="invalid_value")
        scope = self.known_scope(session)
        if start < 0:
            start = max(self.transcript_length(scope) + start, 0)
        return _published(read_transcript(self._link, scope, start, None if limit is None else start + limit))

    def transcript_length(self, scope: str) -> int:
        return _some_stored_entries(self._link, scope, 0, 0)[1]

    def some_entries(self, scope: str, start: int, stop: int) -> list[JsonObject]:
        """About a mebibyte of them."""
        return _published(_some_stored_entries(self._link, scope, start, stop)[0])

    def delete_session(self, session: str) -> bool:
        """It is gone for everyone after the first script. Workers finish it if this caller cannot."""
        scope = self.scope(session)
        # The archive may keep a session's turns after its name has expired.
        if scope is None and not (well_formed(session) == session and has_archive(self._link)):
            return False
        existed = scope is not None or keeps_session(self._link, self._tenant, session)
        is_left = self._link.run(_DELETE_SESSION, session=session, scope=scope, tenant=self._tenant)
        while is_left:
            is_left = do_batch(self._link, "delete", scope)
        while erase_some(self._link, self._tenant, session):
            pass
        return existed

    def _on_turn(self, script: Script, turn_id: str, **arguments: Any) -> Any:
        """The script's reply or, for a turn that has left Redis, the archive's in the same form."""
        reply, arguments = None, {"turn": turn_id, "tenant": self._tenant, **arguments}
        if _TURN_ID.fullmatch(turn_id) and (reply := self._link.run(script, **arguments)) is None:
            reply = ask_archive(self._link, script.name, **arguments)
        if reply is None:
            raise no_such_turn(turn_id)
        return reply

    def _on_turns(self, script: Script, turn_ids: list[str], **arguments: Any) -> Iterator[tuple[str, Any]]:
        """As `_on_turn`, in few round trips. Those in Redis come first. One that has gone is left out."""
        absent: list[str] = []
        arguments["tenant"] = self._tenant
        for start in range(0, len(turn_ids), _TURNS_AT_ONCE):
            ids = turn_ids[start : start + _TURNS_AT_ONCE]
            replies = self._link.run_each(script, [{"turn": id, **arguments} for id in ids])
            absent += (id for id, reply in zip(ids, replies, strict=True) if not reply)
            yield from _answered(ids, replies)
        while ids := absent[:_TURNS_AT_ONCE]:
            replies = ask_archive(self._link, "read_each", script=script.name, turns=ids, **arguments)
            yield from _answered(ids, replies or [])
            del absent[: len(replies or ids)]

    def _of_sub_agent(self, script: Script, turn_id: str, receipt_id: str, arguments: JsonObject) -> Any:
        """For a receipt that Redis lacks. A sub-agent's turn can be archived before those above it."""
        is_anothers = turn_of(receipt_id) != turn_id
        return is_anothers and ask_archive(
            self._link, script.name, turn=turn_id, tenant=self._tenant, **arguments
        )

    def scope(self, session: str) -> str | None:
        if well_formed(session) != session:  # No session has such a name, and mending it could name another.
            return None
        scope = self._link.run(_FIND_SESSION, session=session, tenant=self._tenant)
        return scope.decode() if scope else None

    def known_scope(self, session: str) -> str:
        if scope := self.scope(session):
            return scope
        raise no_such_session(session, is_operator=not self._tenant)

    def _media(self, scope: str, digest: str) -> StoredMedia:
        record = _DIGEST.fullmatch(digest) and (
            self._link.command("HGET", self._link.keys.media + scope, digest)
            or ask_archive(self._link, "read_media", scope=scope, digest=digest)
        )
        if not record:
            raise NotFoundError(f"No media has the digest {brief(digest)} here.", code="media_not_found")
        return StoredMedia(*split_media(record))


def turn_named_by(id: str) -> str:
    """A receipt's turn. Any other text stays as it is."""
    return turn_of(id) if _RECEIPT_ID.fullmatch(id) else id


def no_such_turn(turn_id: str) -> NotFoundError:
    return NotFoundError(f"There is no turn {brief(turn_id)}. It may have expired.", code="turn_not_found")


def no_such_session(session: str, *, is_operator: bool = False) -> NotFoundError:
    hint = "It may have expired" + (", or be a tenant's." if is_operator else ".")
    return NotFoundError(f"There is no session {brief(session)}. {hint}", code="session_not_found")


def _no_such_receipt(turn_id: str, receipt_id: str) -> NotFoundError:
    return NotFoundError(f"{turn_id} has no receipt {brief(receipt_id)}.", code="receipt_not_found")


def read_transcript(link: Link, scope: str, start: int, stop: int | None) -> Iterator[bytes]:
    """In pieces, so that a long one does not hold Redis up."""
    while stop is None or start < stop:
        found, length = _some_stored_entries(link, scope, start, stop)
        yield from found
        start += len(found)
        if start >= length:
            return


def _some_stored_entries(link: Link, scope: str, start: int, stop: int | None) -> tuple[list[bytes], int]:
    """Also gives the transcript's length."""
    found, length, missing = link.run(_READ_TRANSCRIPT, scope=scope, start=start, stop=stop)
    if start < (stop := missing if stop is None else min(stop, missing)):
        found = ask_archive(link, "read_entries", scope=scope, start=start, stop=stop)
        # It may have been deleted just now.
        if not found and (length := _some_stored_entries(link, scope, 0, 0)[1]):
            raise history_lost()
    return found, length


def _answered(turn_ids: list[str], replies: list[Any]) -> Iterator[tuple[str, Any]]:
    return ((id, reply) for id, reply in zip(turn_ids, replies, strict=False) if reply)


def _receipt_in(row: list[Any]) -> Receipt:
    id, record, call, outcome, *rest = row
    return receipt_from(id.decode(), loads(record), loads(call or b"{}"), loads(outcome or b"{}"), *rest)


def _published(stored: Iterable[bytes]) -> list[JsonObject]:
    return [entries.published(entries.decode(entry)) for entry in stored]


def _digest_of(result: bytes) -> str:
    # With sorted keys, since a caller that repeats an answer may build it in another order.
    return hashlib.sha256(json.dumps(loads(result), sort_keys=True).encode()).hexdigest()
