"""Removing from the archive what has been deleted, and what retention keeps no longer."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from turnwheel.store.link import Link
from turnwheel_worker.store.archive.database import Database, Tables
from turnwheel_worker.store.archive.parts import SCOPE_KINDS, TURN_KINDS
from turnwheel_worker.store.scripts import worker_script

_NEXT_ERASURE = worker_script("archive/next_erasure")
_FORGET = worker_script("archive/forget", durable=True)
_FIND_EXPIRED = worker_script("archive/find_expired")

_BATCH = 200
#: After how many microseconds a scope that Redis still needed is looked at again.
_LOOK_AGAIN = 60 * 10**6


class Eraser:
    def __init__(self, database: Database, link: Link) -> None:
        self._database = database
        self._link = link

    def erase_some(self, tenant: str | None = None, session: str | None = None) -> bool:
        """A batch of this tenant's or session's erasure, or else of any. False when there was none to do."""
        if not (erasure := self._link.run(_NEXT_ERASURE, tenant=tenant, session=session)):
            return False
        name, its_tenant, digest, time = (each.decode() for each in erasure)
        # Alone, so every copy that was read before the deletion has been written.
        with self._database.transaction("alone") as connection:
            tables = self._database.tables

            def find(table: sa.Table, *columns: Any) -> Sequence[sa.Row[Any]]:
                query = sa.select(table.c.id, *columns).where(
                    table.c.tenant == (its_tenant or None),
                    table.c.session_digest == digest if digest else sa.true(),
                    table.c.ended_place < int(time) * 1000,
                )
                return connection.execute(query.limit(_BATCH)).all()

            turns, scopes = find(tables.turns, tables.turns.c.request_keys), find(tables.scopes)
            # Redis first, since only these rows say what it still has.
            left = [{"turn": row.id, "keys": row.request_keys} for row in turns]
            left += ({"scope": row.id} for row in scopes)
            while left:
                del left[: self._link.run(_FORGET, subjects=left)]
            delete_turns(connection, tables, [row.id for row in turns])
            _delete_scopes(connection, tables, [row.id for row in scopes])
        if max(len(turns), len(scopes)) < _BATCH:
            self._link.run(_NEXT_ERASURE, finished=name, time=time)
        return True

    def expire_some(self) -> bool:
        """Says whether more may be due."""
        turns_before, sessions_before = self._link.run(_FIND_EXPIRED)
        with self._database.transaction("writing") as connection:
            tables = self._database.tables

            def oldest(kind: str, time: Any, before: int, *conditions: Any) -> list[str]:
                columns = time.table.c
                query = sa.select(columns.id).where(
                    columns.partition_number == self._link.keys.number, time < before * 1000, *conditions
                )
                subjects = [f"{kind} {id}" for id in connection.scalars(query.order_by(time).limit(_BATCH))]
                if not (held := subjects and self._database.lock(connection, subjects)):
                    return []
                # Again, since one may have been copied anew before it was locked.
                return list(connection.scalars(query.where(columns.id.in_(each.split()[1] for each in held))))

            turns = oldest("turn", tables.turns.c.ended_place, turns_before)
            delete_turns(connection, tables, turns)
            most, scopes = len(turns), tables.scopes
            for is_session, before in ((True, sessions_before), (False, turns_before)):
                if ids := oldest("scope", scopes.c.kept_from, before, scopes.c.is_session == is_session):
                    needed = [id.decode() for id in self._link.run(_FIND_EXPIRED, scopes=ids)]
                    later = scopes.update().values(kept_from=before * 1000 + _LOOK_AGAIN)
                    connection.execute(later.where(scopes.c.id.in_(needed)))
                    _delete_scopes(connection, tables, sorted({*ids} - {*needed}))
                    most = max(most, len(ids))
        return most == _BATCH


def delete_turns(connection: sa.Connection, tables: Tables, ids: Sequence[str]) -> None:
    if ids:
        for table in (tables.calls, tables.decisions, tables.facets):
            connection.execute(table.delete().where(table.c.turn_id.in_(ids)))
        _delete(connection, tables.turns, tables.parts, ids, TURN_KINDS)


def _delete_scopes(connection: sa.Connection, tables: Tables, ids: Sequence[str]) -> None:
    if ids:
        _delete(connection, tables.scopes, tables.parts, ids, SCOPE_KINDS)


def _delete(
    connection: sa.Connection, owners: sa.Table, parts: sa.Table, ids: Sequence[str], kinds: Sequence[str]
) -> None:
    connection.execute(parts.delete().where(parts.c.owner.in_(ids), parts.c.kind.in_(kinds)))
    connection.execute(owners.delete().where(owners.c.id.in_(ids)))
