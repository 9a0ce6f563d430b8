"""The tools that most tests run.

A held tool notes `start`, waits for the gate named by its key, and notes `end`.
"""

import asyncio
import sys
import time
from typing import Any

from tests.support.apps.routes import chat
from tests.support.effects import Effects
from turnwheel_worker import Exposure, Runtime, ToolContext, Tools, tool

effects = Effects.of_this_worker()


def _hold(key, signal=None):
    effects.note("start", key)
    while not effects.is_open(key):
        if signal and signal.is_set():
            effects.note("signalled", key)
            return "stopped early"
        time.sleep(0.005)
    effects.note("end", key)
    return f"done {key}"


@tool(parallel=True)
def echo(value: Any) -> Any:
    """Give the value back."""
    return value


@tool
def refund(key: str) -> str:
    """A sequential side effect."""
    effects.note("refund", key)
    return f"refunded {key}"


@tool(parallel=True)
def hold(key: str, ctx: ToolContext) -> str:
    return _hold(key, ctx.signal)


@tool
def hold_alone(key: str, ctx: ToolContext) -> str:
    return _hold(key, ctx.signal)


@tool(parallel=True, idempotent=True)
def hold_idempotent(key: str, ctx: ToolContext) -> str:
    return _hold(key, ctx.signal)


@tool(parallel=True, max_concurrency=1)
def hold_limited(key: str, ctx: ToolContext) -> str:
    return _hold(key, ctx.signal)


@tool(parallel=True)
def hold_deaf(key: str) -> str:
    """Ignores its signal."""
    return _hold(key)


@tool(parallel=True, timeout=0.2)
def overrun(key: str) -> str:
    """Times out, and ignores its signal."""
    return _hold(key)


async def _hold_async(key):
    effects.note("start", key)
    try:
        while not effects.is_open(key):
            await asyncio.sleep(0.005)
    except asyncio.CancelledError:
        effects.note("cancelled", key)
        raise
    effects.note("end", key)
    return f"done {key}"


@tool(parallel=True)
async def hold_async(key: str) -> str:
    return await _hold_async(key)


@tool(parallel=True, timeout=0.2)
async def overrun_async(key: str) -> str:
    return await _hold_async(key)


@tool(parallel=True, timeout=0.2)
async def overrun_in_thread(key: str) -> str:
    return await asyncio.to_thread(_hold, key)


@tool(parallel=True)
def fail(message: str) -> str:
    raise ValueError(message)


@tool(parallel=True)
async def fail_in_group(message: str) -> None:
    async with asyncio.TaskGroup() as group:
        group.create_task(asyncio.to_thread(fail, message))


@tool(parallel=True)
def misbehave(how: str) -> Any:
    if how == "exit":
        sys.exit(3)
    return {"object": object(), "nan": float("nan"), "surrogate": "a\ud800b"}[how]


@tool(parallel=True)
async def exit_async() -> None:
    sys.exit(3)


@tool(parallel=True)
def big(size: int) -> str:
    return "x" * size


@tool(parallel=True)
def whoami(ctx: ToolContext) -> dict[str, Any]:
    return {
        "receipt_id": ctx.receipt_id,
        "turn_id": ctx.turn_id,
        "session": ctx.session,
        "metadata": ctx.metadata,
    }


@tool(parallel=True, approval=True)
def wire(key: str) -> str:
    """Needs approval."""
    effects.note("wire", key)
    return f"wired {key}"


@tool(exposure=Exposure.HIDDEN)
def hidden() -> None:
    effects.note("hidden")


@tool(exposure=Exposure.DIRECT_ONLY)
def direct_only() -> str:
    effects.note("direct_only")
    return "direct"


@tool(exposure=Exposure.CODE_MODE_ONLY)
def cell_only() -> str:
    effects.note("cell_only")
    return "in a cell"


TOOLS = [
    *(echo, refund, fail, misbehave, exit_async, big, whoami, wire, hidden, direct_only, cell_only),
    *(hold, hold_alone, hold_idempotent, hold_limited, hold_deaf, hold_async, overrun, overrun_async),
    *(overrun_in_thread, fail_in_group),
]
runtime = Runtime(tools=Tools(TOOLS), providers=[chat()])
app = runtime.celery
