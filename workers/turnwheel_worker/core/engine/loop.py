"""The one asyncio loop that a worker's async tools and MCP servers share."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from turnwheel_worker.plumbing.interrupt import Interrupt

T = TypeVar("T")

_MOST_THREADS = 256
_MOST_IDLE_GUESTS = 64
#: What an operator's function may raise without harm to its worker.
FAILURES = (Exception, SystemExit, asyncio.CancelledError)


class _Guest(greenlet):
    """Blocking code that the loop's thread runs, and sets aside whenever it waits for the loop."""


class SharedLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        # asyncio's own has a handful of threads, which a few tools' `to_thread` would use up.
        self._loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS, "turnwheel-to-thread"))
        self._aside = ThreadPoolExecutor(_MOST_THREADS, "turnwheel-aside")
        self._idle_guests: list[greenlet] = []
        self._closing = False
        self.thread = threading.Thread(target=self._serve, name="turnwheel-loop", daemon=True)
        self.thread.start()

    def soon(self, callback: Callable[[], object]) -> None:
        self._loop.call_soon_threadsafe(callback)

    def host(self, functions: Sequence[Callable[[], None]]) -> None:
        """Run functions on the loop's own thread. They may block only in `run` and `aside`, and not raise.

        For an async tool's task, this saves handing the GIL to a thread that would do nothing but wait.
        """

        def enter() -> None:
            for function in functions:
                guest = self._idle_guests.pop() if self._idle_guests else _Guest(self._stay)
                guest.switch(function)

        self._loop.call_soon_threadsafe(enter)

    def run(self, work: Awaitable[T], signal: Interrupt | None = None) -> T:
        """Block until `work` is over. `signal` cancels it; it sees the caller's context variables."""
        loop, caller = self._loop, getcurrent()
        tasks: list[asyncio.Future[T]] = []

        def start(resume: Callable[[], object]) -> None:
            tasks.append(asyncio.ensure_future(work))
            tasks[0].add_done_callback(lambda _: resume())

        wait: Callable[[], object]
        if isinstance(caller, _Guest) and caller.parent:
            start(caller.switch)
            wait = caller.parent.switch
        else:
            over = threading.Lock()
            over.acquire()
            loop.call_soon_threadsafe(start, over.release)
            wait = over.acquire
        cancel = partial(loop.call_soon_threadsafe, lambda: tasks[0].cancel())
        with signal.calling(cancel) if signal else nullcontext():
            wait()
        return tasks[0].result()

    def call(self, function: Callable[..., Any], *arguments: Any, signal: Interrupt) -> Any:
        """An operator's function, sync or async. The context variables that it sets stay its own."""
        result = copy_context().run(function, *arguments)
        return self.run(result, signal) if inspect.isawaitable(result) else result

    def aside(self, blocking: Callable[[], T]) -> T:
        """Call something that blocks, without holding up the loop if this is its thread."""
        if isinstance(getcurrent(), _Guest):
            return self.run(self._loop.run_in_executor(self._aside, blocking))
        return blocking()

    def close(self) -> None:
        self._aside.shutdown(wait=False)
        self._loop.call_soon_threadsafe(self._stop)

    def _stay(self, function: Callable[[], None]) -> None:
        """A guest's life. It is used again, since each new one has the kernel map and unmap a stack."""
        guest = getcurrent()
        assert guest.parent
        while True:
            function()
            del function
            if len(self._idle_guests) >= _MOST_IDLE_GUESTS:
                return
            self._idle_guests.append(guest)
            function = guest.parent.switch()

    def _stop(self) -> None:
        self._closing = True
        self._loop.stop()

    def _serve(self) -> None:
        asyncio.set_event_loop(self._loop)
        while not self._closing:
            # asyncio lets these out of a task, and one tool's sys.exit() must not stop the others.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()
        self._loop.close()
