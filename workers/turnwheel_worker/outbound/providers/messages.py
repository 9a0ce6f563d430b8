"""The provider-neutral conversation that adapters render."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from turnwheel.plumbing.jsontext import JsonObject


@dataclass(frozen=True)
class Media:
    """An image or a PDF."""

    media_type: str
    data: bytes


@dataclass(frozen=True)
class Call:
    """A tool call as the model made it."""

    name: str
    input: JsonObject
    provider_id: str | None = None
    #: Our own id, unique and valid for every provider. It is assigned when the response is committed.
    receipt_id: str = ""
    #: The arguments as sent, when they were not a JSON object. `input` is then empty and the call never runs.
    malformed: str | None = None
    #: Where `input` has a number that a float rounds: the same input, with each such number as a string.
    unrounded: JsonObject | None = None


@dataclass(frozen=True)
class UserMessage:
    content: tuple[str | Media, ...]


@dataclass(frozen=True)
class AssistantMessage:
    """One response: verbatim in `native` for its own provider, as `text` and `calls` for the others."""

    provider: str
    model: str
    text: str
    calls: tuple[Call, ...]
    native: tuple[Any, ...]
    #: The provider paused here and the turn ended, so its unanswered search must not be sent again.
    abandoned: bool = False


@dataclass(frozen=True)
class CallResult:
    call: Call
    text: str
    is_error: bool
    media: tuple[Media, ...] = ()


@dataclass(frozen=True)
class ResultsMessage:
    """One result for each call of the preceding response, in call order."""

    #: The provider that made the calls, which decides whether their `provider_id` means anything.
    provider: str
    results: tuple[CallResult, ...]


Message: TypeAlias = UserMessage | AssistantMessage | ResultsMessage
