"""Moving a batch of turns and scopes: copied under locks, committed, and only then taken out of Redis."""

import logging
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from turnwheel.errors import ConfigurationError, UnavailableError
from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.store.link import Link
from turnwheel_worker.store.archive import facets, parts, rows
from turnwheel_worker.store.archive.database import Database
from turnwheel_worker.store.archive.erasing import delete_turns
from turnwheel_worker.store.scripts import worker_script

log = logging.getLogger("turnwheel.worker")

_LEASE = worker_script("archive/lease", reads_info=True)
_RELEASE = worker_script("archive/release")
_BEGIN_COPIES = worker_script("archive/begin_copies", durable=True)
_READ_PARTS = worker_script("archive/read_parts")
_EVICT = worker_script("archive/evict")

_BATCH = 100
_UNWRITTEN_BYTES = 4 * 1024 * 1024


class _TornError(Exception):
    """Names a subject of which Redis gave more or less than it had when the copy began.

    It may have been deleted. Or another server has taken over, which lacks it or scans in another order.
    """


class Mover:
    def __init__(self, database: Database, link: Link) -> None:
        self._database = database
        self._link = link
        #: How many more to move one by one, since one of a batch could not be copied.
        self._suspects = 0

    def move_some(self) -> bool:
        """Says whether more is due."""
        most, self._suspects = 1 if self._suspects else _BATCH, max(self._suspects - 1, 0)
        if not self._link.run(_LEASE, most=most):
            return False
        found: list[bytes] = []
        try:
            with self._database.transaction("writing") as connection:
                stamp, found = self._link.run(_LEASE, most=most, takes=True)
                stamp, subjects = stamp.decode(), [subject.decode() for subject in found[::2]]
                held = self._database.lock(connection, subjects)
                batch = _Batch(self._database, connection, self._link)
                copied = batch.copy([each for each in subjects if each in held], stamp)
        except _TornError as torn:
            self._link.run(_RELEASE, stamp=stamp, leased=[str(torn).encode()], puts_off=True)
            self._link.run(_RELEASE, stamp=stamp, leased=found)
            return True
        except Exception as error:
            is_outage = isinstance(error, UnavailableError | ConfigurationError)
            if found:
                # One that fails by itself is put off, and so holds up no other.
                is_at_fault = not is_outage and len(subjects) == 1
                if is_at_fault:
                    log.error("The %s could not be archived, and will be tried again.", subjects[0])
                else:
                    self._suspects = 0 if is_outage else len(subjects)
                self._link.run(_RELEASE, stamp=stamp, leased=found, puts_off=is_at_fault)
            raise
        while copied:
            del copied[: self._link.run(_EVICT, stamp=stamp, copied=copied)]
        return len(subjects) == most


@dataclass
class _Turn:
    row: JsonObject
    entries: facets.Entries
    fields: dict[bytes, bytes] = field(default_factory=dict)
    call_events: dict[bytes, bytes] = field(default_factory=dict)


