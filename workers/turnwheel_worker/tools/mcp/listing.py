"""Reading a server's list of tools, and learning when it changes."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio
from mcp import Client, MCPError
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types.methods import validate_server_result
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

MAX_TOOLS = 10_000
_AS_SENT = "turnwheel/tools"
_RESUBSCRIBE_SECONDS = 2


async def list_tools(client: Client) -> list[Any]:
    """Give every page's entries as the server sent them, unchecked."""
    listed: list[Any] = []
    cursors: set[str] = set()
    cursor = None
    while True:
        # An empty cursor is one like any other. But some servers mean "no more" by it, and then refuse it
        # or start again.
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor == "" and not isinstance(error, ConnectionClosedError):
                return listed
            raise
        entries = (page.meta or {}).get(_AS_SENT, [])
        if cursor == "" and (not entries or entries[0] in listed):
            return listed
        listed += entries
        if len(listed) > MAX_TOOLS:
            raise ValueError(f"it lists more than {MAX_TOOLS} tools")
        if (cursor := page.next_cursor) is None:
            return listed
        if cursor and cursor in cursors:
            raise ValueError("the pages of its tool list go round in a circle")
        cursors.add(cursor)


async def spare_good_tools(message: Any, call_next: Any) -> Any:
    """Client middleware. The SDK refuses a whole page for one bad tool, so show it only those it accepts."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    # The SDK needs the schemas, as some ask for an argument to be repeated in a header.
    accepted = []
    for entry in result["tools"]:
        with suppress(ValueError):
            validate_server_result(
                message.method, message.context.protocol_version, result | {"tools": [entry]}
            )
            accepted.append(entry)
    return result | {"tools": accepted, "_meta": {_AS_SENT: result["tools"]}}


async def subscribe(client: Client, changed: Callable[[], None]) -> None:
    """Follow changes where the protocol needs a subscription for it. Older servers send them unasked."""
    capability = client.server_capabilities.tools
    if client.protocol_version not in MODERN_PROTOCOL_VERSIONS or not (
        capability and capability.list_changed
    ):
        return
    while True:
        try:
            async with client.listen(tools_list_changed=True) as changes:
                changed()  # Nothing replays what happened while there was no subscription.
                async for _ in changes:
                    changed()
        except SubscriptionLost:
            pass  # Proxies cut idle streams. The next attempt tells whether the server is still there.
        except ConnectionClosedError:
            raise
        except MCPError:
            return  # A server that refuses subscriptions still serves calls.
        await anyio.sleep(_RESUBSCRIBE_SECONDS)
