"""The archive's share of a listing, in the order of Redis's. turnwheel/store/listing.py merges the two."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.report import TurnStatus
from turnwheel.store.keys import turn_of
from turnwheel.store.link import Link
from turnwheel_worker.store.archive.database import Database, Tables
from turnwheel_worker.store.archive.facets import ANY, UNKNOWN_CALLS, facet, signature, terms_of
from turnwheel_worker.store.archive.parts import unpack
from turnwheel_worker.store.archive.reading import still_kept

_MOST_BYTES = 1024 * 1024
#: Of a filter's facets, the one to read is that whose first so many entries reach furthest back.
_SAMPLE = 500
_TURN_COLUMNS = (
    "tenant agent model stop_reason error_code labels session_scope session_digest ended_place report_size"
)


class Lister:
    """Each method takes the arguments of the script of its name, and the `plan` that the script followed.

    It replies as that script does, but for the time.
    """

    def __init__(self, database: Database, link: Link) -> None:
        self._database = database
        self._link = link

    def list_turns(self, wanted: JsonObject, plan: JsonObject) -> list[Any]:
        with self._database.transaction("reading") as connection:
            search = _Search(connection, self._database.tables, self._link.keys.number, wanted | plan)
            rows = search.rows([status for status in wanted["statuses"] if TurnStatus(status).ended])
            size, count = 0, 0
            while count < min(len(rows), wanted["most"]) and size < _MOST_BYTES:
                size, count = size + rows[count].report_size, count + 1
            kept, turns = still_kept(self._link, search.matching(rows[:count])), self._database.tables.turns
            query = sa.select(turns.c.id, turns.c.report).where(turns.c.id.in_([row.id for row in kept]))
            reports = {id: unpack(report)[0] for id, report in connection.execute(query)}
        if wanted["is_brief"]:
            reports = {id: dumps(loads(report) | {"progress": {}}) for id, report in reports.items()}
        return _page(rows, count, kept, lambda id: reports[id])

    def list_calls(self, wanted: JsonObject, plan: JsonObject) -> list[Any]:
        with self._database.transaction("reading") as connection:
            search = _Search(connection, self._database.tables, self._link.keys.number, wanted | plan)
            rows = search.rows([UNKNOWN_CALLS])
        kept = still_kept(self._link, search.matching(rows[: wanted["most"]]))
        return _page(rows, wanted["most"], kept, str.encode)


class _Search:
    def __init__(self, connection: sa.Connection, tables: Tables, partition: int, given: JsonObject) -> None:
        self._connection = connection
        self._turns, self._entry = tables.turns, tables.facets.c
        self._partition = partition
        self._given, self._order = given, given["order"]
        self._terms = terms_of(given)

    def rows(self, lists: Sequence[str]) -> Sequence[sa.Row[Any]]:
        """One more than is wanted, which shows whether there is a next page. A few may not match."""
        sparsest = self._sparsest(lists)
        found = sa.union_all(*(sa.select(self._read(each, *sparsest[each]).subquery()) for each in lists))
        columns = found.selected_columns
        first = found.order_by(*(each.desc() for each in columns)).limit(self._given["most"] + 1).subquery()
        query = sa.select(
            first.c.position,
            (first.c.turn_id + first.c.suffix).label("id"),
            *(self._turns.c[name] for name in _TURN_COLUMNS.split()),
        ).join_from(first, self._turns, first.c.turn_id == self._turns.c.id)
        return sorted(self._connection.execute(query), key=lambda row: (row.position, row.id), reverse=True)

    def matching(self, rows: Iterable[sa.Row[Any]]) -> list[sa.Row[Any]]:
        return [row for row in rows if self._terms <= terms_of(row._mapping)]

    def _sparsest(self, lists: Sequence[str]) -> dict[str, tuple[str, str]]:
        """For each list, the order and the term of the facet to read."""
        if self._order == "session_place":
            [term] = terms_of({"session_scope": self._given["session_scope"]})
            return dict.fromkeys(lists, (self._order, term))
        is_by_age, place = self._order == "ended_place", self._entry.place
        if len(self._terms) <= (0 if is_by_age else 1):
            return dict.fromkeys(lists, (self._order, min(self._terms, default=ANY)))

        sample = sa.select(place).where(*(() if is_by_age else self._bounds(place)))
        sample = sample.order_by(place.desc()).offset(_SAMPLE).limit(1)
        pairs = [(listed, term) for listed in lists for term in self._terms]
        probes = (
            sample.where(self._is_in(listed, "place", term)).scalar_subquery() for listed, term in pairs
        )
        reaches = [reach or 0 for reach in self._connection.execute(sa.select(*probes)).one()]
        # The last to be given wins. Only a short facet is worth sorting by age.
        return {
            listed: (self._order, ANY) if is_by_age and reach else ("place", term)
            for reach, (listed, term) in sorted(zip(reaches, pairs, strict=True), reverse=True)
        }

    def _read(self, listed: str, order: str, term: str) -> sa.Select[Any]:
        entry = self._entry
        position = entry.place if order == self._order else entry.ended_place
        # With `=`, PostgreSQL would expect so few rows that it might read them all, and sort them.
        has_the_rest = (
            entry[name].bitwise_and(bits) >= bits
            for name, bits in signature(self._terms - {term}).items()
            if bits
        )
        return (
            sa.select(position.label("position"), entry.turn_id, entry.suffix)
            .where(
                self._is_in(listed, order, term), *self._bounds(position), *has_the_rest, *self._ages(order)
            )
            .order_by(position.desc(), entry.turn_id.desc(), entry.suffix.desc())
            .limit(self._given["most"] + 1)
        )

    def _is_in(self, listed: str, order: str, term: str) -> sa.ColumnElement[bool]:
        return self._entry.facet == facet(self._partition, listed, order, term)

    def _bounds(self, position: Any) -> list[Any]:
        def follows(cursor: JsonObject) -> Any:
            turn = turn_of(cursor["id"])
            last = cursor["place"], turn, cursor["id"].removeprefix(turn)
            return sa.tuple_(position, self._entry.turn_id, self._entry.suffix) < last

        tests: dict[str, Callable[[Any], Any]] = {
            "since": lambda time: position >= time,
            "before": lambda time: position < time,
            "after": follows,
            "down_to": lambda least: position >= least,
        }
        return [test(self._given[name]) for name, test in tests.items() if self._given.get(name) is not None]

    def _ages(self, order: str) -> Iterable[Any]:
        ended = self._entry.place if order == "ended_place" else self._entry.ended_place
        if (age := self._given["newer_than"]) is not None:
            yield ended >= max(self._given["now"] - age, 0) * 1000
        if (age := self._given["older_than"]) is not None:
            latest = max(self._given["now"] - age, 0) * 1000
            yield ended <= latest
            if order == "place":  # It was submitted before it ended.
                yield self._entry.place < latest + 1000


def _page(
    rows: Sequence[sa.Row[Any]], count: int, kept: Sequence[sa.Row[Any]], item: Callable[[str], bytes]
) -> list[Any]:
    following = _cursor(rows[count - 1]) if len(rows) > count else None
    return [[item(row.id) for row in kept], following, None, [_cursor(row) for row in kept]]


def _cursor(row: sa.Row[Any]) -> bytes:
    return f"{row.position}-{row.id}".encode()
