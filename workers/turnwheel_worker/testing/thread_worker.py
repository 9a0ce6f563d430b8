"""A worker inside the test's own process: the engine and its lanes, without Celery's remote control."""

import os
import threading
from functools import partial
from typing import NoReturn

from turnwheel.plumbing.jsontext import loads
from turnwheel.transcript import prose
from turnwheel_worker.core.celery_app.lanes import Job, Lane
from turnwheel_worker.core.engine.claims import Stopped
from turnwheel_worker.core.engine.engine import Engine, known_queues
from turnwheel_worker.core.engine.isolation.source import Source
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.plumbing.logs import current_receipt
from turnwheel_worker.runtime import Runtime
from turnwheel_worker.testing.crashes import Crashes
from turnwheel_worker.testing.redirecting import redirected
from turnwheel_worker.tools import ToolContext


class _Crash(BaseException):
    """Unwinds a call whose claim is gone, so that its result goes nowhere."""


class ThreadWorker:
    """Starts when it is made. It reads its settings and the providers' addresses from the environment."""

    def __init__(self, runtime: Runtime, crashes: Crashes) -> None:
        settings, queues = WorkerSettings.from_environ(), known_queues(runtime.tools)
        self._pid = os.getpid()
        # No module holds it, so isolated calls run in forks of the test, and see what the test has patched.
        source = Source(crashes.armed(redirected(runtime), self._die))
        self._engine = Engine(settings, source, node="in-process", queues=queues, embedded=True)
        self._lanes = [
            Lane(
                self._engine,
                queue,
                [queue],
                runtime.tools.queues.get(queue) or settings.tool_slots,
                self._prepare,
            )
            for queue in queues
        ]
        for lane in self._lanes:
            lane.start()

    def close(self) -> None:
        for lane in self._lanes:
            lane.stop()
        hurry = threading.Event()
        hurry.set()
        self._engine.drain(lambda: False, hurry)
        self._engine.close()

    def _prepare(self, messages: list[bytes]) -> list[Job]:
        return [Job(partial(self._handle, message)) for message in messages]

    def _handle(self, message: bytes) -> None:
        current_receipt.set(receipt_id := loads(message)["headers"]["id"])
        self._engine.run(receipt_id)

    def _die(self, ctx: ToolContext) -> NoReturn:
        if os.getpid() != self._pid:
            os._exit(1)  # An isolated call has a process of its own to lose.
        # The engine hands a stopped claim to the recovery that a dead worker's claims get.
        self._engine.claims.stop(ctx.receipt_id, Stopped(prose.WORKER_LOST))
        raise _Crash
