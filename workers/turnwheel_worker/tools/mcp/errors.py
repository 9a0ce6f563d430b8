"""How a call can fail, beyond a lost connection."""

from typing import Any

from turnwheel_worker.tools.base import ToolError


class RpcError(ToolError):
    """The server answered with a JSON-RPC error."""

    def __init__(self, message: str, rpc_code: int, data: Any) -> None:
        super().__init__(message)
        self.rpc_code = rpc_code
        self.data = data


class NotRunError(ToolError):
    """The session was gone and the server certainly ran nothing, so the call may go to a new one."""
