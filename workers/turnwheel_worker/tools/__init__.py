"""Declaring and collecting tools."""

from turnwheel_worker.tools.agents import Agent
from turnwheel_worker.tools.base import (
    OutcomeUnknownError,
    Tool,
    ToolContext,
    ToolError,
    ToolSource,
    WithMedia,
)
from turnwheel_worker.tools.collection import Tools
from turnwheel_worker.tools.deferred import Deferred
from turnwheel_worker.tools.functions.decorator import tool
from turnwheel_worker.tools.functions.dynamic import FunctionTool, HostTools
from turnwheel_worker.tools.spec import Exposure, ToolSpec

__all__ = [
    "Agent",
    "Deferred",
    "Exposure",
    "FunctionTool",
    "HostTools",
    "OutcomeUnknownError",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolSource",
    "ToolSpec",
    "Tools",
    "WithMedia",
    "tool",
]
