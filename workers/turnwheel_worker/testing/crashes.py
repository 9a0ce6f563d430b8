"""Crashes that a test has asked for. Each is a file, which one worker of any process takes by deleting it."""

import copy
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.core.engine.hooks import Manager
from turnwheel_worker.runtime import Runtime
from turnwheel_worker.tools import ToolContext


class Crashes:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        directory.mkdir(exist_ok=True)

    def add(self, tool: str) -> None:
        (self.directory / f"{os.urandom(4).hex()}-{quote(tool, safe='')}").touch()

    def pending(self) -> list[str]:
        """The tool of each crash that has yet to happen."""
        return [_tool_of(path) for path in self.directory.iterdir()]

    def armed(self, runtime: Runtime, die: Callable[[ToolContext], None]) -> Runtime:
        """A copy of `runtime` that calls `die` when a doomed call has succeeded, before it is committed."""

        def die_if_doomed(name: str, ctx: ToolContext) -> None:
            if self._take(name):
                die(ctx)

        def around_call(name: str, input: JsonObject, ctx: ToolContext) -> Manager:
            theirs = runtime.around_call(name, input, ctx) if runtime.around_call else nullcontext()
            # Outside their hook, so that a transaction which it holds has committed.
            afterwards = partial(die_if_doomed, name, ctx)
            if isinstance(theirs, AbstractContextManager):
                return _followed_by(theirs, afterwards)
            if isinstance(theirs, AbstractAsyncContextManager):
                return _async_followed_by(theirs, afterwards)
            return theirs  # The engine explains the mistake.

        armed = copy.copy(runtime)
        armed.around_call = around_call
        return armed

    def _take(self, tool: str) -> bool:
        for path in self.directory.iterdir():
            if _tool_of(path) == tool:
                with suppress(FileNotFoundError):
                    path.unlink()
                    return True
        return False


def _tool_of(path: Path) -> str:
    return unquote(path.name.partition("-")[2])


@contextmanager
def _followed_by(manager: AbstractContextManager[Any], afterwards: Callable[[], None]) -> Iterator[None]:
    with manager:
        yield
    afterwards()


@asynccontextmanager
async def _async_followed_by(
    manager: AbstractAsyncContextManager[Any], afterwards: Callable[[], None]
) -> AsyncIterator[None]:
    async with manager:
        yield
    afterwards()
