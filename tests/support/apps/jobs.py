"""Tools with approval functions, progress and deferred results."""

import os
from datetime import date

from tests.support.apps.shop import _hold, effects, wire
from turnwheel_worker import Agent, Deferred, OutcomeUnknownError, Runtime, ToolContext, Tools, tool


def is_large(input, ctx):
    effects.note("screened", ctx.receipt_id)
    if gate := ctx.metadata.get("gate"):
        _hold(gate, ctx.signal)
    return 100 / input.pop("amount") < 1


async def is_large_async(input, ctx):
    return is_large(input, ctx)


@tool(approval=is_large)
def pay(amount: int, currency: str = "EUR") -> str:
    effects.note("pay", str(amount))
    if currency == "lost":
        raise OutcomeUnknownError("The line went dead.")
    return f"paid {amount}"


@tool(approval=is_large_async)
async def pay_async(amount: int) -> str:
    return pay(amount)


def _export(ctx, gate, timeout):
    for row in range(1, 2001):
        ctx.progress({"rows": row, "on": date(2026, 1, 2), "rate": float("nan")})
    if gate:
        _hold(gate, ctx.signal)
    effects.note("export", str(os.getpid()))
    return Deferred(timeout=timeout)


@tool
def export(ctx: ToolContext, gate: str = "", timeout: float | None = None) -> Deferred:
    return _export(ctx, gate, timeout)


@tool
async def export_async(ctx: ToolContext) -> Deferred | str:
    return _export(ctx, "", None)


@tool(isolated=True, approval=lambda input, ctx: False)
def export_isolated(ctx: ToolContext) -> Deferred:
    return _export(ctx, "", None)


@tool(approval=True)
def export_approved(ctx: ToolContext) -> Deferred:
    return Deferred()


clerk = Agent("clerk", model="anthropic/claude-sonnet-5", description="Pays.", tools=[pay, wire])
runtime = Runtime(
    tools=Tools([pay, pay_async, export, export_async, export_isolated, export_approved, clerk])
)
