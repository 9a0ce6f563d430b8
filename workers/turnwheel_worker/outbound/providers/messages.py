"""The provider-neutral conversation that adapters render."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from turnwheel.transcript.entries import Call as Call


@dataclass(frozen=True)
class Media:
    """An image or a PDF."""

    media_type: str
    data: bytes
    #: In a request that is only to be read, it is given the data, and gives what is rendered in its place.
    shown_as: Callable[[bytes], str] | None = None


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
    #: The API that `native` is in, where the provider's name does not imply it.
    api: str | None = None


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
