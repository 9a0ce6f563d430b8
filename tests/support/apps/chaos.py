"""The tools of the chaos run. Each logs its effect under its receipt, and under the model's key for it."""

import asyncio
import os
import sys
import time

from tests.support.apps.chaos_names import KEYS, OPERATOR, instructions_for
from tests.support.effects import Effects
from turnwheel_worker import Agent, Runtime, ToolContext, Tools, tool

effects = Effects.of_this_worker()


def _enter(ctx):
    effects.note("entered", ctx.receipt_id)


def _act(key, ctx):
    effects.note(ctx.receipt_id, key)
    return f"done {key} for ~{ctx.tenant or OPERATOR}~"


@tool
def charge(key: str, ctx: ToolContext) -> str:
    _enter(ctx)
    # A pause on each side, so that faults land both before the effect and between it and the commit.
    time.sleep(0.03)
    result = _act(key, ctx)
    time.sleep(0.03)
    return result


@tool(parallel=True)
async def notify(key: str, ctx: ToolContext) -> str:
    _enter(ctx)
    await asyncio.sleep(0.03)
    result = _act(key, ctx)
    await asyncio.sleep(0.03)
    return result


@tool(parallel=True, idempotent=True)
def lookup(key: str, ctx: ToolContext) -> str:
    result = _act(key, ctx)
    time.sleep(0.1)
    return result


@tool(parallel=True, idempotent=True)
def read(key: str, ctx: ToolContext) -> str:
    """A few of these fill a small window."""
    return _act(key, ctx) + " word" * 850


@tool(parallel=True, timeout=60)
def export(key: str, ctx: ToolContext) -> str:
    """Slower than a takeover."""
    result = _act(key, ctx)
    time.sleep(3)
    return result


@tool(parallel=True, approval=True)
def wire(key: str, ctx: ToolContext) -> str:
    return _act(key, ctx)


@tool(parallel=True, isolated=True)
def render(key: str, ctx: ToolContext) -> str:
    return _act(key, ctx)


@tool(parallel=True, isolated=True)
def convert(key: str, ctx: ToolContext) -> str:
    """Crashes after its effect."""
    _act(key, ctx)
    os._exit(1)


# These harm only the worker that a fault has chosen, and open a gate to say that they have reached it.


def _has_reached(worker):
    if os.getpid() == worker:
        effects.open(f"reached {worker}")
    return os.getpid() == worker


@tool
def hog(worker: int, seconds: float) -> None:
    if _has_reached(worker):
        usual, end = sys.getswitchinterval(), time.monotonic() + seconds
        sys.setswitchinterval(1000)
        time.sleep(0.1)  # Threads that are waiting already would keep to the old interval.
        while time.monotonic() < end:
            pass
        sys.setswitchinterval(usual)


@tool
async def block(worker: int, seconds: float) -> None:
    if _has_reached(worker):
        time.sleep(seconds)


@tool(idempotent=True)
def poison(worker: int) -> None:
    """Once it has killed that worker, it kills whatever process runs it."""
    if _has_reached(worker) or effects.is_open(f"reached {worker}"):
        os._exit(1)


def _instructions(ctx):
    return instructions_for(ctx.tenant or OPERATOR, ctx.metadata["plan"])


work = [charge, notify, lookup, read, export, wire, render, convert]
scout = Agent("scout", model="google/gemini-3.8-flash", instructions=_instructions, tools=work)
helper = Agent("helper", model="anthropic/claude-sonnet-5", instructions=_instructions, tools=[*work, scout])
lead = Agent("lead", model="openai/gpt-5.5", instructions=_instructions, tools=[*work, helper])
runtime = Runtime(
    Tools([*work, hog, block, poison]), agents=[lead], credentials=lambda provider, tenant: KEYS.get(tenant)
)
