"""What a model step asks of a provider, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal, Protocol, TypeAlias

from turnwheel.catalog import ModelDescriptor
from turnwheel.errors import TurnwheelError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.request import Reasoning, ToolChoice, WebSearch
from turnwheel.usage import Usage
from turnwheel_worker.outbound.providers.messages import AssistantMessage
from turnwheel_worker.outbound.providers.tool_schemas import SchemaRules, barest, translated

DeltaKind: TypeAlias = Literal["assistant", "reasoning"]
#: A part of a request: earlier reasoning or its signature, an image or a file, or anything but the history.
Blame: TypeAlias = Literal["reasoning", "media", "settings"]


class Listener(Protocol):
    """Hears a response as it arrives, on a thread that all responses share, so it must not block."""

    #: Whether someone is waiting for each delta. If not, they come in larger pieces.
    is_followed: bool
    #: Set while it is told the last of a response.
    is_ending: bool

    def begin(self, reported: Callable[[], Usage]) -> None:
        """The model has begun to answer. `reported` gives the usage that the provider has stated so far."""

    def add(self, kind: DeltaKind, text: str) -> None: ...


@dataclass(frozen=True)
class ToolDefinition:
    name: str
    description: str
    parameters: JsonObject
    _translations: dict[SchemaRules, JsonObject] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )
    #: The dialects that are sent its schema in its barest form.
    bare_for: set[SchemaRules] = field(default_factory=set, init=False, compare=False, repr=False)

    def parameters_for(self, rules: SchemaRules) -> JsonObject:
        """The schema as a dialect takes it. It is worked out once, and must not be changed."""
        if rules not in self._translations:
            self._translations[rules] = translated(self.parameters, rules)
        return self._translations[rules]

    def bared(self, rules: SchemaRules) -> "ToolDefinition":
        """A copy whose schema, for this dialect, is in its barest form."""
        copy = replace(self)
        copy.make_bare(rules)
        return copy

    def make_bare(self, rules: SchemaRules) -> None:
        self._translations[rules] = barest(translated(self.parameters, rules))
        self.bare_for.add(rules)


@dataclass(frozen=True)
class Prompt:
    """Everything in a request except its history. What is `None` is not sent."""

    model: ModelDescriptor
    #: Stable for a session, and safe in a header or a body.
    cache_key: str
    instructions: str | None = None
    tools: Sequence[ToolDefinition] = ()
    tool_choice: ToolChoice | None = None
    temperature: float | None = None
    reasoning: Reasoning | None = None
    web_search: WebSearch | None = None
    #: Earlier steps of the turn had the search tool, and this one must not use it.
    searches_spent: bool = False
    max_output_tokens: int | None = None
    #: Whether `reasoning` also asks for summaries of it.
    summaries: bool = True
    #: Those of a Chat Completions server that its refusals have shown, as fields of `Quirks`.
    quirks: JsonObject | None = None


@dataclass(frozen=True)
class LargeImages:
    """If any image has a side over `pixels`, a request may hold only `image_count` images."""

    pixels: int
    image_count: int


@dataclass(frozen=True)
class HistoryLimits:
    """What one request may hold, whatever the model's context size."""

    request_bytes: int
    media_count: int
    #: A stricter bound for requests that hold a large image.
    large_images: LargeImages | None = None
    #: For a server that cuts a long prompt with no error: the context of a model that the catalog lacks.
    silent_context: int | None = None


class Stop(StrEnum):
    #: The model finished, with or without calls.
    END = "end"
    #: The provider wants the same history sent again with this response last.
    PAUSE = "pause"
    #: The output limit cut the response short.
    TRUNCATED = "truncated"
    #: The context window cut the response short.
    CONTEXT_FULL = "context_full"
    #: The model or a safety filter declined.
    REFUSAL = "refusal"


@dataclass(frozen=True)
class ModelResponse:
    #: Its `model` is the one that answered, which may not be the one asked for.
    message: AssistantMessage
    stop: Stop
    usage: Usage
    #: Each has `url`, and `title` and `cited_text` where the provider gives them.
    citations: tuple[JsonObject, ...] = ()


class Fault(StrEnum):
    """Why a provider gave no response. The values are the error codes of failed turns."""

    NOT_CONFIGURED = "provider_not_configured"
    AUTHENTICATION = "provider_authentication"
    QUOTA = "provider_quota_exhausted"
    MODEL_NOT_FOUND = "model_not_found"
    CONTEXT = "context_exceeded"
    REJECTED = "provider_rejected"
    RATE_LIMITED = "provider_rate_limited"
    OVERLOADED = "provider_overloaded"
    UNAVAILABLE = "provider_unavailable"
    BAD_RESPONSE = "provider_bad_response"


class ProviderError(TurnwheelError):
    """A failed attempt. Its message is safe to store: it never holds a key or a base URL."""

    def __init__(
        self,
        fault: Fault,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        blames: Blame | None = None,
        spends_attempt: bool = False,
    ) -> None:
        super().__init__(message, code=fault.value)
        self.fault = fault
        self.retryable = retryable
        self.retry_after = retry_after
        #: What a refusal points at, if it says. A refusal for size can blame only `media`.
        self.blames = blames
        #: It is no outage, so it is tried again only a few times.
        self.spends_attempt = spends_attempt
        #: The provider itself sent it, inside a stream.
        self.is_streamed = False
        #: A safety filter refused the request.
        self.is_filtered = False
        #: Some of the response had been passed on.
        self.has_begun = False
        #: What the attempt had reported before it failed.
        self.usage = Usage()
        self.model: str | None = None

    def reworded(self, message: str) -> "ProviderError":
        """A copy, with nothing of the old message in it."""
        error = ProviderError(self.fault, message)
        vars(error).update(vars(self), message=message)
        return error
