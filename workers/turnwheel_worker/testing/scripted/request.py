"""A request as a script sees it, the same for every provider."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from turnwheel.plumbing.jsontext import JsonObject, loads


@dataclass(frozen=True)
class ToolResult:
    """A call's result as the model reads it."""

    name: str
    #: The call's arguments, as a string if they are not a JSON object.
    input: JsonObject | str
    text: str
    is_error: bool
    #: For a cell: the note after `text` on the calls that it made, such as "refund completed (2)".
    cell_calls: str | None = None

    @property
    def json(self) -> Any:
        return loads(self.text)


@dataclass(frozen=True, eq=False)
class ScriptedRequest:
    provider: str
    model: str
    body: JsonObject = field(repr=False)
    #: Names are in lower case.
    headers: Mapping[str, str] = field(repr=False)
    #: The API key that it came with.
    key: str | None = field(repr=False)
    instructions: str | None
    #: The names of the functions offered.
    tools: list[str]
    #: Their input schemas as this provider was sent them, by name.
    schemas: JsonObject = field(repr=False)
    #: The text of each user message, its blocks joined by newlines. turnwheel's own notes are among them.
    prompts: list[str]
    #: How many times the model has responded since the latest input. A note does not begin the count again.
    step: int
    #: How many calls the model made before those responses, in steps that compaction has left out.
    calls_left_out: int
    #: The results since the latest input, in order.
    results: list[ToolResult]
    all_results: list[ToolResult] = field(repr=False)
    #: Set if the client hangs up before the reply is complete.
    closed: threading.Event = field(default_factory=threading.Event, repr=False)

    @property
    def prompt(self) -> str:
        return self.prompts[-1]
