"""The rules that every provider holds a conversation to."""

import re

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.transcript import prose
from turnwheel_worker.testing.scripted.notes import calls_told_of, is_a_note
from turnwheel_worker.testing.scripted.request import ToolResult

_CELL_RESULT = re.compile("(?s:(.*))" + re.escape(prose.CELL_CALLS).replace("%s", "(.*)"))


class RefusedError(Exception):
    """A real provider would answer this request with a 400."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise RefusedError(reason)


class Conversation:
    """Takes a request's contents in order, and raises `RefusedError` at the first that is out of place."""

    def __init__(self, *, tool_name: str, call_id: str) -> None:
        self.instructions: str | None = None
        #: The schema of each, by its name.
        self.tools: JsonObject = {}
        self.prompts: list[str] = []
        self.step = 0
        self.calls_left_out = 0
        self.results: list[ToolResult] = []
        self.all_results: list[ToolResult] = []
        self._tool_name = re.compile(tool_name)
        self._call_id = re.compile(call_id)
        self._call_ids: set[str] = set()
        self._unanswered: dict[str, tuple[str, JsonObject | str]] = {}

    def offer_tool(self, name: str, schema: JsonObject | None) -> None:
        require(self._tool_name.fullmatch(name), f"tool name {name!r} must match {self._tool_name.pattern}")
        require(name not in self.tools, f"tool names must be unique, and {name!r} is repeated")
        self.tools[name] = schema

    def add_prompt(self, texts: list[str]) -> None:
        self._require_results()
        self.prompts.append(text := "\n".join(texts))
        if is_a_note(text):
            self.calls_left_out += calls_told_of(text)
        else:
            self.step = self.calls_left_out = 0
            self.results = []

    def add_response(self) -> None:
        self._require_results()
        self.step += 1

    def add_call(self, call_id: str, name: str, input: JsonObject | str) -> None:
        require(self._call_id.fullmatch(call_id), f"call id {call_id!r} must match {self._call_id.pattern}")
        require(call_id not in self._call_ids, f"call ids must be unique, and {call_id!r} is repeated")
        self._call_ids.add(call_id)
        self._unanswered[call_id] = name, input

    def add_result(self, call_id: str, text: str, *, is_error: bool) -> None:
        require(call_id in self._unanswered, f"the result for {call_id!r} follows no unanswered call")
        text, calls = noted.groups() if (noted := _CELL_RESULT.fullmatch(text)) else (text, None)
        result = ToolResult(*self._unanswered.pop(call_id), text, is_error, calls)
        self.results.append(result)
        self.all_results.append(result)

    def end(self) -> None:
        self._require_results()
        require(self.prompts, "at least one user message is required")

    def _require_results(self) -> None:
        if self._unanswered:
            raise RefusedError(f"calls have no result right after them: {', '.join(self._unanswered)}")
