"""The fleet as operators see it: its workers, its queues and how much it has in hand."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from turnwheel.errors import TurnwheelError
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
class ArchiveState:
    id: str
    #: Where the last worker to start found it.
    location: str
    #: Ended turns and idle histories that are still in Redis.
    backlog: int
    #: Deletions that have yet to reach the database.
    erasures: int
    #: For how long the oldest of either has been due. Failing again and again does not reset it.
    overdue_seconds: float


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
    #: The share of `maxmemory` in use on the fullest primary, or else of half its machine's, if known.
    memory_ratio: float | None
    #: The share of `maxmemory` that admission keeps for unfinished turns, beside that.
    reserved_ratio: float | None
    #: `None` if the fleet has no archive.
    archive: ArchiveState | None


class Overview:
    """Each method is one round trip to each of the partitions, whatever the backlog."""

    def __init__(self, *links: Link) -> None:
        self._links = links

    def workers(self) -> list[WorkerState]:
        """Those that are alive."""
        return self.snapshot().workers

    def snapshot(self) -> Snapshot:
        found = _together([loads(link.run(_OVERVIEW)) for link in self._links])
        workers = [_worker(*each) for each in sorted(found["workers"].items())]
        used, most = (int(found.get(name, 0)) for name in ("used_memory", "most_memory"))
        return Snapshot(
            workers=workers,
            queues=[_queue(name, counted, workers) for name, counted in sorted(found["queues"].items())],
            turns={status: found["turns"][status] for status in ("queued", "running", "waiting")},
            blocked=[_blocked(*each) for each in sorted(found["blocked"].items())],
            policy=_policy(found["meta"], found["rates"]) if "max_backlog" in found["meta"] else None,
            webhook_backlog=found["webhooks"],
            memory_bytes=found.get("all_memory", used) or None,
            memory_ratio=used / most if most else None,
            reserved_ratio=found["reserved_memory"] / most if most else None,
            archive=_archive(found) if "archive" in found["meta"] else None,
        )

    def drain_tally(self) -> dict[str, int]:
        """Take the counts of what has happened outside any task since they were last taken."""
        tally: Counter[str] = Counter()
        for link in self._links:
            try:
                pairs = link.run(_DRAIN_TALLY)
            except TurnwheelError:
                if tally:  # What has been taken must be delivered. The rest keeps.
                    break
                raise
            tally.update(
                {name.decode(): int(count) for name, count in zip(pairs[::2], pairs[1::2], strict=True)}
            )
        return tally


def _together(partitions: list[JsonObject]) -> JsonObject:
    whole, *others = partitions
    if not others:
        return whole
    servers: dict[str | None, JsonObject] = {}
    for each in partitions:
        server = servers.setdefault(each["meta"].get("server"), {**each, "reserved_memory": 0})
        server["reserved_memory"] += each["reserved_memory"]
    for each in others:
        for id, worker in each["workers"].items():
            whole["workers"].setdefault(id, {**worker, "claims": 0})["claims"] += worker["claims"]
        for name, queue in each["queues"].items():
            known = whole["queues"].setdefault(name, {"depth": 0, "age": 0})
            known.update(depth=known["depth"] + queue["depth"], age=max(known["age"], queue["age"]))
        for group in ("turns", "blocked"):
            for name, count in each[group].items():
                whole[group][name] = int(whole[group].get(name, 0)) + int(count)
        for name in ("webhooks", "unarchived", "erasures"):
            whole[name] += each[name]
        for name in ("unarchived_age", "erasure_age"):
            whole[name] = max(whole[name], each[name])
    fullest = max(servers.values(), key=lambda each: each["used_memory"] / (each["most_memory"] or math.inf))
    memory = {name: fullest[name] for name in ("used_memory", "most_memory", "reserved_memory")}
    return whole | memory | {"all_memory": sum(each["used_memory"] for each in servers.values())}


def _worker(id: str, described: JsonObject) -> WorkerState:
    return WorkerState(
        name=id.rpartition("#")[0],
        host=described["host"],
        pid=described["pid"],
        queues=list(described["queues"]),
        running=described["claims"],
        started_at=moment(described["started_at"]),
    )


def _archive(found: JsonObject) -> ArchiveState:
    overdue = max(found["unarchived_age"] - float(found["meta"]["archive_after"]), found["erasure_age"])
    return ArchiveState(
        found["meta"]["archive"],
        found["meta"]["archive_location"],
        found["unarchived"],
        found["erasures"],
        overdue / 1000,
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
