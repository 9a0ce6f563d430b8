"""Running blocking operations for asyncio."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

from turnwheel.client.core import CONNECTIONS
from turnwheel.client.doorbell import Doorbell
from turnwheel.plumbing.forks import reset_after_fork
from turnwheel.store.errands import before_errands

T = TypeVar("T")

_MOST_THREADS = 128


class Offload:
    """Runs round trips and media checks off the event loop. Waiting for a turn takes no thread.

    There is a seat for each connection. An operation that waits for a worker gives its seat up to the next.
    """

    def __init__(self) -> None:
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._threads = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="turnwheel-client")
        self._lock = threading.Lock()
        self._free_seats = CONNECTIONS
        self._waiting: deque[tuple[asyncio.Future[Any], Doorbell, Context, Callable[[], Any]]] = deque()

    async def __call__(self, operation: Callable[..., T], *arguments: Any) -> T:
        future: asyncio.Future[T] = asyncio.Future()
        bell = Doorbell.of_running_loop()
        with self._lock:
            self._waiting.append((future, bell, copy_context(), partial(operation, *arguments)))
            if self._free_seats:
                self._threads.submit(self._fill_seat)
                self._free_seats -= 1
        try:
            return await future
        finally:
            # An error's traceback holds this frame. In a cycle, a refused request's body would outlive it.
            del future

    def _fill_seat(self) -> None:
        is_seated = True

        def stand_up() -> None:
            nonlocal is_seated
            if is_seated:
                self._threads.submit(self._fill_seat)
                is_seated = False

        while is_seated:
            with self._lock:
                if not self._waiting:
                    self._free_seats += 1
                    return
                future, bell, context, operation = self._waiting.popleft()
            if not future.cancelled():
                bell.ring(partial(_settle, future, context.run(_run, operation, stand_up)))
            del future, operation


def _run(operation: Callable[[], T], stand_up: Callable[[], None]) -> Callable[[asyncio.Future[T]], None]:
    before_errands.set((*before_errands.get(), stand_up))
    try:
        return methodcaller("set_result", operation())
    except BaseException as error:
        return methodcaller("set_exception", error)
    finally:
        # An error's traceback holds this frame.
        del operation


def _settle(future: asyncio.Future[T], outcome: Callable[[asyncio.Future[T]], None]) -> None:
    if not future.cancelled():
        outcome(future)
