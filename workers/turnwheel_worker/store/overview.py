"""The fleet as operators see it: its workers, its queues and how much it has in hand."""

from dataclasses import dataclass
from datetime import datetime

from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.store.link import Link
from turnwheel.store.records import moment
from turnwheel_worker.store.scripts import worker_script

_OVERVIEW = worker_script("overview", reads_info=True)
_DRAIN_TALLY = worker_script("drain_tally")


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
class Blocked:
    """Tasks that are in no queue, because they could not run yet."""

    #: A `Blocker`.
    reason: str
    #: Of the model, or "tools" for calls.
    provider: str
    count: int


@dataclass(frozen=True)
class Policy:
    """The values in force, whichever worker set them."""

    turn_retention_seconds: float
    session_retention_seconds: float
    max_backlog: int
    rate_limits: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Snapshot:
    workers: list[WorkerState]
    queues: list[QueueState]
    #: How many are queued, running and waiting.
    turns: dict[str, int]
    blocked: list[Blocked]
    #: `None` until the store has been used.
    policy: Policy | None
    webhook_backlog: int
    #: `None` where Redis hides INFO.
    memory_bytes: int | None
    #: The share of `maxmemory` in use, or `None` if there is no such limit.
    memory_ratio: float | None
    #: The share of `maxmemory` that admission keeps for unfinished turns, beside that.
    reserved_ratio: float | None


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
            blocked=[_blocked(*each) for each in sorted(found["blocked"].items())],
            policy=_policy(found["meta"], found["rates"]) if "max_backlog" in found["meta"] else None,
            webhook_backlog=found["webhooks"],
            memory_bytes=used or None,
            memory_ratio=used / most if most else None,
            reserved_ratio=found["reserved_memory"] / most if most else None,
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


def _blocked(field: str, count: str) -> Blocked:
    reason, provider = field.split()
    return Blocked(reason, provider, int(count))


def _policy(meta: JsonObject, rates: JsonObject) -> Policy:
    return Policy(
        turn_retention_seconds=float(meta["turn_retention"]) / 1000,
        session_retention_seconds=float(meta["session_retention"]) / 1000,
        max_backlog=int(float(meta["max_backlog"])),
        rate_limits={model: loads(limits) for model, limits in sorted(rates.items())},
    )


def _queue(name: str, counted: JsonObject, workers: list[WorkerState]) -> QueueState:
    served_by = sum(name in worker.queues for worker in workers)
    return QueueState(name, counted["depth"], counted["age"] / 1000, served_by)
