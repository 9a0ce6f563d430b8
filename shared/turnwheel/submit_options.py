"""The arguments of `submit`, as type checkers see them. `request` has the classes that check them."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypedDict

from turnwheel.blocks import DocumentBlock, ImageBlock, TextBlock
from turnwheel.report import Output
from turnwheel.request import (
    ClientTool,
    Compaction,
    Effort,
    IfBusy,
    Limits,
    LimitsDict,
    Outcome,
    Priority,
    Reasoning,
    StructuredOutput,
    ToolChoice,
    ToolChoiceMode,
    WebSearch,
)

SubmitInput: TypeAlias = str | Sequence[TextBlock | ImageBlock | DocumentBlock | Mapping[str, Any]]


class UnknownKeyOrWrongValue:
    """Only `Any` passes for one. It is named for the error that a checker prints."""


#: Lets a `dict[str, Any]` through, as from a settings file, but no literal that has a mistake.
Untyped: TypeAlias = Mapping[str, UnknownKeyOrWrongValue]


class Names(Protocol):
    """A sequence of strings that is not itself one: `in` on a `str` takes only a `str`."""

    def __contains__(self, value: object, /) -> bool: ...
    def __getitem__(self, index: int, /) -> str: ...
    def __iter__(self) -> Iterator[str]: ...


class ReasoningDict(TypedDict, total=False):
    effort: Effort | None
    budget_tokens: int | None


class ToolChoiceDict(TypedDict, total=False):
    mode: ToolChoiceMode | None
    name: str | None


class WebSearchDict(TypedDict, total=False):
    max_uses: int | None


class OutcomeDict(TypedDict):
    description: str
    rubric: str


class AgentOptions(TypedDict, Generic[Output], total=False):
    """The arguments that an `Agent` takes too."""

    temperature: float | None
    reasoning: Reasoning | ReasoningDict | Untyped | None
    tool_choice: ToolChoice | Literal["auto", "none", "required"] | ToolChoiceDict | Untyped | None
    web_search: WebSearch | WebSearchDict | Untyped | None
    structured_output: type[Output] | StructuredOutput | Mapping[str, Any] | None
    end_on_output: bool | None
    outcome: Outcome | OutcomeDict | Untyped | None
    limits: Limits | LimitsDict | Untyped | None
    client_tools: Sequence[ClientTool | Mapping[str, Any]] | None
    fallback_models: Names | None
    compaction: Compaction | None


class SubmitOptions(AgentOptions[Output], total=False):
    """The optional keyword arguments of `submit`."""

    agent: str | None
    request_id: str | None
    session: str | None
    if_busy: IfBusy | None
    instructions: str | None
    tools: Names | None
    metadata: Mapping[str, Any] | None
    labels: Mapping[str, str] | None
    priority: Priority | None
    not_before: datetime | None
    message_id: str | None
    rewind_to: int | None
