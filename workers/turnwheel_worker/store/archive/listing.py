"""The archive's share of a listing, in the order of Redis's. turnwheel/store/listing.py merges the two."""

from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.report import TurnStatus
from turnwheel.store.link import Link
from turnwheel_worker.store.archive.database import Database
from turnwheel_worker.store.archive.parts import unpack
from turnwheel_worker.store.archive.reading import still_kept
from turnwheel_worker.store.archive.rows import text

_MOST_BYTES = 1024 * 1024
#: How far each facet is counted, to find the one with the fewest turns.
_MOST_COUNTED = 2000


class Lister:
    """Each method takes the arguments of the script of its name, and the `plan` that the script followed.

    It replies as that script does, but for the time.
    """

    def __init__(self, database: Database, link: Link, partition: int) -> None:
        self._database = database
        self._link = link
        self._partition = partition

    def list_turns(self, wanted: JsonObject, plan: JsonObject) -> list[Any]:
        with self._database.transaction("reading") as connection:
            turns = self._database.tables.turns
            queries = [sa.select(query.subquery()) for query in self._turn_queries(connection, wanted, plan)]
            rows = sorted(connection.execute(sa.union_all(*queries)), reverse=True)
            size, count = 0, 0
            while count < min(len(rows), wanted["most"]) and size < _MOST_BYTES:
                size, count = size + rows[count].report_size, count + 1
            kept = still_kept(self._link, rows[:count])
            query = sa.select(turns.c.id, turns.c.report).where(turns.c.id.in_([row.id for row in kept]))
            reports = {id: unpack(report)[0] for id, report in connection.execute(query)}
        if wanted["is_brief"]:
            reports = {id: dumps(loads(report) | {"progress": {}}) for id, report in reports.items()}
        return _page(rows, count, kept, lambda id: reports[id])

    def list_calls(self, wanted: JsonObject, plan: JsonObject) -> list[Any]:
        with self._database.transaction("reading") as connection:
            turns, calls = self._database.tables.turns, self._database.tables.calls
            query = self._query(calls.c.place, calls.c.id, wanted, plan, _own_facets(wanted, plan))
            query = query.join_from(calls, turns, calls.c.turn_id == turns.c.id)
            if wanted["tenant"]:
                query = query.where(calls.c.tenant == wanted["tenant"])
            rows = connection.execute(query).all()
        return _page(rows, wanted["most"], still_kept(self._link, rows[: wanted["most"]]), str.encode)

    def _turn_queries(self, connection: sa.Connection, wanted: JsonObject, plan: JsonObject) -> list[Any]:
        """Each reads one index in order."""
        turns, facets = self._database.tables.turns, self._database.tables.facets
        statuses = [status for status in wanted["statuses"] if TurnStatus(status).ended]
        others = _own_facets(wanted, plan)
        if plan["order"] != "place":
            query = self._query(turns.c[plan["order"]], turns.c.id, wanted, plan, others)
            return [query.where(turns.c.status.in_(statuses))]
        if not plan["facets"]:
            query = self._query(turns.c.place, turns.c.id, wanted, plan, [])
            return [query.where(turns.c.status == status) for status in statuses]

        def rows_of(facet: str) -> list[Any]:
            return [facets.c.facet == facet, facets.c.partition_number == self._partition]

        def count(facet: str) -> int:
            some = sa.select(facets.c.place).where(*rows_of(facet), facets.c.status.in_(statuses))
            return (
                connection.scalar(
                    sa.select(sa.func.count()).select_from(some.limit(_MOST_COUNTED).subquery())
                )
                or 0
            )

        smallest = min(others, key=count) if len(others) > 1 else plan["facets"][-1]
        query = self._query(facets.c.place, facets.c.turn_id, wanted, plan, sorted({*others} - {smallest}))
        query = query.join_from(facets, turns, facets.c.turn_id == turns.c.id).where(*rows_of(smallest))
        return [query.where(facets.c.status == status) for status in statuses]

    def _query(self, place: Any, id: Any, wanted: JsonObject, plan: JsonObject, facets: Sequence[str]) -> Any:
        """One row more than is wanted, which shows whether there is a next page."""
        turn = self._database.tables.turns.c
        conditions = [turn.partition_number == self._partition, place.is_not(None)]
        given = wanted | plan
        tests: dict[str, Callable[[Any], Any]] = {
            "tenant": lambda name: turn.tenant == name,
            "scope": lambda scope: turn.session_scope == scope,
            "model": lambda name: turn.model == text(name),
            "reason": lambda code: (turn.stop_reason == text(code)) | (turn.error_code == text(code)),
            "older_than": lambda age: turn.ended_place <= (plan["now"] - age) * 1000,
            "newer_than": lambda age: turn.ended_place >= (plan["now"] - age) * 1000,
            "since": lambda time: place >= time,
            "before": lambda time: place < time,
            "after": lambda cursor: sa.tuple_(place, id) < (cursor["place"], cursor["id"]),
            "down_to": lambda least: place >= least,
        }
        conditions += (test(given[name]) for name, test in tests.items() if given.get(name) is not None)
        for facet in facets:
            other = self._database.tables.facets.alias().c
            same = (other[name] == turn[name] for name in ("partition_number", "status", "place"))
            conditions.append(sa.exists().where(other.facet == facet, *same, other.turn_id == turn.id))
        columns = turn.tenant, turn.session_digest, turn.ended_place, turn.report_size
        query = sa.select(place.label("position"), id.label("id"), *columns).where(*conditions)
        return query.order_by(place.desc(), id.desc()).limit(wanted["most"] + 1)


def _own_facets(wanted: JsonObject, plan: JsonObject) -> list[str]:
    """Without the tenant's, which comes first and which a column answers for."""
    return list(plan["facets"])[bool(wanted["tenant"]) :]


def _page(
    rows: Sequence[sa.Row[Any]], count: int, kept: Sequence[sa.Row[Any]], item: Callable[[str], bytes]
) -> list[Any]:
    following = _cursor(rows[count - 1]) if len(rows) > count else None
    return [[item(row.id) for row in kept], following, None, [_cursor(row) for row in kept]]


def _cursor(row: sa.Row[Any]) -> bytes:
    return f"{row.position}-{row.id}".encode()
