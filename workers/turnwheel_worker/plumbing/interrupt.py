"""The signal that tells running work to stop."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Interrupt(threading.Event):
    """An event that can also wake work blocked on something else, such as a socket or a future."""

    def __init__(self) -> None:
        super().__init__()
        self._wakers: list[Callable[[], object]] = []
        self._wakers_lock = threading.Lock()

    def set(self) -> None:
        with self._wakers_lock:
            super().set()
            while self._wakers:
                self._wakers.pop()()

    @contextmanager
    def calling(self, wake: Callable[[], object]) -> Iterator[None]:
        """Call `wake` once if the event is or becomes set inside the block, and never after it."""
        with self._wakers_lock:
            if self.is_set():
                wake()
            else:
                self._wakers.append(wake)
        try:
            yield
        finally:
            with self._wakers_lock:
                if wake in self._wakers:
                    self._wakers.remove(wake)
