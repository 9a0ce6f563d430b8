from turnwheel_worker import Exposure, Runtime, Tools, tool


@tool(exposure=Exposure.DIRECT_ONLY)
def lookup_order(order_id: str) -> dict[str, str]:
    """Look up an order by its ID."""
    return {"order_id": order_id, "status": "shipped to Lisbon"}


runtime = Runtime(tools=Tools([lookup_order]))
