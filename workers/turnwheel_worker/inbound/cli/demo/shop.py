"""The tools that the demo's workers serve."""

import os
from contextlib import suppress
from pathlib import Path

from turnwheel_worker import Exposure, Runtime, ToolContext, Tools, tool
from turnwheel_worker.inbound.cli.demo.ledger import VARIABLE, Ledger
from turnwheel_worker.plumbing.local.process import until

_BANK_SECONDS = 20
_LOOKUP_SECONDS = 5

ledger = Ledger(Path(os.environ[VARIABLE]))


def _look_up(order_id: str) -> None:
    """Lasts until a second lookup has begun, so that the ledger shows whether two can run at once."""
    ledger.record("lookup began", order_id)
    with suppress(TimeoutError):
        until(lambda: len(ledger.entries("lookup began")) > 1, _LOOKUP_SECONDS)
    ledger.record("lookup ended", order_id)


@tool(parallel=True, idempotent=True)
def lookup_order(order_id: str) -> dict[str, str]:
    """Look up an order by ID."""
    _look_up(order_id)
    return {"item": "teapot", "paid": "$49.00"}


@tool(parallel=True, idempotent=True)
def track_parcel(order_id: str) -> dict[str, str]:
    """Ask the carrier what became of an order's parcel."""
    _look_up(order_id)
    return {"status": "lost in transit"}


@tool
def refund(order_id: str, ctx: ToolContext) -> str:
    """Refund an order in full."""
    is_first = not ledger.entries("refund")
    ledger.record("refund", order_id)
    if is_first:
        # The money has moved and the bank is slow to confirm it: the worst moment to die.
        ctx.signal.wait(_BANK_SECONDS)
    return "Refunded $49.00."


@tool(idempotent=True)
def list_refunds(order_id: str) -> list[str]:
    """List the refunds that the bank has made for an order."""
    return ["$49.00" for entry in ledger.entries("refund") if entry.order_id == order_id]


runtime = Runtime(
    tools=Tools([lookup_order, track_parcel, refund, list_refunds], exposure=Exposure.DIRECT_ONLY)
)
