"""The operator's two hooks, each a sync or an async context manager: `lifespan` and `around_call`."""

import asyncio
import contextlib
import logging
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack, contextmanager
from contextvars import Context, copy_context
from typing import Any, Protocol, TypeAlias

from turnwheel.errors import ConfigurationError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.transcript import prose
from turnwheel_worker.core.engine.loop import SharedLoop
from turnwheel_worker.core.engine.lost_replies import is_lost_reply
from turnwheel_worker.plumbing.credentials import redacted
from turnwheel_worker.plumbing.interrupt import Interrupt
from turnwheel_worker.tools import OutcomeUnknownError, Tool, ToolContext, ToolError

log = logging.getLogger("turnwheel.tools")

Manager: TypeAlias = AbstractContextManager[Any] | AbstractAsyncContextManager[Any]
Lifespan: TypeAlias = Manager | Callable[[], Manager]
AroundCall: TypeAlias = Callable[[str, JsonObject, ToolContext], Manager]

_MANAGERS = (AbstractContextManager, AbstractAsyncContextManager)
_PLUMBING = (os.path.dirname(__file__), contextlib.__file__)


class Entry(Protocol):
    """Stands before a tool's function, so that it is always known whether a call may have had an effect."""

    entered: bool
    #: Whether the call cannot go on while the shared loop is blocked.
    needs_loop: bool

    def end_hold(self) -> None:
        """Do ahead of `enter` the part of it that may block."""

    def enter(self) -> bool:
        """False if the call has been stopped, and its function must not run."""


@contextmanager
def entered(lifespan: Lifespan | None, loop: SharedLoop) -> Iterator[Any]:
    if lifespan is None:
        yield None
        return
    with ExitStack() as stack:
        try:
            manager = lifespan if isinstance(lifespan, _MANAGERS) else lifespan()
            deps, _ = stack.enter_context(_on_this_thread(manager, loop, "lifespan"))
        except ConfigurationError:
            raise
        except Exception as error:
            raise ConfigurationError(f"The lifespan failed to start: {_explain(error)}") from error
        yield deps


def call_tool(
    tool: Tool, input: JsonObject, ctx: ToolContext, entry: Entry, around: AroundCall | None, loop: SharedLoop
) -> Any:
    """Run a tool on this thread or, if it is async, on the shared loop."""

    def enter() -> Any:
        if not entry.enter():  # The hook, or the loop, may have taken its time.
            raise asyncio.CancelledError
        return tool.invoke(input, ctx)

    async def enter_on_loop() -> Any:
        return await enter()

    def invoke() -> Any:
        entry.end_hold()
        try:
            result = enter_on_loop() if tool.is_async else enter()
            return loop.run(result, ctx.signal) if asyncio.iscoroutine(result) else result
        except Exception as error:
            # With a `ToolError`, the tool's author has said how the call ended.
            if isinstance(error, ToolError) or tool.spec.idempotent or not is_lost_reply(error):
                raise
            log.exception("The tool %s got no reply.", tool.spec.name, extra={"receipt_id": ctx.receipt_id})
            raise OutcomeUnknownError(f"{type(error).__name__}: {error}".removesuffix(": ")) from error

    def guarded(around: AroundCall) -> Any:
        manager = around(tool.spec.name, input, ctx)
        entry.needs_loop |= not isinstance(manager, AbstractContextManager)
        return _inside(_on_this_thread(manager, loop, "around_call", ctx.signal), invoke, ctx)

    # In a copy, or a variable that one call sets would be seen by the next on this thread.
    return copy_context().run(guarded, around) if around else copy_context().run(invoke)


def _inside(
    hook: AbstractContextManager[tuple[Any, Context]], invoke: Callable[[], Any], ctx: ToolContext
) -> Any:
    """A hook may reword an error, but must not make a call that may have run look as if it had not."""
    ran, unknown = False, None
    try:
        with hook as (_, context):
            try:
                result = context.run(invoke)
            except OutcomeUnknownError as error:
                unknown = error
                raise
            ran = True
            return result
    except Exception as error:
        if ran:
            log.exception("around_call raised after a call.", extra={"receipt_id": ctx.receipt_id})
            raise ToolError(prose.FAILED_AFTER_RUNNING % (str(error) or type(error).__name__)) from error
        if unknown is None:
            raise
    raise unknown or ToolError(prose.FAILED)  # The hook swallowed the tool's error.


def _explain(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    # The first frame that is not plumbing is the operator's own line.
    theirs = (frame for frame in frames if not frame.filename.startswith(_PLUMBING))
    place = next((f" ({frame.filename}, line {frame.lineno})" for frame in theirs), "")
    return f"{type(error).__name__}: {redacted(str(error))}{place}"


@contextmanager
def _on_this_thread(
    manager: Manager, loop: SharedLoop, hook: str, signal: Interrupt | None = None
) -> Iterator[tuple[Any, Context]]:
    """Enter a manager, and give its value with the context variables that it set."""
    if isinstance(manager, AbstractContextManager):
        with manager as value:
            yield value, copy_context()
    elif isinstance(manager, AbstractAsyncContextManager):
        held = _Held(manager)
        try:
            entry = loop.run(held.enter(), signal)
        except asyncio.CancelledError:
            loop.run(held.abandon())
            raise
        try:
            yield entry
        except BaseException as error:
            if not loop.run(held.leave(error)):
                raise
        else:
            loop.run(held.leave(None))
    else:
        raise ConfigurationError(f"{hook} must give a context manager. Decorate it with @contextmanager.")


class _Held:
    """Keeps an async manager open in one task, since task groups must be left where they were entered."""

    def __init__(self, manager: AbstractAsyncContextManager[Any]) -> None:
        self._manager = manager
        self._holder: asyncio.Task[bool] | None = None

    async def enter(self) -> tuple[Any, Context]:
        loop = asyncio.get_running_loop()
        entry: asyncio.Future[tuple[Any, Context]] = loop.create_future()
        self._release: asyncio.Future[BaseException | None] = loop.create_future()
        self._holder = loop.create_task(self._hold(entry))
        either: list[asyncio.Future[Any]] = [entry, self._holder]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not entry.done():
            self._holder.result()
        return entry.result()

    async def abandon(self) -> None:
        """Stop a manager whose entry was cancelled."""
        if self._holder:
            self._holder.cancel()
            await asyncio.gather(self._holder, return_exceptions=True)

    async def leave(self, error: BaseException | None) -> bool:
        """Says whether the manager swallowed `error`."""
        assert self._holder
        if not self._release.done():  # A timeout of the manager's own may have ended the wait.
            self._release.set_result(error)
        return await self._holder

    async def _hold(self, entry: "asyncio.Future[tuple[Any, Context]]") -> bool:
        async with self._manager as value:
            entry.set_result((value, copy_context()))
            if (error := await self._release) is not None:
                raise error
            return False
        return True
