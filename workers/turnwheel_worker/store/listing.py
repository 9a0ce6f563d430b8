"""Listing turns, a bounded page at a time."""

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import loads
from turnwheel.report import TurnStatus
from turnwheel.settings import milliseconds
from turnwheel.store.link import Link
from turnwheel.store.records import report_from
from turnwheel.store.turns import TurnStore
from turnwheel_worker.store.scripts import worker_script

#: How many turns one page looks at, however few of them match.
MOST_EXAMINED = 10_000

_NOW = worker_script("now")
_READ_STATES = worker_script("read_states")
_BATCH = 250
_IN_FLIGHT = ("queued", "running", "waiting")


@dataclass(frozen=True)
class TurnSummary:
    id: str
    status: TurnStatus
    model: str
    tenant: str | None
    session: str | None
    request_id: str | None
    stop_reason: str | None
    error_code: str | None
    steps: int
    calls: int
    created_at: datetime
    ended_at: datetime | None
    #: Since it ended or, if it has not, since it was submitted.
    age_seconds: float


@dataclass(frozen=True)
class TurnFilter:
    """What is left out matches every turn. Ages are in seconds."""

    statuses: tuple[TurnStatus, ...] = ()
    session: str | None = None
    model: str | None = None
    older_than: float | None = None
    newer_than: float | None = None
    #: An error's code, or a stop reason.
    reason: str | None = None

    def matches(self, turn: TurnSummary) -> bool:
        return (
            (not self.statuses or turn.status in self.statuses)
            and self.reason in (None, turn.error_code, turn.stop_reason)
            and self.model in (None, turn.model)
            and (self.older_than is None or turn.age_seconds >= self.older_than)
            and (self.newer_than is None or turn.age_seconds <= self.newer_than)
        )


@dataclass(frozen=True)
class Page:
    turns: list[TurnSummary]
    #: Pass it as `after` to go on. `None` when nothing is left to look at.
    next: str | None


class _Entry(NamedTuple):
    score: float
    id: str


class Listing:
    def __init__(self, link: Link) -> None:
        self._link = link

    def oldest(self, count: int) -> list[TurnSummary]:
        """The unfinished turns that were submitted first."""
        commands = [("ZRANGE", self._link.keys.turns + status, 0, count - 1) for status in _IN_FLIGHT]
        ids = dict.fromkeys(id.decode() for found in self._link.commands(commands) for id in found)
        turns = filter(None, self._summaries(list(ids), self._now()))
        return sorted(turns, key=lambda turn: turn.created_at)[:count]

    def page(self, wanted: TurnFilter, limit: int, after: str | None = None) -> Page:
        """Newest first. A page may be short, or empty, and still have a next one."""
        now = self._now()
        turns: list[TurnSummary] = []
        entries = self._candidates(wanted, now, _position(after))
        for _ in range(MOST_EXAMINED // _BATCH):
            batch = list(islice(entries, _BATCH))
            if not batch:
                return Page(turns, None)
            for entry, turn in zip(batch, self._summaries([entry.id for entry in batch], now), strict=True):
                if turn and wanted.matches(turn):
                    turns.append(turn)
                if len(turns) == limit:
                    is_last = entry is batch[-1] and next(entries, None) is None
                    return Page(turns, None if is_last else _cursor(entry))
        return Page(turns, _cursor(batch[-1]))

    def _candidates(self, wanted: TurnFilter, now: int, before: _Entry) -> Iterator[_Entry]:
        keys = self._link.keys
        if wanted.session is not None:
            scope = TurnStore(self._link).scope(wanted.session)
            return self._descending(keys.members + scope, before, 0) if scope else iter(())
        if wanted.older_than is not None:
            before = min(before, _Entry(now - milliseconds(wanted.older_than) + 1, ""))
        least = 0 if wanted.newer_than is None else now - milliseconds(wanted.newer_than)
        names = {"ended" if status.ended else status.value for status in wanted.statuses or TurnStatus}
        return heapq.merge(
            *(self._descending(keys.turns + name, before, least) for name in names), reverse=True
        )

    def _descending(self, key: str, before: _Entry, least: int) -> Iterator[_Entry]:
        """By score and not by rank, since turns come and go between batches."""
        most, seen = before.score, 0
        while True:
            found = self._link.command(
                "ZRANGE", key, most, least, "BYSCORE", "REV", "LIMIT", seen, _BATCH, "WITHSCORES"
            )
            batch = [
                _Entry(float(score), id.decode()) for id, score in zip(found[::2], found[1::2], strict=True)
            ]
            yield from (entry for entry in batch if entry < before)
            if len(batch) < _BATCH:
                return
            last = batch[-1].score
            most, seen = last, (seen if last == most else 0) + sum(entry.score == last for entry in batch)

    def _summaries(self, ids: list[str], now: int) -> list[TurnSummary | None]:
        """`None` for a turn that is gone."""
        batches = [{"turns": ids[first : first + _BATCH]} for first in range(0, len(ids), _BATCH)]
        states = [state for found in self._link.run_each(_READ_STATES, batches) for state in found]
        return [state and _summary(id, state, now) for id, state in zip(ids, states, strict=True)]

    def _now(self) -> int:
        """From a script, so that a store of another format is refused, and not listed as empty."""
        return int(self._link.run(_NOW))


def _summary(id: str, stored: bytes, now: int) -> TurnSummary:
    state = loads(stored)
    report = report_from({"turn": id, "state": state, "progress": {}})
    return TurnSummary(
        id=id,
        status=report.status,
        model=report.model,
        tenant=report.tenant,
        session=report.session,
        request_id=report.request_id,
        stop_reason=report.stop_reason,
        error_code=report.error.code if report.error else None,
        steps=state["step"],
        calls=state["calls"],
        created_at=report.created_at,
        ended_at=report.ended_at,
        age_seconds=max(now - state.get("ended", state["created"]), 0) / 1000,
    )


def _cursor(entry: _Entry) -> str:
    return f"{entry.score:.0f}-{entry.id}"


def _position(cursor: str | None) -> _Entry:
    if cursor is None:
        return _Entry(float("inf"), "")
    if not (parts := re.fullmatch(r"([0-9]{1,18})-(\w+)", cursor)):
        raise AdmissionError("invalid_value", "after", "must be the cursor that the previous page gave")
    return _Entry(float(parts[1]), parts[2])
