"""Threads that are made when needed, and that end when they have been idle for a while."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence

log = logging.getLogger("turnwheel.worker")

_IDLE_SECONDS = 60


class Threads:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Callable[[], None]] = deque()
        #: Each idle thread sleeps on a lock. The latest to finish is woken first, as it is the warmest.
        self._sleepers: list[threading.Lock] = []
        self._one_is_on_its_way = False

    def start(self, functions: Sequence[Callable[[], None]]) -> None:
        """Run each on a thread of its own, or after another that has already returned. None may raise."""
        with self._lock:
            self._waiting += functions
            self._call_thread()

    def _call_thread(self) -> None:
        """One at a time: each calls the next if work is left. Quick work then costs few thread switches."""
        if not self._waiting or self._one_is_on_its_way:
            return
        if self._sleepers:
            self._sleepers.pop().release()
        else:
            try:
                # A daemon, so that a stuck tool cannot keep the process from exiting.
                threading.Thread(target=self._work, name="turnwheel-task", daemon=True).start()
            except RuntimeError as error:
                log.error("Tasks must wait for a running one to end: %s", error)
                return
        self._one_is_on_its_way = True

    def _work(self) -> None:
        alarm, just_woken = threading.Lock(), True
        alarm.acquire()
        while True:
            function = self._take(alarm, just_woken)
            just_woken = function is None
            if function:
                function()
            elif not self._sleep(alarm):
                return

    def _take(self, alarm: threading.Lock, just_woken: bool) -> Callable[[], None] | None:
        with self._lock:
            if just_woken:
                self._one_is_on_its_way = False
            if not self._waiting:
                self._sleepers.append(alarm)
                return None
            function = self._waiting.popleft()
            self._call_thread()
            return function

    def _sleep(self, alarm: threading.Lock) -> bool:
        """False if nothing came."""
        while not alarm.acquire(timeout=_IDLE_SECONDS):
            with self._lock:
                if alarm in self._sleepers:
                    self._sleepers.remove(alarm)
                    return False
        return True
