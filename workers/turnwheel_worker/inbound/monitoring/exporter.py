"""One scrape: the worker's counters, with gauges of the worker and the fleet that are read on the spot."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from prometheus_client import ProcessCollector
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from turnwheel.errors import TurnwheelError
from turnwheel.report import Blocker
from turnwheel_worker.core.celery_app.lanes import Lane
from turnwheel_worker.core.engine.engine import Engine
from turnwheel_worker.inbound.monitoring.health import Health, Phase
from turnwheel_worker.store.overview import Overview, Snapshot

_TIMEOUT = 1.0
#: How long the keeper must have been trying Redis in vain for a scrape not to try at all.
_KNOWN_AWAY = 2.0


class Exporter(Collector):
    def __init__(self, health: Health) -> None:
        self._health = health
        self._process = ProcessCollector(namespace="turnwheel", registry=None)
        self._overview = cache(_overview)

    def collect(self) -> Iterator[Metric]:
        phase = self._health.check().phase
        states = {each.value: each is phase for each in Phase}
        yield _gauges("worker_state", "1 for the state that this worker is in.", "state", states)
        yield from self._process.collect()
        worker = self._health.worker
        if worker and (engine := worker.app.running_engine):
            yield from _slots(worker.lanes, engine)
            snapshot = self._read_fleet(engine)
            yield _gauge("redis_up", "Whether this worker can reach Redis.", snapshot is not None)
            if engine.database:
                yield _gauge("archive_up", "Whether this worker can use the archive.", engine.database.is_up)
            if snapshot:
                yield from _fleet(snapshot)
            engine.metrics.expect((spec.name for spec in engine.tools.specs), engine.providers)
            yield from _without_creation_times(engine.metrics.registry.collect())

    def _read_fleet(self, engine: Engine) -> Snapshot | None:
        if any(each.keeper.ran_at - each.keeper.heard_at > _KNOWN_AWAY for each in engine.partitions):
            return None
        overview = self._overview(engine)
        try:
            # The tally goes second, so that it is not taken from a Redis that is too slow to deliver it.
            snapshot, tally = overview.snapshot(), overview.drain_tally()
        except TurnwheelError:
            return None
        for name, count in tally.items():
            engine.metrics.add_tally(name, count)
        return snapshot


def _overview(engine: Engine) -> Overview:
    return Overview(*(each.partition.link("metrics", size=2, timeout=_TIMEOUT) for each in engine.partitions))


def _slots(lanes: list[Lane], engine: Engine) -> Iterator[Metric]:
    yield _gauges("slots", "Tasks that may run at once.", "lane", {lane.name: lane.slots for lane in lanes})
    yield _gauges("busy_slots", "Tasks that are running.", "lane", {lane.name: lane.busy for lane in lanes})
    yield _gauge("stuck_threads", "Threads of tools that ignore their signal.", len(engine.claims.stuck()))


def _fleet(fleet: Snapshot) -> Iterator[Metric]:
    for name, field, help in (
        ("queue_depth", "depth", "Fleet: tasks that wait for a worker."),
        ("queue_oldest_message_age_seconds", "oldest_age_seconds", "Fleet: the longest wait in the queue."),
        ("queue_workers", "workers", "Fleet: live workers that serve the queue."),
    ):
        yield _gauges(name, help, "queue", {queue.name: getattr(queue, field) for queue in fleet.queues})
    yield _gauges("turns_in_flight", "Fleet: turns that have not ended.", "status", fleet.turns)
    yield _blocked(fleet)
    yield _gauge("workers", "Fleet: live worker processes.", len(fleet.workers))
    yield _gauge("webhook_backlog", "Fleet: webhooks that are yet to be delivered.", fleet.webhook_backlog)
    if archive := fleet.archive:
        yield _gauge("archive_backlog", "Fleet: ended turns and idle histories in Redis.", archive.backlog)
        yield _gauge("archive_erasures", "Fleet: deletions yet to reach the archive.", archive.erasures)
        yield _gauge(
            "archive_overdue_seconds", "Fleet: how late the oldest of those is.", archive.overdue_seconds
        )
    if fleet.memory_bytes is not None:
        yield _gauge("redis_memory_bytes", "Fleet: memory that Redis uses.", fleet.memory_bytes)
    if fleet.memory_ratio is not None:
        yield _gauge("redis_memory_ratio", "Fleet: the share of maxmemory in use.", fleet.memory_ratio)


def _blocked(fleet: Snapshot) -> Metric:
    help = "Fleet: tasks that wait for a provider, a rate, a quota or a suitable worker, in no queue."
    reasons = (Blocker.PROVIDER, Blocker.RATE, Blocker.WORKER, Blocker.QUOTA, Blocker.ARCHIVE)
    counts = {why.value: sum(each.count for each in fleet.blocked if each.reason == why) for why in reasons}
    return _gauges("blocked", help, "reason", counts)


def _gauge(name: str, help: str, value: float) -> Metric:
    return GaugeMetricFamily(f"turnwheel_{name}", help, value)


def _gauges(name: str, help: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"turnwheel_{name}", help, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _without_creation_times(families: Iterable[Metric]) -> Iterator[Metric]:
    """They would double the counters' series, and the library's own switch is for the whole process."""
    for family in families:
        family.samples = [sample for sample in family.samples if not sample.name.endswith("_created")]
        yield family
