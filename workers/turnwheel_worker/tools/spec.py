"""What the engine knows of a tool, apart from its code."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from enum import StrEnum
from functools import cached_property
from typing import Any

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.schemas.arguments import Arguments

DEFAULT_QUEUE = "tools"


class Exposure(StrEnum):
    """Where the model may call a tool."""

    DIRECT_AND_CODE_MODE = "direct_and_code_mode"
    DIRECT_ONLY = "direct_only"
    CODE_MODE_ONLY = "code_mode_only"
    #: Callable in a cell, and described only when `tool_search` finds it.
    DEFERRED_AND_CODE_MODE = "deferred_and_code_mode"
    HIDDEN = "hidden"

    @property
    def direct(self) -> bool:
        return self in (Exposure.DIRECT_AND_CODE_MODE, Exposure.DIRECT_ONLY)

    @property
    def in_cells(self) -> bool:
        return self not in (Exposure.DIRECT_ONLY, Exposure.HIDDEN)


@dataclass(frozen=True)
class ToolSpec:
    """Plain data, so that a turn can keep the tools it began with through a deploy."""

    name: str
    description: str
    parameters: JsonObject
    #: The result's schema, where it is known. It types the tool's signature in Code Mode.
    returns: JsonObject | None = None
    parallel: bool = False
    idempotent: bool = False
    timeout: float = 300
    queue: str | None = None
    max_concurrency: int | None = None
    exposure: Exposure = Exposure.DIRECT_AND_CODE_MODE
    approval: bool = False
    isolated: bool = False
    #: Whether a number that a float would round is passed as a string, as a `Decimal` parameter needs.
    takes_decimals: bool = False
    #: Whether it must run where the scope's earlier calls left their files.
    uses_volume: bool = False
    #: Whether a call is a child turn of the agent of this name.
    is_agent: bool = False
    #: Whether a function says which calls wait for approval, and that function, which is not stored.
    screened: bool = False
    screen: Callable[[JsonObject, Any], Any] | None = field(default=None, compare=False, repr=False)
    #: Says what is wrong with an input, where the tool checks more than its schema. It is not stored.
    check: Callable[[JsonObject], str | None] | None = field(default=None, compare=False, repr=False)

    @property
    def stored(self) -> JsonObject:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.compare}

    @cached_property
    def arguments(self) -> Arguments:
        """Reads and checks its inputs."""
        return Arguments(self.parameters)

    @cached_property
    def version(self) -> str:
        """Changes with what a call may rely on, so that in a rollout it finds the code it was made for."""
        approval = "screened" if self.screened else self.approval
        return hashlib.sha256(dumps([self.parameters, approval, self.idempotent])).hexdigest()[:8]

    @property
    def route(self) -> str:
        """The tool's queue. One with `max_concurrency` has it to itself, so its backlog holds no slot."""
        queue = self.queue or DEFAULT_QUEUE
        return queue if self.max_concurrency is None else f"{queue}/{self.name}"
