"""A turn's events, and for type checkers, the `data` of each type. At run time `data` is a plain `dict`."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Final, Generic, Literal, NotRequired, TypeAlias, TypedDict

from typing_extensions import TypeVar

from turnwheel.plumbing.jsontext import JsonObject

Type = TypeVar("Type", bound=str, covariant=True, default=Any)
Data = TypeVar("Data", covariant=True, default=Any)

if TYPE_CHECKING:
    # Checkers never take an enum's member for its string. Shown constants instead, they narrow an event by
    # `EventType.TOOL_CALL` as they do by "tool.call".
    class _Listed(type):
        def __iter__(cls) -> Iterator["EventType"]: ...

    class _Names(str, metaclass=_Listed): ...
else:
    _Names = StrEnum


class EventType(_Names):
    TURN_STARTED: Final = "turn.started"
    TURN_WAITING: Final = "turn.waiting"
    TURN_STEERED: Final = "turn.steered"
    TURN_ENDED: Final = "turn.ended"
    ASSISTANT_DELTA: Final = "assistant.delta"
    REASONING_DELTA: Final = "reasoning.delta"
    MODEL_RETRYING: Final = "model.retrying"
    MODEL_FALLBACK: Final = "model.fallback"
    ASSISTANT_MESSAGE: Final = "assistant.message"
    TOOL_CALL: Final = "tool.call"
    TOOL_PROGRESS: Final = "tool.progress"
    TOOL_RESULT: Final = "tool.result"
    AGENT_STARTED: Final = "agent.started"
    HISTORY_TRIMMED: Final = "history.trimmed"
    HISTORY_COMPACTED: Final = "history.compacted"


@dataclass(frozen=True)
class Event(Generic[Type, Data]):
    #: Pass it to `events(after=...)` to go on from here.
    cursor: str
    #: One of `EventType`, unless a newer worker wrote it.
    type: Type
    data: Data


class TurnStarted(TypedDict):
    status: str


class TurnSteered(TypedDict):
    request_id: str | None
    content: list[JsonObject]
    message_id: NotRequired[str]


class Delta(TypedDict):
    text: str
    attempt: int
    receipt_id: str


class ModelRetrying(TypedDict):
    attempt: int
    receipt_id: str
    code: str
    message: str
    delay: float


ModelFallback = TypedDict("ModelFallback", {"receipt_id": str, "from": str, "to": str, "code": str})


class HistoryTrimmed(TypedDict):
    first_entry: int
    turns_kept: int


class LeftOut(TypedDict):
    part: str
    start: int
    stop: int


class HistoryCompacted(TypedDict):
    cause: str
    left_out: list[LeftOut]
    summarized: bool


class AssistantMessage(TypedDict):
    text: str
    receipt_id: str
    citations: NotRequired[list[JsonObject]]


class ToolCall(TypedDict):
    receipt_id: str
    name: str
    input: Any


class ToolProgress(TypedDict):
    receipt_id: str
    name: str
    data: Any


class WaitingCall(ToolCall):
    waits_for: Literal["approval", "answer"]


class TurnWaiting(TypedDict):
    status: str
    calls: list[WaitingCall]


class AgentStarted(TypedDict):
    receipt_id: str
    name: str
    turn_id: str


class ResultMedia(TypedDict):
    digest: str
    media_type: str


class ToolResult(TypedDict):
    receipt_id: str
    name: str
    status: str
    result: Any
    media: NotRequired[list[ResultMedia]]


class Failure(TypedDict):
    code: str
    message: str


class TurnEnded(TypedDict):
    status: str
    stop_reason: str
    error: NotRequired[Failure]


#: What checkers take `turnwheel.Event` for, so that a test of `event.type` tells them `event.data`.
TypedEvent: TypeAlias = (
    Event[Literal["turn.started"], TurnStarted]
    | Event[Literal["turn.waiting"], TurnWaiting]
    | Event[Literal["turn.steered"], TurnSteered]
    | Event[Literal["turn.ended"], TurnEnded]
    | Event[Literal["assistant.delta"], Delta]
    | Event[Literal["reasoning.delta"], Delta]
    | Event[Literal["model.retrying"], ModelRetrying]
    | Event[Literal["model.fallback"], ModelFallback]
    | Event[Literal["assistant.message"], AssistantMessage]
    | Event[Literal["tool.call"], ToolCall]
    | Event[Literal["tool.progress"], ToolProgress]
    | Event[Literal["tool.result"], ToolResult]
    | Event[Literal["agent.started"], AgentStarted]
    | Event[Literal["history.trimmed"], HistoryTrimmed]
    | Event[Literal["history.compacted"], HistoryCompacted]
)
