"""Putting back into Redis a turn or a history that is about to change. The archive keeps its copy."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.store.archived import history_lost
from turnwheel.store.link import Link
from turnwheel.store.scripts import Script
from turnwheel_worker.store.archive.database import Database
from turnwheel_worker.store.archive.parts import TURN_KINDS, Parts
from turnwheel_worker.store.archive.reading import Reader
from turnwheel_worker.store.archive.rows import unknown_calls
from turnwheel_worker.store.scripts import worker_script

_RESTORE_TURN = worker_script("archive/restore_turn")
_RESTORE_SCOPE = worker_script("archive/restore_scope")

_BYTES_AT_ONCE = 1024 * 1024


class Restorer:
    def __init__(self, database: Database, link: Link) -> None:
        self._database = database
        self._link = link
        self._reader = Reader(database, link)

    def restore_turns(self, turns: Sequence[str], tenant: str | None) -> bool:
        """With the turns above them. Says whether the archive has any, which may yet need another try."""
        lineage: list[str] = []
        for turn in turns:
            with self._reader.open_turn(turn, tenant) as found:
                # A caller may name a receipt of any turn, and partitions share the database.
                if found and found.row.partition_number == self._link.keys.number:
                    lineage += [*reversed(found.ancestors), turn]
        for id in dict.fromkeys(lineage):
            self._restore_one(id)
        return bool(lineage)

    def _restore_one(self, id: str) -> None:
        # Before the archive is read: the ticket lapses if what is read could have become outdated.
        attempt = os.urandom(8).hex()
        if not (ticket := self._link.run(_RESTORE_TURN, turn=id, attempt=attempt)):
            return
        with self._reader.open_turn(id, None) as found:
            if found is None:
                return
            unknown = [id + suffix for suffix, _ in unknown_calls(found.parts.hash("fields"))]
            parts = (
                {"kind": kind, "values": values}
                for kind in TURN_KINDS
                for values in found.parts.unpacked(kind)
            )
            shared = {"turn": id, "attempt": attempt, "ticket": ticket.decode()}
            last = {"listed": unknown, "session_digest": found.row.session_digest}
            self._send(_RESTORE_TURN, shared, parts, last)

    def restore_scope(self, scope: str, step: str | None = None) -> None:
        """`step` waits for it. That is sent once the history is whole, and fails if it never can be."""
        version, missing = self._link.run(_RESTORE_SCOPE, scope=scope, step=step) or (None, 0)
        if version is None:
            return
        shared = {"scope": scope, "version": version.decode(), "step": step, "attempt": os.urandom(8).hex()}
        with self._database.transaction("reading") as connection:
            tables = self._database.tables
            row = connection.execute(tables.scopes.select().where(tables.scopes.c.id == scope)).first()
            try:
                if row is None:
                    raise LookupError
                about = {
                    "tenant": row.tenant,
                    "session_digest": row.session_digest,
                    "is_session": row.is_session,
                }
                parts = _scope_parts(Parts(connection, tables.parts, scope), missing)
                self._send(_RESTORE_SCOPE, shared, parts, {"about": about, "length": missing})
            except LookupError:
                error = history_lost()
                if self._link.run(
                    _RESTORE_SCOPE, **shared, error={"code": error.code, "message": error.message}
                ):
                    raise error from None

    def _send(
        self, script: Script, shared: JsonObject, parts: Iterable[JsonObject], last: JsonObject
    ) -> None:
        """A script for each part, and many of them to a round trip."""
        calls, size = list[JsonObject](), 0
        for number, part in enumerate(chain(parts, [last])):
            calls.append(shared | part | {"number": number})
            size += _size(part.get("values", ()))
            if size >= _BYTES_AT_ONCE:
                self._link.run_each(script, calls)
                calls, size = [], 0
        self._link.run_each(script, calls)


def _scope_parts(parts: Parts, missing: int) -> Iterator[JsonObject]:
    for kind in ("media", "stored"):
        yield from ({"kind": kind, "values": values} for values in parts.unpacked(kind))
    for first, entries in parts.entries(0, missing, backwards=True):
        yield {"kind": "entries", "values": entries, "first": first}


def _size(values: Sequence[bytes]) -> int:
    return sum(map(len, values)) + 256 * len(values)
