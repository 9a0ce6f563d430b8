"""Calling a tool, and turning whatever it does into what becomes of its receipt."""

import asyncio
import hashlib
import logging
import threading
from typing import Any

from turnwheel.settings import milliseconds
from turnwheel.store.records import media_record
from turnwheel.transcript import prose
from turnwheel.transcript.results import SizedResult, fit
from turnwheel_worker.core.engine.claims import Stopped
from turnwheel_worker.core.engine.hooks import AroundCall, Entry, call_tool
from turnwheel_worker.core.engine.loop import SharedLoop
from turnwheel_worker.plumbing.credentials import redacted
from turnwheel_worker.plumbing.logs import withhold_credentials
from turnwheel_worker.store.grants import CallEnding, CallGrant
from turnwheel_worker.tools import (
    Deferred,
    OutcomeUnknownError,
    Tool,
    ToolContext,
    ToolError,
    Tools,
    WithMedia,
)

log = logging.getLogger("turnwheel.tools")
log.addFilter(withhold_credentials)


class Caller:
    """Runs tools in this process: a worker or, if `isolated`, a child of one."""

    def __init__(
        self, tools: Tools, around_call: AroundCall | None, loop: SharedLoop, *, isolated: bool = False
    ) -> None:
        self._tools = tools
        self._around_call = around_call
        self._loop = loop
        self._isolated = isolated

    def call(self, tool: Tool, grant: CallGrant, ctx: ToolContext, entry: Entry) -> CallEnding | Stopped:
        try:
            returned = call_tool(tool, grant.input, ctx, entry, self._around_call, self._loop)
            return _success(returned, grant.nested)
        except OutcomeUnknownError as error:
            entry.enter()  # If it was the hook that said so, it knows of an effect.
            return Stopped(prose.CONNECTION_LOST % redacted(error.message).rstrip("."))
        except BaseException as error:
            is_cancelled = isinstance(error, asyncio.CancelledError)
            if is_cancelled or (ctx.signal.is_set() and not isinstance(error, Exception)):
                # Where the signal did it, the claim has its cause already, and this one goes unused.
                return Stopped(prose.STRAY_CANCEL, final=not entry.entered)
            on_main_thread = threading.current_thread() is threading.main_thread()
            if isinstance(error, SystemExit) and on_main_thread and not self._isolated:
                raise  # A prefork child is being terminated.
            return self._failure(tool, error)

    def _failure(self, tool: Tool, error: BaseException) -> CallEnding:
        if not isinstance(error, ToolError):
            log.error("The tool %s raised.", tool.spec.name, exc_info=error)
        elif not self._tools.is_function(tool.spec.name) and error.__cause__ is None:
            # It is a command's output or a server's answer, which the model must read as it is.
            return failure(_message_of(error))
        return failure(redacted(_message_of(error)))


def failure(message: str) -> CallEnding:
    return CallEnding("failed", SizedResult(fit(message).shown))


def _success(returned: Any, nested: bool) -> CallEnding:
    if isinstance(returned, Deferred):
        return CallEnding.waiting("answer", milliseconds(returned.timeout) if returned.timeout else None)
    attached = returned if isinstance(returned, WithMedia) else None
    try:
        result = fit(attached.value if attached else returned)
    except ValueError:
        return failure(prose.RESULT_TOO_DEEP % "tool")
    if nested and result.too_large_for_cell:
        return failure(prose.RESULT_TOO_LARGE_FOR_CELL)
    ending = CallEnding("completed", result if nested else SizedResult(result.shown))
    for file, facts in zip(attached.media, attached.facts, strict=True) if attached else ():
        digest = hashlib.sha256(file.data).hexdigest()
        ending.media[digest] = media_record(file.media_type, file.data)
        ending.attachments.append(
            {
                "digest": digest,
                "media_type": file.media_type,
                "size": len(file.data),
                "tokens": facts.tokens,
                "pages": facts.pages,
                "shown": bool(attached and attached.show_to_model),
            }
        )
    return ending


def _message_of(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(dict.fromkeys(map(_message_of, error.exceptions)))
    # These say nothing without their type: a KeyError's text is just the key.
    if isinstance(error, KeyError) or not isinstance(error, Exception):
        return repr(error)
    return str(error) or type(error).__name__
