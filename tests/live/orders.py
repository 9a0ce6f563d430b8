import os

from turnwheel_worker import Exposure, Provider, Runtime, Tools, tool


@tool(exposure=Exposure.DIRECT_ONLY)
def lookup_order(order_id: str) -> dict[str, str]:
    """Look up an order by its ID."""
    return {"order_id": order_id, "status": "shipped to Lisbon"}


URL = os.environ["LIVE_URL"]
runtime = Runtime(
    tools=Tools([lookup_order]),
    providers=[
        Provider("chat", api="chat", base_url=f"{URL}/v1"),
        Provider("responses", api="responses", base_url=f"{URL}/v1"),
        Provider("messages", api="messages", base_url=URL),
    ],
)
