"""Requests that stay open: event streams and waits."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from anyio import CancelScope
from starlette.types import Receive


class Holds:
    def __init__(self) -> None:
        self._open: set[CancelScope] = set()
        self._stopping = False

    @contextmanager
    def hold(self, receive: Receive) -> Iterator[None]:
        """The block is left early, without an error, when the caller hangs up or the gateway stops."""
        with CancelScope() as scope:
            watcher = asyncio.create_task(_cancel_on_disconnect(receive, scope))
            self._open.add(scope)
            if self._stopping:
                scope.cancel()
            try:
                yield
            finally:
                self._open.discard(scope)
                watcher.cancel()

    def release_all(self) -> None:
        self._stopping = True
        for scope in tuple(self._open):
            scope.cancel()


async def _cancel_on_disconnect(receive: Receive, scope: CancelScope) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    scope.cancel()
