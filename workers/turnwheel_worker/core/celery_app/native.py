"""What `turnwheel worker` runs: a Celery worker whose task queues are consumed by lanes.

Celery's own thread keeps remote control, events and heartbeats.
"""

import gc
import logging
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from celery.exceptions import SecurityWarning
from celery.platforms import EX_OK
from celery.utils.functional import noop
from celery.worker import state

from turnwheel.errors import ConfigurationError
from turnwheel.plumbing.forks import reset_after_fork
from turnwheel.store.keys import NEW_TURNS_QUEUE, STEPS_QUEUE
from turnwheel_worker.core.celery_app.app import App
from turnwheel_worker.core.celery_app.consumer import LaneConsumer, LanePool, LaneSlots
from turnwheel_worker.core.celery_app.lanes import Job, Lane
from turnwheel_worker.core.celery_app.stock import StockWorker
from turnwheel_worker.core.engine.engine import Engine, known_queues

log = logging.getLogger("turnwheel.worker")

MODEL_QUEUES = (STEPS_QUEUE, NEW_TURNS_QUEUE)
_EXIT_SECONDS = 3.0
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)


class NativeWorker(StockWorker):
    def __init__(self, **options: Any) -> None:
        settings = options["app"].settings
        self.lanes: list[Lane] = []
        self.draining = False
        self._hurry = threading.Event()
        self._drained = threading.Lock()
        super().__init__(
            pool_cls=LanePool,
            consumer_cls=LaneConsumer,
            concurrency=settings.model_slots + settings.tool_slots,
            without_mingle=True,
            without_gossip=True,
            redirect_stdouts=False,
            quiet=True,
            **options,
        )

    def setup_logging(self, colorize: bool | None = None) -> bool:
        """The command line has set logging up already."""
        return True

    def install_platform_tweaks(self, worker: Any) -> None:
        super().install_platform_tweaks(worker)
        for number in _STOP_SIGNALS:
            signal.signal(number, self._on_signal)
        reset_after_fork(self)

    def after_fork(self) -> None:
        """A tool's forked child must die when it is told to, not drain a copy of this worker."""
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    def on_consumer_ready(self, consumer: LaneConsumer) -> None:
        if self.draining:
            return
        self.lanes = self._lanes(self.app.engine, consumer.prepare)
        for partition in self.app.engine.partitions:
            partition.handovers.slots = LaneSlots(consumer, self.lanes, partition)
        # What exists now lives as long as the process, and need not be scanned again.
        gc.freeze()
        # With the default of 700, what hundreds of streams hold is scanned many times over.
        gc.set_threshold(max(gc.get_threshold()[0], 5000))
        for lane in self.lanes:
            lane.start()
        super().on_consumer_ready(consumer)
        engine = self.app.engine
        providers = ", ".join(engine.providers) or "none"
        log.info(
            "%s is ready, with %d tools. Providers: %s.", self.hostname, len(engine.tools.specs), providers
        )

    def start_intake(self, consumer: LaneConsumer) -> None:
        """The lanes take from backlogs themselves."""

    def serve_detours(self, detours: list[str]) -> None:
        """The lanes look for themselves."""

    def before_engine_stops(self) -> None:
        self._drain()

    def _lanes(self, engine: Engine, prepare: Callable[[list[bytes]], list[Job]]) -> list[Lane]:
        settings, limits = engine.settings, engine.tools.queues
        served = list(self.app.amqp.queues.consume_from)
        model_queues = [queue for queue in MODEL_QUEUES if queue in served]
        tool_queues = [queue for queue in served if queue not in MODEL_QUEUES and limits.get(queue) is None]

        def tool_lane(name: str, queues: list[str], slots: int, spares: int) -> Lane:
            def stuck() -> int:
                return sum(claim.tool.route in queues for claim in engine.claims.stuck() if claim.tool)

            return Lane(engine, name, queues, slots, prepare, stuck=stuck, spares=spares)

        lanes = [
            tool_lane(queue, [queue], min(limit, settings.tool_slots), spares=0)
            for queue in served
            if (limit := limits.get(queue))
        ]
        if model_queues:
            lanes.append(Lane(engine, "model", model_queues, settings.model_slots, prepare, in_order=True))
        if tool_queues:
            lanes.append(tool_lane("tools", tool_queues, settings.tool_slots, spares=settings.tool_slots))
        return lanes

    def _on_signal(self, number: int, frame: object) -> None:
        if self.draining or number == signal.SIGQUIT:
            self._hurry.set()
        if not self.draining:
            self._stop_taking_work()
            # Celery's loop goes on meanwhile, so revokes and `inspect` still work.
            threading.Thread(target=self._drain_and_stop, name="turnwheel-drain", daemon=True).start()

    def _stop_taking_work(self) -> None:
        self.draining = True
        for lane in self.lanes:
            lane.stop()

    def _drain_and_stop(self) -> None:
        log.info("Stopping: finishing running work. A second signal cuts that short.")
        self._drain()
        state.should_stop = EX_OK
        self.hub.call_soon(noop)

    def _drain(self) -> None:
        self._stop_taking_work()
        engine = self.app.running_engine
        with self._drained:
            if engine:
                engine.drain(partial(self._is_idle, engine), self._hurry)
            self._hurry.set()

    def _is_idle(self, engine: Engine) -> bool:
        """Whether no message is on its way to a claim, and every busy thread has been told to stop."""
        if any(lane.popping or lane.reserved for lane in self.lanes):
            return False
        return sum(lane.busy for lane in self.lanes) <= len(engine.claims.all()) and not engine.claims.live()


