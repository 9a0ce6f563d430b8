"""Running blocking operations for asyncio."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import partial
from typing import Any, TypeVar

from turnwheel.client.core import CONNECTIONS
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
        self._waiting: deque[tuple[Future[Any], Context, Callable[[], Any]]] = deque()

    async def __call__(self, operation: Callable[..., T], *arguments: Any) -> T:
        future: Future[T] = Future()
        with self._lock:
            self._waiting.append((future, copy_context(), partial(operation, *arguments)))
            if self._free_seats:
                self._threads.submit(self._fill_seat)
                self._free_seats -= 1
        try:
            return await asyncio.wrap_future(future)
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
                future, context, operation = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                context.run(_settle, future, operation, stand_up)
            del future, operation


def _settle(future: Future[T], operation: Callable[[], T], stand_up: Callable[[], None]) -> None:
    before_errands.set((*before_errands.get(), stand_up))
    try:
        future.set_result(operation())
    except BaseException as error:
        future.set_exception(error)
        # The error's traceback holds this frame.
        del future, operation
