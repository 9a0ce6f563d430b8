"""Run real turns without a provider's key."""

from typing import TYPE_CHECKING

from turnwheel_worker.plumbing import lazy

__all__ = [
    "Call",
    "Failure",
    "Fleet",
    "Kit",
    "Reply",
    "Run",
    "Script",
    "ScriptedProvider",
    "ScriptedRequest",
    "ToolResult",
]

if TYPE_CHECKING:
    from turnwheel_worker.testing.fleet import Fleet
    from turnwheel_worker.testing.kit import Kit, Run
    from turnwheel_worker.testing.scripted import (
        Call,
        Failure,
        Reply,
        Script,
        ScriptedProvider,
        ScriptedRequest,
        ToolResult,
    )
else:
    __getattr__ = lazy.exports(
        __name__,
        {
            "fleet": ["Fleet"],
            "kit": ["Kit", "Run"],
            "scripted": [
                "Call",
                "Failure",
                "Reply",
                "Script",
                "ScriptedProvider",
                "ScriptedRequest",
                "ToolResult",
            ],
        },
    )
