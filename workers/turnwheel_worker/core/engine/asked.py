"""What a step's receipt keeps of its request: with the turn and its transcript, enough to make it again."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.request import ToolChoice, WebSearch
from turnwheel.transcript.entries import Omission
from turnwheel_worker.core.view import Draft, View
from turnwheel_worker.outbound.providers import Prompt
from turnwheel_worker.outbound.providers.adapter import Request
from turnwheel_worker.outbound.providers.tool_schemas import SchemaRules


@dataclass(frozen=True)
class Asked:
    model: str
    #: The transcript's length at the time.
    until: int
    #: Of the body, in bytes. It tells whether a later release or catalog still makes the same.
    size: int
    #: As `View.changes`. An omission has `true` for a summary that the transcript holds.
    changes: list[Any] = field(default_factory=list)
    # The parts of a prompt that differ between a turn's steps.
    tool_choice: JsonObject | None = None
    web_search: JsonObject | None = None
    searches_spent: bool = False
    max_output_tokens: int | None = None
    # What the worker had learned that the provider refuses.
    lacks_summaries: bool = False
    quirks: JsonObject | None = None
    bare_schemas: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, request: Request, draft: Draft, rules: SchemaRules) -> Self:
        prompt = request.prompt
        assert prompt
        return cls(
            prompt.model.name,
            draft.view.end,
            len(request.body),
            [_stored(change, draft.earlier_summary) for change in draft.view.changes],
            prompt.tool_choice.model_dump() if prompt.tool_choice else None,
            prompt.web_search.model_dump() if prompt.web_search else None,
            prompt.searches_spent,
            prompt.max_output_tokens,
            not prompt.summaries,
            prompt.quirks,
            [index for index, tool in enumerate(prompt.tools) if rules in tool.bare_for],
        )

    @classmethod
    def decode(cls, stored: str) -> Self:
        return cls(**loads(stored))

    def encode(self) -> bytes:
        return dumps({name: value for name, value in vars(self).items() if value})

    def view_from(self, view: View) -> View:
        """`view` has the transcript up to `until`."""
        earlier = view.summary
        for change in self.changes:
            if isinstance(change, int):
                view = view.asking_for_summary(change)
            else:
                fields = change | {"summary": earlier} if change.get("summary") is True else change
                view = view.without(Omission(**fields))
        return view

    def prompt_from(self, prompt: Prompt, rules: SchemaRules) -> Prompt:
        """`prompt` is that of any of the turn's steps."""
        return replace(
            prompt,
            # Copies, which know nothing of what this worker has learned since.
            tools=[
                replace(tool).bared(rules) if index in self.bare_schemas else replace(tool)
                for index, tool in enumerate(prompt.tools)
            ],
            tool_choice=ToolChoice(**self.tool_choice) if self.tool_choice else None,
            web_search=WebSearch(**self.web_search) if self.web_search else None,
            searches_spent=self.searches_spent,
            max_output_tokens=self.max_output_tokens,
            summaries=not self.lacks_summaries,
            quirks=self.quirks,
        )


def _stored(change: Omission | int, earlier_summary: str | None) -> JsonObject | int:
    if isinstance(change, int):
        return change
    return vars(change) | ({"summary": True} if change.summary and change.summary == earlier_summary else {})
