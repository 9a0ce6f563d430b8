"""Popping task messages and running them. A lane takes only what it can start."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from turnwheel.errors import TurnwheelError
from turnwheel.store.keys import NEW_TURNS_QUEUE, STEPS_QUEUE
from turnwheel_worker.core.celery_app.threads import Threads
from turnwheel_worker.core.engine.engine import Engine
from turnwheel_worker.store.intake import WAIT_SECONDS, Intake

log = logging.getLogger("turnwheel.worker")

Host: TypeAlias = Callable[[Sequence[Callable[[], None]]], None]

# Small enough that a burst spreads over the fleet.
_LARGEST_POP = 16
_PAUSE = 0.1
_HAMPERED_PAUSE = 0.25


class Job(NamedTuple):
    run: Callable[[], None]
    #: Where it runs, if not on one of the lane's threads.
    host: Host | None = None


class Lane:
    """Some queues with slots of their own, so that a crowd in one lane cannot starve another."""

    def __init__(
        self,
        engine: Engine,
        name: str,
        queues: Sequence[str],
        slots: int,
        prepare: Callable[[list[bytes]], Sequence[Job]],
        *,
        in_order: bool = False,
        stuck: Callable[[], int] = int,
        spares: int = 0,
    ) -> None:
        """`prepare` turns popped messages into jobs, each of which then has a slot until it returns.

        With `in_order`, earlier queues go first. Up to `spares` threads replace `stuck` ones.
        """
        self.name = name
        self.slots = slots
        self.queues = queues
        self.busy = 0
        #: Slots that a pop or a commit in progress may fill.
        self.reserved = 0
        #: When the lane last went round its loop, for health checks.
        self.ran_at = time.monotonic()
        self._link = engine.partition.link("intake", timeout=WAIT_SECONDS + 2)
        self._intake = Intake(self._link)
        self._engine = engine
        self._order = deque(queues)
        self._runs_tools = not {STEPS_QUEUE, NEW_TURNS_QUEUE}.issuperset(queues)
        self._prepare = prepare
        self._in_order = in_order
        self._stuck = stuck
        self._spares = spares
        self._freed = threading.Condition(threading.Lock())
        self._threads = Threads()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=f"turnwheel-intake-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True

    @property
    def popping(self) -> bool:
        return self._thread.is_alive()

    @property
    def used_up(self) -> bool:
        """Whether stuck threads have taken every slot and every replacement."""
        return self._stuck() >= self.slots + self._spares

    @property
    def is_hampered(self) -> bool:
        """Whether some of what it takes could not start. It then leaves first pick to other workers."""
        return self._runs_tools and self._engine.loop_watch.is_blocked

    def reserve(self, most: int = _LARGEST_POP) -> int:
        """Set some free slots aside, until `fill`."""
        with self._freed:
            count = 0 if self._stopping else min(self._room(), most, _LARGEST_POP)
            self.reserved += count
            return count

    def fill(self, reserved: int, jobs: Sequence[Job]) -> None:
        with self._freed:
            self.busy += len(jobs)
            self.reserved -= reserved
            self._freed.notify()
        by_host: dict[Host, list[Callable[[], None]]] = {}
        for job in jobs:
            by_host.setdefault(job.host or self._threads.start, []).append(partial(self._occupy, job))
        for host, functions in by_host.items():
            host(functions)

    def _room(self) -> int:
        room = self.slots - self.busy - self.reserved
        return room if room > 0 else max(room + min(self._stuck(), self._spares), 0)

    def _run(self) -> None:
        while not self._stopping:
            self.ran_at = time.monotonic()
            with self._freed:
                if not self._room():
                    self._freed.wait(_PAUSE)
            if not self._engine.takes_work:
                time.sleep(_PAUSE)
            elif reserved := self.reserve():
                jobs: Sequence[Job] = ()
                try:
                    jobs = self._pop(reserved)
                except TurnwheelError:
                    time.sleep(_PAUSE)  # The keeper reports outages.
                finally:
                    self.fill(reserved, jobs)
                if self.is_hampered:
                    time.sleep(_HAMPERED_PAUSE)
        self._link.close()

    def _pop(self, most: int) -> Sequence[Job]:
        # A detour's work has been to one worker already, and fewer can do it.
        detours = [each for each in self._engine.keeper.detours if each.partition("@")[0] in self.queues]
        queue, messages = self._intake.pop([*detours, *self._order], most)
        if not self._in_order:
            self._order.rotate()
        if messages and self._stopping:
            self._intake.put_back(queue, messages)
            return ()
        return self._prepare(messages) if messages else ()

    def _occupy(self, job: Job) -> None:
        try:
            job.run()
        except BaseException:
            log.exception("A task message could not be handled.")
        with self._freed:
            self.busy -= 1
            self._freed.notify()