def serve(
    app: App,
    *,
    tool_slots: int | None = None,
    queues: str | None = None,
    name: str | None = None,
    on_created: Callable[[NativeWorker], None] = noop,
) -> int:
    """Run a worker in this process until it is stopped, and give its exit code."""
    if tool_slots:
        app.settings = replace(app.settings, tool_slots=tool_slots)
    # Celery warns against root for fear of pickle, which this app never accepts.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    _let_threads_finish()
    worker = NativeWorker(
        app=app,
        hostname=name or f"turnwheel-{os.getpid()}@{socket.gethostname()}",
        queues=_select_queues(known_queues(app.tools), queues),
    )
    on_created(worker)
    worker.serve()
    code = int(worker.exitcode or EX_OK)
    # Python waits for ever for threads that tools left behind, such as one stuck in `asyncio.to_thread`.
    backstop = threading.Timer(_EXIT_SECONDS, os._exit, [code])
    backstop.daemon = True
    backstop.start()
    return code


def _let_threads_finish() -> None:
    """Ask Linux not to interrupt a thread for one that it has woken, which could only wait for the GIL.

    Threads inherit this, and it does not lower their share of the processor.
    """
    if sys.platform == "linux":
        with suppress(OSError):  # A sandbox may forbid it.
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _select_queues(known: list[str], wanted: str | None) -> list[str]:
    """A name stands for its queue and for those of its tools that have `max_concurrency`."""
    groups: dict[str, list[str]] = {}
    for queue in known:
        groups.setdefault("model" if queue in MODEL_QUEUES else queue.partition("/")[0], []).append(queue)
    # The names that `turnwheel status` prints. A turn's first step and its later ones need the same worker.
    named = {queue: groups["model"] if queue in MODEL_QUEUES else [queue] for queue in known} | groups
    names = list(groups) if wanted is None else [name.strip() for name in wanted.split(",")]
    if unknown := [name for name in names if name not in named]:
        raise ConfigurationError(
            f"No tool uses the queue {unknown[0]!r}. The queues are: {', '.join(groups)}."
        )
    return list(dict.fromkeys(queue for name in names for queue in named[name]))
