"""The cells in one process's memory: a few that compute, and a few more that wait."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from turnwheel_worker.plumbing.interrupt import Interrupt
from turnwheel_worker.tools.codemode.limits import Limits

if TYPE_CHECKING:
    from turnwheel_worker.tools.codemode.execution import Execution


class Residents:
    def __init__(self, limits: Limits) -> None:
        self.pid = os.getpid()
        self._limits = limits
        self._changed = threading.Condition()
        self._running = 0
        #: Each with its size, oldest first.
        self._waiting: dict[str, tuple[Execution, int]] = {}
        self._waiting_bytes = 0

    @contextmanager
    def slot(self, interrupt: Interrupt) -> Iterator[bool]:
        """Wait for a turn to compute. Gives false if `interrupt` comes first."""
        with interrupt.calling(self._wake_all), self._changed:
            self._changed.wait_for(lambda: interrupt.is_set() or self._running < self._limits.running_cells)
            granted = not interrupt.is_set()
            self._running += granted
        try:
            yield granted
        finally:
            with self._changed:
                self._running -= granted
                self._changed.notify()

    def take(self, cell_id: str) -> Execution | None:
        """The caller becomes its only owner, so two threads never share a VM."""
        with self._changed:
            execution, size = self._waiting.pop(cell_id, (None, 0))
            self._waiting_bytes -= size
            return execution

    def keep(self, cell_id: str, execution: Execution) -> None:
        size = execution.vm.size
        with self._changed:
            evicted = [self.take(cell_id)]
            self._waiting[cell_id] = (execution, size)
            self._waiting_bytes += size
            while (
                len(self._waiting) > self._limits.cached_cells
                or self._waiting_bytes > self._limits.cached_bytes
            ):
                evicted.append(self.take(next(iter(self._waiting))))
        for other in filter(None, evicted):
            other.vm.close()

    def _wake_all(self) -> None:
        with self._changed:
            self._changed.notify_all()