class _Batch:
    """A subject is "turn ID" or "scope ID". A job is the reading of one kind of part of one of them."""

    def __init__(self, database: Database, connection: sa.Connection, link: Link) -> None:
        self._database = database
        self._tables = database.tables
        self._connection = connection
        self._link = link
        self._jobs: deque[JsonObject] = deque()
        self._turns: dict[str, _Turn] = {}
        #: By id and kind: how many items there are to be, and those that have been read.
        self._expected: dict[tuple[str, str], int] = {}
        self._read: defaultdict[tuple[str, str], set[Any]] = defaultdict(set)
        self._evictions: dict[str, JsonObject] = {}
        self._unwritten: defaultdict[sa.Table, list[JsonObject]] = defaultdict(list)
        self._unwritten_bytes = 0

    def copy(self, subjects: Sequence[str], stamp: str) -> list[JsonObject]:
        """Gives what lua/archive/evict.lua needs of each that was copied."""
        found: list[list[bytes] | None] = []
        while len(found) < len(subjects):
            found += self._link.run(_BEGIN_COPIES, stamp=stamp, subjects=list(subjects[len(found) :]))
        turns, scopes = {}, {}
        for subject, reply in zip(subjects, found, strict=True):
            kind, id = subject.split()
            if reply and kind == "turn":
                turns[id] = reply
            elif reply:
                scopes[id] = loads(reply[0])
        self._begin_turns(turns)
        self._begin_scopes(scopes)
        while self._jobs:
            for values, following in self._link.run(_READ_PARTS, jobs=list(self._jobs)[: 4 * _BATCH]):
                self._take(self._jobs.popleft(), values, following)
            if self._unwritten_bytes >= _UNWRITTEN_BYTES:
                self._write()
        self._write()
        return list(self._evictions.values())

    def _begin_turns(self, turns: dict[str, list[bytes]]) -> None:
        turns = self._make_way_for(turns)
        toolsets = set()
        # A turn leaves after its children, and a scope after its turns.
        described = [(id, loads(about), report) for id, (about, report) in turns.items()]
        for id, about, report in sorted(described, key=lambda each: -len(each[1].get("ancestors", ""))):
            stored = loads(report)
            toolsets.add(stored["progress"].get("toolset"))
            row = rows.turn_row(report, stored, about, self._link.keys.number)
            self._turns[id] = turn = _Turn(row, facets.Entries(row))
            self._evictions[id] = {"subject": f"turn {id}"}
            self._unwritten[self._tables.turns].append(row)
            place = stored["state"]["created"] * 1000 + stored["state"].get("micros", 0)
            session_place = int(float(about.get("session_place", 0)))
            self._unwritten[self._tables.facets] += turn.entries.of_turn(place, session_place)
            self._expected |= {(id, kind): about[kind] for kind in parts.TURN_KINDS}
            self._jobs.append({"id": id, "kind": "fields", "from": "0", "number": 0})
        self._keep_toolsets(toolsets - {None})

    def _make_way_for(self, turns: dict[str, list[bytes]]) -> dict[str, list[bytes]]:
        """Deletes earlier copies, and gives the turns that are to be copied.

        A turn ends a second time when it is cancelled in a Redis that was restored from a backup. The
        archive's copy then says what really ran, so that is the one to keep.
        """
        table, outdated = self._tables.turns, []
        for id, ended_place in self._connection.execute(
            sa.select(table.c.id, table.c.ended_place).where(table.c.id.in_(turns))
        ).all():
            state = loads(turns[id][1])["state"]
            if state["status"] == "cancelled" and state["ended"] * 1000 != ended_place:
                self._evictions[id] = {"subject": f"turn {id}", "webhooks": []}
            else:
                outdated.append(id)
        delete_turns(self._connection, self._tables, outdated)
        return {id: found for id, found in turns.items() if id not in self._evictions}

    def _keep_toolsets(self, digests: set[str]) -> None:
        """Each is stored once, by whichever writer first has its lock."""
        table = self._tables.parts

        def new_among(digests: set[str]) -> set[str]:
            return digests - {
                *self._connection.scalars(sa.select(table.c.owner).where(table.c.owner.in_(digests)))
            }

        if new := new_among(digests):
            for digest in new_among(self._database.lock(self._connection, sorted(new))):
                if toolset := self._link.command("GET", self._link.keys.toolset + digest):
                    row = {"owner": digest, "kind": "toolset", "name": "0", "body": parts.pack([toolset])}
                    self._unwritten[table].append(row)

    def _begin_scopes(self, scopes: dict[str, JsonObject]) -> None:
        table = self._tables.scopes
        replaced = table.delete().where(table.c.id.in_(scopes)).returning(table.c.id, table.c.entries)
        lengths = {row.id: row.entries for row in self._connection.execute(replaced)}
        for id, about in scopes.items():
            # Only the new entries, if Redis's others came from this very copy.
            is_continued = id in lengths and about.get("restored") == lengths[id]
            first = lengths[id] if is_continued else about.get("missing", 0)
            is_whole, files = "missing" not in about, set(about["media"])
            if id in lengths:
                files -= self._drop_outdated_parts(id, first, is_whole)
            self._jobs.append({"id": id, "kind": "entries", "from": str(first), "stop": about["length"]})
            self._jobs += ({"id": id, "kind": "media", "from": digest} for digest in files)
            self._expected[id, "entries"] = about["length"] - first
            if is_whole and about["stored"]:
                self._expected[id, "stored"] = about["stored"]
                self._jobs.append({"id": id, "kind": "stored", "from": "0", "number": 0})
            self._evictions[f"scope {id}"] = {"subject": f"scope {id}"}
            self._unwritten[table].append(
                {
                    "id": id,
                    **{name: about.get(name) for name in ("tenant", "session_digest", "is_session")},
                    "partition_number": self._link.keys.number,
                    "entries": about["length"],
                    **dict.fromkeys(("ended_place", "kept_from"), about["idle"] * 1000),
                }
            )

    def _drop_outdated_parts(self, scope: str, first_entry: int, is_whole: bool) -> set[str]:
        """Gives the digests of the files that it has."""
        table = self._tables.parts
        outdated = (table.c.kind == "entries") & (table.c.name >= parts.name_of(first_entry))
        if is_whole:
            outdated |= table.c.kind == "stored"
        self._connection.execute(table.delete().where(table.c.owner == scope, outdated))
        return set(parts.Parts(self._connection, table, scope).names("media"))

    def _take(self, job: JsonObject, values: list[bytes], following: bytes | None) -> None:
        id, kind = job["id"], job["kind"]
        if kind != "media":
            self._count(job, values, is_last=not following)
        if values:
            name: Any = job.get("number", job["from"])
            if kind == "events":
                name = values[-parts.VALUES_IN_AN_EVENT].decode()
            body = parts.pack(values, compressible=kind != "media")
            row = {"owner": id, "kind": kind, "name": parts.name_of(name), "body": body}
            self._unwritten[self._tables.parts].append(row)
            self._unwritten_bytes += len(body)
        if kind == "fields":
            self._turns[id].fields.update(parts.pairs(values))
        elif kind == "events":
            calls = (event for event in parts.events_in(values) if event[1] == b"tool.call")
            self._turns[id].call_events.update((cursor, data) for cursor, _, data, _ in calls)

        if following:
            serial = {"number": job["number"] + 1} if "number" in job else {}
            self._jobs.append(job | serial | {"from": following.decode()})
        elif kind == "fields":
            self._jobs.append({"id": id, "kind": "events", "from": "0-0"})
        elif kind == "events":
            self._finish_turn(id)

    def _count(self, job: JsonObject, values: list[bytes], *, is_last: bool) -> None:
        key = job["id"], job["kind"]
        read = self._read[key]
        if job["kind"] == "entries":
            read.update(range(len(read), len(read) + len(values)))
        else:
            read.update(values[:: parts.VALUES_IN_AN_EVENT if job["kind"] == "events" else 2])
        if is_last and len(self._read.pop(key)) != self._expected[key]:
            raise _TornError(f"{'turn' if job['kind'] in parts.TURN_KINDS else 'scope'} {job['id']}")

    def _finish_turn(self, id: str) -> None:
        turn = self._turns.pop(id)
        calls, decisions = rows.call_rows(turn.row, turn.fields, turn.call_events)
        self._unwritten[self._tables.calls] += calls
        self._unwritten[self._tables.decisions] += decisions
        for suffix, place in rows.unknown_calls(turn.fields):
            self._unwritten[self._tables.facets] += turn.entries.of_unknown_call(suffix, place)
        self._unwritten_bytes += sum(map(len, turn.call_events.values()))
        webhooks = [name.removeprefix(b"webhook-") for name in turn.fields if name.startswith(b"webhook-")]
        self._evictions[id]["webhooks"] = [cursor.decode() for cursor in webhooks]

    def _write(self) -> None:
        for table, unwritten in self._unwritten.items():
            self._database.insert(self._connection, table, unwritten)
        self._unwritten.clear()
        self._unwritten_bytes = 0
