"""Asking a tool's `approval` function whether a call must wait."""

import copy
import logging

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.core.engine.loop import FAILURES, SharedLoop
from turnwheel_worker.tools import ToolContext, ToolSpec

log = logging.getLogger("turnwheel.tools")


def must_wait(spec: ToolSpec, input: JsonObject, ctx: ToolContext, loop: SharedLoop) -> bool:
    assert spec.screen
    try:
        # A copy, since what is approved and what runs must be the same.
        return bool(loop.call(spec.screen, copy.deepcopy(input), ctx, signal=ctx.signal))
    except FAILURES:
        if not ctx.signal.is_set():
            log.exception("The approval function of %s raised, so the call waits.", spec.name)
        return True
