"""Asking a tool's `approval` function whether a call must wait."""

import asyncio
import copy
import inspect
import logging
from contextvars import copy_context

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.core.engine.loop import SharedLoop
from turnwheel_worker.tools import ToolContext, ToolSpec

log = logging.getLogger("turnwheel.tools")


def must_wait(spec: ToolSpec, input: JsonObject, ctx: ToolContext, loop: SharedLoop) -> bool:
    assert spec.screen
    try:
        # A copy, since what is approved and what runs must be the same.
        verdict = copy_context().run(spec.screen, copy.deepcopy(input), ctx)
        return bool(loop.run(verdict, ctx.signal) if inspect.isawaitable(verdict) else verdict)
    except (Exception, asyncio.CancelledError):
        if not ctx.signal.is_set():
            log.exception("The approval function of %s raised, so the call waits.", spec.name)
        return True
