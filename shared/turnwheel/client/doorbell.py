"""Waking many of an event loop's tasks from another thread, with one system call."""

import asyncio
import weakref
from collections import deque
from collections.abc import Callable


class Doorbell:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = weakref.ref(loop)
        self._callbacks: deque[Callable[[], object]] = deque()
        self._is_ringing = False

    @classmethod
    def of_running_loop(cls) -> "Doorbell":
        loop = asyncio.get_running_loop()
        return _bells.get(loop) or _bells.setdefault(loop, cls(loop))

    def ring(self, callback: Callable[[], object]) -> None:
        """Have the loop call it soon."""
        self._callbacks.append(callback)
        if not self._is_ringing and (loop := self._loop()):
            self._is_ringing = True
            try:
                loop.call_soon_threadsafe(self._answer)
            except RuntimeError:  # The loop has closed under an abandoned task.
                self._is_ringing = False
                self._callbacks.clear()

    def _answer(self) -> None:
        self._is_ringing = False
        while self._callbacks:
            self._callbacks.popleft()()


_bells: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Doorbell] = weakref.WeakKeyDictionary()
