"""The fleet as operators see it: its workers, its queues and how much it has in hand."""

from dataclasses import dataclass
from datetime import datetime

from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.store.link import Link
from turnwheel.store.records import moment
from turnwheel.store.scripts import Script

_OVERVIEW = Script("overview")
_DRAIN_TALLY = Script("drain_tally")


@dataclass(frozen=True)
class WorkerState:
    name: str
    host: str
    pid: int
    queues: list[str]
    #: How many steps and calls it is running.
    running: int
    started_at: datetime


@dataclass(frozen=True)
class QueueState:
    name: str
    #: Tasks that wait for a worker.
    depth: int
    oldest_age_seconds: float
    #: How many live workers serve it.
    workers: int


@dataclass(frozen=True)
class Snapshot:
    workers: list[WorkerState]
    queues: list[QueueState]
    #: How many are queued, running and waiting.
    turns: dict[str, int]
    webhook_backlog: int
    #: `None` where Redis hides INFO.
    memory_bytes: int | None
    #: The share of `maxmemory` in use, or `None` if there is no such limit.
    memory_ratio: float | None


class Overview:
    """Each method is one round trip, whatever the backlog."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def workers(self) -> list[WorkerState]:
        """Those that are alive."""
        return self.snapshot().workers

    def snapshot(self) -> Snapshot:
        found = loads(self._link.run(_OVERVIEW))
        workers = [_worker(*each) for each in sorted(found["workers"].items())]
        used, most = (int(found.get(name, 0)) for name in ("used_memory", "most_memory"))
        return Snapshot(
            workers=workers,
            queues=[_queue(name, counted, workers) for name, counted in sorted(found["queues"].items())],
            turns={status: found["turns"][status] for status in ("queued", "running", "waiting")},
            webhook_backlog=found["webhooks"],
            memory_bytes=used or None,
            memory_ratio=used / most if most else None,
        )

    def drain_tally(self) -> dict[str, int]:
        """Take the counts of what has happened outside any task since they were last taken."""
        pairs = self._link.run(_DRAIN_TALLY)
        return {name.decode(): int(count) for name, count in zip(pairs[::2], pairs[1::2], strict=True)}


def _worker(id: str, described: JsonObject) -> WorkerState:
    return WorkerState(
        name=id.rpartition("#")[0],
        host=described["host"],
        pid=described["pid"],
        queues=list(described["queues"]),
        running=described["claims"],
        started_at=moment(described["started_at"]),
    )


def _queue(name: str, counted: JsonObject, workers: list[WorkerState]) -> QueueState:
    served_by = sum(name in worker.queues for worker in workers)
    return QueueState(name, counted["depth"], counted["age"] / 1000, served_by)
