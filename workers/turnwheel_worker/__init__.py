"""What operators run: tools, and the runtime that serves them."""

from typing import TYPE_CHECKING

from turnwheel_worker.plumbing import lazy
from turnwheel_worker.plumbing.installation import check_installation

check_installation()

if TYPE_CHECKING:
    from turnwheel_worker.mcp import McpServer
    from turnwheel_worker.outbound.providers.provider import Provider
    from turnwheel_worker.runtime import Runtime
    from turnwheel_worker.tools import (
        Agent,
        Deferred,
        Exposure,
        FunctionTool,
        HostTools,
        OutcomeUnknownError,
        ToolContext,
        ToolError,
        Tools,
        tool,
    )
else:
    __getattr__ = lazy.exports(
        __name__,
        {
            "mcp": ["McpServer"],
            "outbound.providers.provider": ["Provider"],
            "runtime": ["Runtime"],
            "tools": [
                "Agent",
                "Deferred",
                "Exposure",
                "FunctionTool",
                "HostTools",
                "OutcomeUnknownError",
                "ToolContext",
                "ToolError",
                "Tools",
                "tool",
            ],
        },
    )

__all__ = [
    "Agent",
    "Deferred",
    "Exposure",
    "FunctionTool",
    "HostTools",
    "McpServer",
    "OutcomeUnknownError",
    "Provider",
    "Runtime",
    "ToolContext",
    "ToolError",
    "Tools",
    "tool",
]
