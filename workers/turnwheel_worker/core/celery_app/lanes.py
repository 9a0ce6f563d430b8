"""Popping task messages and running them. A lane takes only what it can start."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple, TypeAlias

from turnwheel.errors import TurnwheelError
from turnwheel.store.keys import NEW_TURNS_QUEUE, STEPS_QUEUE
from turnwheel_worker.core.celery_app.threads import Threads
from turnwheel_worker.core.engine.engine import Engine
from turnwheel_worker.core.engine.partition_engine import PartitionEngine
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
    """Some queues with slots of their own, so that a crowd in one lane cannot starve another.

    It has a thread for each partition. They share the slots, and take turns when those are scarce.
    """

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
        self._engine = engine
        self._reserved_by = dict.fromkeys(engine.partitions, 0)
        #: The partitions that have work for the next free slot, in the order that they asked.
        self._line: deque[PartitionEngine] = deque()
        self._runs_tools = not {STEPS_QUEUE, NEW_TURNS_QUEUE}.issuperset(queues)
        self._prepare = prepare
        self._in_order = in_order
        self._stuck = stuck
        self._spares = spares
        self._lock = threading.Lock()
        self._freed = threading.Condition(self._lock)
        self._threads = Threads()
        self._stopping = False
        self._poppers = [
            threading.Thread(target=self._run, args=(each,), name=f"turnwheel-intake-{name}", daemon=True)
            for each in engine.partitions
        ]

    def start(self) -> None:
        for popper in self._poppers:
            popper.start()

    def stop(self) -> None:
        self._stopping = True

    @property
    def popping(self) -> bool:
        return any(popper.is_alive() for popper in self._poppers)

    @property
    def pops_everywhere(self) -> bool:
        return all(popper.is_alive() for popper in self._poppers)

    @property
    def used_up(self) -> bool:
        """Whether stuck threads have taken every slot and every replacement."""
        return self._stuck() >= self.slots + self._spares

    @property
    def is_hampered(self) -> bool:
        """Whether some of what it takes could not start. It then leaves first pick to other workers."""
        return self._runs_tools and self._engine.loop_watch.is_blocked

    def reserve(self, partition: PartitionEngine, most: int) -> int:
        """Set some free slots aside, until `fill`."""
        with self._lock:
            return self._reserve(partition, most)

    def fill(self, partition: PartitionEngine, reserved: int, jobs: Sequence[Job]) -> None:
        with self._lock:
            self.busy += len(jobs)
            self.reserved -= reserved
            self._reserved_by[partition] -= reserved
            self._wake_line()
        by_host: dict[Host, list[Callable[[], None]]] = {}
        for job in jobs:
            by_host.setdefault(job.host or self._threads.start, []).append(partial(self._occupy, job))
        for host, functions in by_host.items():
            host(functions)

    def _reserve(self, partition: PartitionEngine, most: int) -> int:
        count = 0 if self._stopping or partition.is_stalled else min(self._room(), most, _LARGEST_POP)
        self.reserved += count
        self._reserved_by[partition] += count
        return count

    def _room(self) -> int:
        room = self.slots - self.busy - self.reserved
        if room > 0:
            return room
        # A stalled partition's commits may wait for long, and must not keep empty slots from the others.
        lapsed = sum(count for each, count in self._reserved_by.items() if count and each.is_stalled)
        return max(room + lapsed + min(self._stuck(), self._spares), 0)

    def _wait_for_slots(self, partition: PartitionEngine) -> int:
        with self._lock:
            self._line.append(partition)
            while not self._stopping and not (self._line[0] is partition and self._room()):
                self.ran_at = time.monotonic()
                self._freed.wait(_PAUSE)
            self._line.remove(partition)
            self._wake_line()
            return self._reserve(partition, _LARGEST_POP)

    def _wake_line(self) -> None:
        if self._line:
            self._freed.notify_all()

    def _run(self, partition: PartitionEngine) -> None:
        with closing(partition.partition.link("intake", timeout=WAIT_SECONDS + 2)) as link:
            intake, order, has_more = Intake(link), deque(self.queues), False
            while not self._stopping:
                self.ran_at = time.monotonic()
                if not partition.takes_work or partition.is_stalled:
                    time.sleep(_PAUSE)
                    continue
                try:
                    has_more = self._take(partition, intake, order, has_more)
                except TurnwheelError:
                    has_more = False
                    time.sleep(_PAUSE)  # The keeper reports outages.
                if not self._in_order:
                    order.rotate()
                if self.is_hampered:
                    time.sleep(_HAMPERED_PAUSE)

    def _take(self, partition: PartitionEngine, intake: Intake, order: Sequence[str], has_more: bool) -> bool:
        """Pop once, and say whether the partition may have more.

        One of several partitions holds no slot while it waits for work, and puts back what it has none for.
        """
        reserves_first = partition.is_alone or has_more
        reserved = self._wait_for_slots(partition) if reserves_first else 0
        if reserves_first and not reserved:
            return has_more
        jobs: Sequence[Job] = ()
        try:
            # A detour's work has been to one worker already, and fewer can do it.
            detours = [each for each in partition.keeper.detours if each.partition("@")[0] in self.queues]
            most = reserved or min(self._room(), _LARGEST_POP) or 1
            queue, messages = intake.pop([*detours, *order], most, waits=partition.is_alone or not has_more)
            if messages and not reserves_first and not self._line:
                reserved = self.reserve(partition, len(messages))
            taken = 0 if self._stopping else reserved
            if messages[taken:]:
                intake.put_back(queue, messages[taken:])
            if messages[:taken]:
                jobs = self._prepare(messages[:taken])
            return len(messages) == most or len(messages) > taken
        finally:
            self.fill(partition, reserved, jobs)

    def _occupy(self, job: Job) -> None:
        try:
            job.run()
        except BaseException:
            log.exception("A task message could not be handled.")
        with self._lock:
            self.busy -= 1
            self._wake_line()
