"""What the workers run. The web service never imports this."""

import sqlite3
from contextlib import closing

from turnwheel_worker import Agent, Runtime, ToolContext, ToolError, tool

ORDERS = {
    "42": {"customer": "customer-7", "item": "kettle", "total": "39.00"},
    "43": {"customer": "customer-8", "item": "toaster", "total": "25.00"},
}


@tool(parallel=True)
def lookup_order(order_id: str, ctx: ToolContext) -> dict[str, str]:
    """Look up one of this customer's orders."""
    order = ORDERS.get(order_id)
    # The customer comes from the service, in metadata, so no prompt can change it.
    if order is None or order["customer"] != ctx.metadata["customer"]:
        raise ToolError(f"This customer has no order {order_id}.")
    return order


@tool(approval=True)
def refund(order_id: str, reason: str, ctx: ToolContext) -> str:
    """Refund one of this customer's orders in full. A manager approves it first."""
    total = lookup_order(order_id, ctx)["total"]
    with closing(sqlite3.connect("refunds.sqlite3", isolation_level=None)) as ledger:
        ledger.execute("CREATE TABLE IF NOT EXISTS refunds (order_id TEXT PRIMARY KEY, total, reason)")
        added = ledger.execute("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?)", (order_id, total, reason))
    if not added.rowcount:
        raise ToolError(f"Order {order_id} is already refunded.")
    return f"Refunded {total}."


desk = Agent(
    "desk",
    model="anthropic/claude-sonnet-5",
    instructions="You answer for a kitchenware shop. Look an order up first, and refund only faulty goods.",
    tools=[lookup_order, refund],
    limits={"max_estimated_cost_usd": "0.50"},
)
runtime = Runtime(agents=[desk])
