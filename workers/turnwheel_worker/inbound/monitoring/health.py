"""Whether a worker is taking work. Nothing here talks to Redis, so an outage restarts no worker."""

import time
from enum import StrEnum
from typing import NamedTuple

from celery import signals

from turnwheel_worker.core.celery_app.native import NativeWorker
from turnwheel_worker.core.engine.liveness.blockage import Blockage

#: Several times what a loop needs to give up on a Redis that does not answer.
STALL_SECONDS = 60.0


class Phase(StrEnum):
    STARTING = "starting"
    READY = "ready"
    #: A tool is blocking the event loop, so async tools cannot run. It may pass.
    BLOCKED = "blocked"
    DRAINING = "draining"
    #: It has stopped consuming, and only a restart will help.
    STALLED = "stalled"


class Condition(NamedTuple):
    phase: Phase
    problems: tuple[str, ...] = ()


class Health:
    def __init__(self) -> None:
        self.worker: NativeWorker | None = None
        self._started = False

    def watch(self, worker: NativeWorker) -> None:
        self.worker = worker
        signals.worker_ready.connect(self._on_ready)

    def check(self) -> Condition:
        worker = self.worker
        if worker is None:
            return Condition(Phase.STARTING)
        problems = _problems(worker) if self._started else ()
        # Read last, since a drain that has just begun stops the lanes on purpose.
        if worker.draining:
            return Condition(Phase.DRAINING)
        if problems:
            return Condition(Phase.STALLED, problems)
        if blockage := _blockage(worker):
            return Condition(Phase.BLOCKED, (blockage.description,))
        return Condition(Phase.READY if self._started else Phase.STARTING)

    def _on_ready(self, **_: object) -> None:
        self._started = True


def _blockage(worker: NativeWorker) -> Blockage | None:
    engine = worker.app.running_engine
    return engine.loop_watch.blockage if engine else None


def _problems(worker: NativeWorker) -> tuple[str, ...]:
    stalled_before = time.monotonic() - STALL_SECONDS - worker.app.settings.freeze_seconds
    problems = []
    if (blockage := _blockage(worker)) and blockage.seconds > worker.app.settings.freeze_seconds:
        problems.append(blockage.description)
    for lane in worker.lanes:
        if not lane.pops_everywhere or lane.ran_at < stalled_before:
            problems.append(f"The {lane.name} lane has stopped taking tasks.")
        elif lane.used_up:
            problems.append(f"Every slot of the {lane.name} lane is held by a tool that ignores its signal.")
    engine = worker.app.running_engine
    partitions = engine.partitions if engine else ()
    if any(each.takes_work and each.keeper.ran_at < stalled_before for each in partitions):
        problems.append("The heartbeat has stopped.")
    return tuple(problems)
