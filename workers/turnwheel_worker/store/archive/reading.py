"""Reading archived turns and scopes. A method with a script's name replies as that does."""

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa

from turnwheel.plumbing.jsontext import dumps, loads
from turnwheel.store.archived import encode_reply
from turnwheel.store.keys import turn_of
from turnwheel.store.link import Link
from turnwheel_worker.store.archive.database import Database
from turnwheel_worker.store.archive.parts import Parts, events_in, name_of, unpack
from turnwheel_worker.store.archive.rows import receipt_records
from turnwheel_worker.store.scripts import worker_script

_ARE_KEPT = worker_script("archive/are_kept")
_PUBLISH_TOOLSET = worker_script("publish_toolset")

# Each page costs an errand, so it may have more events than one from Redis, in as many bytes.
_MOST_EVENTS, _MOST_EVENT_BYTES = 1000, 256 * 1024
_TOOLSET_TIME = 3_600_000
_MOST_RECEIPTS, _MOST_BYTES = 500, 1024 * 1024

#: A receipt, as in lua/lib/receipt_rows.lua.
_Row: TypeAlias = list[bytes | None]


def still_kept(link: Link, rows: Sequence[sa.Row[Any]]) -> list[sa.Row[Any]]:
    """Those of some turns that are not waiting to be erased. Redis is the first to know."""
    described = [
        {"tenant": row.tenant, "session_digest": row.session_digest, "ended": row.ended_place // 1000}
        for row in rows
    ]
    flags = link.run(_ARE_KEPT, turns=described) if rows else []
    return [row for row, is_kept in zip(rows, flags, strict=True) if is_kept]


class ArchivedTurn(NamedTuple):
    row: sa.Row[Any]
    parts: Parts

    @property
    def report(self) -> bytes:
        return unpack(self.row.report)[0]

    @property
    def ancestors(self) -> list[str]:
        """Its parent first."""
        return str(self.row.ancestors or "").split()


class Reader:
    """A `tenant` sees only its own turns. The reply about any other is `None`."""

    def __init__(self, database: Database, link: Link) -> None:
        self._database = database
        self._link = link

    def follow(
        self, turn: str, tenant: str | None, inbox: str | None = None, after: str | None = None
    ) -> Any:
        # The turn has ended, so there is nothing for `inbox` to hear.
        with self.open_turn(turn, tenant) as found:
            if found is None or after is None:
                return found and [found.report, 1]
            events, size, after = list[Sequence[bytes]](), 0, name_of(after)
            for values in found.parts.unpacked(
                "events", [name for name in found.parts.names("events") if name > after]
            ):
                for event in events_in(values):
                    if len(events) == _MOST_EVENTS or size >= _MOST_EVENT_BYTES:
                        return [1, 1, events, 1]
                    if events or name_of(event[0].decode()) > after:
                        events.append(event)
                        size += len(event[2])
            return [1, 1, events, 0]

    def cancel(self, turn: str, tenant: str | None) -> Any:
        with self.open_turn(turn, tenant) as found:
            return found and found.report

    def read_receipts(
        self, turn: str, tenant: str | None, first: str | None, most: int | None, is_brief: bool
    ) -> Any:
        owner = turn_of(first or turn)
        with self.open_turn(owner, tenant) as found:
            if found and turn in (owner, *found.ancestors):
                # Each page reads all of the turn's records, so brief ones are bounded by their bytes alone.
                most = most or (None if is_brief else _MOST_RECEIPTS)
                return _Receipts(owner, found.parts, is_brief=is_brief).page(first, most)
        return self.follow(turn, tenant) and [None, []]

    def read_listed_calls(self, ids: list[str], tenant: str | None) -> list[_Row | None]:
        """Each turn is opened once. A row is empty if it is not here, and `None` if it did not fit."""
        by_turn, rows, size = defaultdict(list), dict[str, _Row](), 0
        for id in ids:
            by_turn[turn_of(id)].append(id)
        for turn, own in by_turn.items():
            with self.open_turn(turn, tenant) as found:
                receipts = found and _Receipts(turn, found.parts, is_brief=False)
                for id in own:
                    rows[id] = receipts.row(id.removeprefix(turn).encode()) if receipts else []
                    if (size := size + _size_of(rows[id])) >= _MOST_BYTES:
                        return list(map(rows.get, ids))
        return list(map(rows.get, ids))

    def read_each(self, script: str, turns: list[str], **arguments: Any) -> list[Any]:
        """What a script's method replies for the first turn, and for as many more as fit."""
        methods: dict[str, Callable[..., Any]] = {"follow": self.follow, "read_receipts": self.read_receipts}
        replies, size = [], 0
        for turn in turns:
            replies.append(methods[script](turn, **arguments))
            if (size := size + len(encode_reply(replies[-1]))) >= _MOST_BYTES:
                break
        return replies

    def read_children(self, turn: str, tenant: str | None) -> Any:
        with self.open_turn(turn, tenant) as found:
            return found and found.parts.hash("fields").get(b"children", b"").split()

    def read_request(self, turn: str, tenant: str | None, receipt: str | None) -> Any:
        owner = turn_of(receipt or turn)
        with self.open_turn(owner, tenant) as found:
            fields = found.parts.hash("fields") if found and turn in (owner, *found.ancestors) else {}
        step = receipt and fields.get(b"receipt" + receipt.removeprefix(owner).encode())
        if not found or not fields or (receipt and not step):
            return self.follow(turn, tenant) and []
        if step:
            self._restore_toolset(loads(found.report)["progress"].get("toolset"))
        step = dumps(loads(step) | {"id": receipt}) if step else None
        return [found.report, fields[b"options"], fields.get(b"input"), step]

    def _restore_toolset(self, digest: str | None) -> None:
        """Whoever asks about a step is about to look for the tools that it was offered."""
        if digest and not self._link.command("EXISTS", self._link.keys.toolset + digest):
            with self._database.transaction("reading") as connection:
                for [toolset] in Parts(connection, self._database.tables.parts, digest).unpacked("toolset"):
                    self._link.run(_PUBLISH_TOOLSET, digest=digest, toolset=toolset, time=_TOOLSET_TIME)

    def read_entries(self, scope: str, start: int, stop: int) -> list[bytes]:
        """Some of a transcript's, from `start`. None, if that one is not here."""
        found: list[bytes] = []
        with self._database.transaction("reading") as connection, suppress(LookupError):
            for _, entries in Parts(connection, self._database.tables.parts, scope).entries(start, stop):
                found += entries
                if sum(map(len, found)) >= _MOST_BYTES:
                    break
        return found

    def read_media(self, scope: str, digest: str) -> bytes | None:
        with self._database.transaction("reading") as connection:
            parts = Parts(connection, self._database.tables.parts, scope)
            return next(parts.unpacked("media", [digest]))[1] if digest in parts.names("media") else None

    def keeps_session(self, tenant: str | None, session: str) -> bool:
        # As in lib/archive.lua.
        digest = hashlib.sha1(session.encode(), usedforsecurity=False).hexdigest()[:16]
        with self._database.transaction("reading") as connection:
            turn = self._database.tables.turns.c
            query = sa.select(turn.tenant, turn.session_digest, turn.ended_place)
            query = query.where(turn.tenant == tenant, turn.session_digest == digest)
            latest: Sequence[Any] = connection.execute(query.order_by(turn.ended_place.desc()).limit(1)).all()
        return bool(still_kept(self._link, latest))

    @contextmanager
    def open_turn(self, id: str, tenant: str | None) -> Iterator[ArchivedTurn | None]:
        with self._database.transaction("reading") as connection:
            tables = self._database.tables
            rows = connection.execute(tables.turns.select().where(tables.turns.c.id == id)).all()
            kept = still_kept(self._link, [row for row in rows if tenant in (None, row.tenant)])
            yield ArchivedTurn(kept[0], Parts(connection, tables.parts, id)) if kept else None


class _Receipts:
    def __init__(self, turn: str, parts: Parts, *, is_brief: bool) -> None:
        self._turn, self._is_brief = turn.encode(), is_brief
        self._fields, self._names = parts.hash("fields"), parts.names("events")

        @lru_cache(4)
        def events_of(name: str) -> dict[bytes, bytes]:
            return {cursor: data for cursor, _, data, _ in events_in(next(parts.unpacked("events", [name])))}

        self._events_of = events_of

    def page(self, first: str | None, most: int | None) -> list[Any]:
        found, size = list[_Row](), 0
        for suffix in receipt_records(self._fields):
            id = self._turn + suffix
            if len(found) == most or size >= _MOST_BYTES:
                return [id, found]
            if found or first in (None, id.decode()):
                found.append(self.row(suffix))
                size += _size_of(found[-1])
        return [None, found]

    def row(self, suffix: bytes) -> _Row:
        if not (stored := self._fields.get(b"receipt" + suffix)):
            return []
        record = {} if self._is_brief else loads(stored)
        events = (self._data_at(record.get(name)) for name in ("call_event", "result_event"))
        others = (self._fields.get(kind + suffix) for kind in (b"late", b"payment", b"edited"))
        return [self._turn + suffix, stored, *events, *others]

    def _data_at(self, cursor: str | None) -> bytes | None:
        if not cursor:
            return None
        return self._events_of(self._names[bisect_left(self._names, name_of(cursor))])[cursor.encode()]


def _size_of(row: _Row) -> int:
    return sum(len(each or b"") for each in row)
