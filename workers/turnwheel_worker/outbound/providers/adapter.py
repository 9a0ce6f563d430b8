"""What each provider's adapter supplies, and the rendering rules that they share."""

import logging
import re
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TypeAlias

from turnwheel.catalog import ModelDescriptor
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel_worker.outbound.providers import complaints
from turnwheel_worker.outbound.providers.exchange import Fault, ModelResponse, Prompt, ProviderError
from turnwheel_worker.outbound.providers.messages import (
    AssistantMessage,
    Call,
    CallResult,
    Media,
    Message,
    ResultsMessage,
    UserMessage,
)
from turnwheel_worker.outbound.providers.reader import StreamReader
from turnwheel_worker.outbound.providers.tool_schemas import SchemaRules

logger = logging.getLogger(__name__)

Headers: TypeAlias = tuple[tuple[str, str], ...]

#: Where a protocol has no flag for a failed call, the text says it.
ERROR_MARK = "Error: "
ATTACHMENTS = "Returned by tool call "

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
#: After this many, every tool's schema is suspected.
_REFUSALS_ONE_BY_ONE = 3


@dataclass(frozen=True)
class Request:
    #: Appended to the base URL.
    path: str
    #: A JSON object.
    body: bytes
    headers: Headers = field(default=(), repr=False)
    #: What a model step's was made from.
    prompt: Prompt | None = field(default=None, repr=False, compare=False)


Send: TypeAlias = Callable[[Request], ModelResponse]


class Adapter(ABC):
    """One dialect: it translates to and from a provider's API, and does no I/O."""

    #: As `Provider` names it.
    api: str
    reader: type[StreamReader]
    schema_rules: SchemaRules
    #: Those of every request.
    headers: Headers = ()

    def __init__(self, name: str) -> None:
        #: Its route's. Only what that route said is sent back verbatim.
        self.name = name

    def key_headers(self, key: str) -> Headers:
        return (("authorization", f"Bearer {key}"),)

    def borrowed(self, model: ModelDescriptor) -> ModelDescriptor:
        """Its maker's descriptor, as this route's."""
        return model.model_copy(update={"provider": self.name})

    def narrowed(self, model: ModelDescriptor) -> ModelDescriptor:
        """Without the controls that this dialect cannot send, which must be refused and not ignored."""
        return model

    @abstractmethod
    def request(self, prompt: Prompt, history: Sequence[bytes]) -> Request: ...

    def respond(self, prompt: Prompt, history: Sequence[bytes], send: Send) -> ModelResponse:
        """Have `send` make the request, and again in another form if this server refuses the usual one.

        An error may only be quoting the request, so a form is kept for later ones only once it is answered.
        """
        first = asked = prompt = self._prepared(prompt)
        for refusals in count():
            request = self.request(asked, history)
            try:
                response = send(Request(request.path, request.body, request.headers, asked))
                break
            except ProviderError as error:
                if error.fault is Fault.MODEL_NOT_FOUND and (retirement := prompt.model.retirement):
                    raise error.reworded(f"{error.message} (the model {retirement})") from None
                if error.has_begun:
                    raise
                if barer := self._with_barer_schemas(asked, error, refusals):
                    asked, complaint = barer, error.message
                elif amended := self._amended(prompt, error):
                    asked = prompt = amended
                else:
                    raise
        if prompt is not first:
            self._remember(prompt)
        if asked is not prompt:
            self._keep_bare(prompt, asked, complaint)
        return response

    def _prepared(self, prompt: Prompt) -> Prompt:
        """As this server is known to take it."""
        return prompt

    def _amended(self, prompt: Prompt, refusal: ProviderError) -> Prompt | None:
        """With one more change that the refusal calls for, if there is one."""
        return None

    def _remember(self, amended: Prompt) -> None:  # noqa: B027
        """This one was answered."""

    def _with_barer_schemas(self, prompt: Prompt, refusal: ProviderError, refusals: int) -> Prompt | None:
        """No list of what providers refuse is complete, and one tool's schema must not stop every turn."""
        if refusal.fault is not Fault.REJECTED or not complaints.is_about_a_schema(refusal.message):
            return None
        rules, names = self.schema_rules, [tool.name for tool in prompt.tools]
        whole = {index for index, tool in enumerate(prompt.tools) if rules not in tool.bare_for}
        named = complaints.tools_named(refusal.message, names) & whole
        suspects = named if named and refusals < _REFUSALS_ONE_BY_ONE else whole
        tools = [tool.bared(rules) if index in suspects else tool for index, tool in enumerate(prompt.tools)]
        return replace(prompt, tools=tools) if suspects else None

    def _keep_bare(self, prompt: Prompt, answered: Prompt, complaint: str) -> None:
        bared = [tool for tool, sent in zip(prompt.tools, answered.tools, strict=True) if sent is not tool]
        for tool in bared:
            tool.make_bare(self.schema_rules)
        logger.warning(
            "%s refused a tool's schema, so those of %s are now sent as descriptions. %s",
            *(self.name, ", ".join(tool.name for tool in bared), complaint),
        )

    def render(self, model: ModelDescriptor, message: Message) -> list[JsonObject]:
        match message:
            case UserMessage():
                return self._user(presentable(model, message.content) or ["[empty message]"])
            case ResultsMessage():
                return self._results(model, message)
            case AssistantMessage() if message.provider == self.name:
                return self._own(model, message)
            case AssistantMessage():
                return self._foreign(message)

    @abstractmethod
    def _user(self, content: Sequence[str | Media]) -> list[JsonObject]: ...

    @abstractmethod
    def _own(self, model: ModelDescriptor, message: AssistantMessage) -> list[JsonObject]: ...

    @abstractmethod
    def _foreign(self, message: AssistantMessage) -> list[JsonObject]: ...

    @abstractmethod
    def _results(self, model: ModelDescriptor, message: ResultsMessage) -> list[JsonObject]: ...

    def _call_id(self, message: ResultsMessage, call: Call) -> str | None:
        """The id under which the history shows the call."""
        return call.provider_id if message.provider == self.name else self._id_for(call)

    def _id_for(self, call: Call) -> str | None:
        """For a call that another route made."""
        return call.receipt_id

    def _attachments(self, model: ModelDescriptor, message: ResultsMessage) -> list[JsonObject]:
        """The results' media as a user message, for an API whose results are only text."""
        content: list[str | Media] = []
        for result in message.results:
            if result.media:
                content.append(f"{ATTACHMENTS}{self._call_id(message, result.call)}:")
                content += presentable(model, result.media)
        return self._user(content) if content else []


def presentable(model: ModelDescriptor, content: Iterable[str | Media]) -> list[str | Media]:
    """Drop blank text, which providers reject, and put a note in place of media the model cannot take."""
    return [
        placeholder(part) if isinstance(part, Media) and part.media_type not in model.input_media else part
        for part in content
        if isinstance(part, Media) or part.strip()
    ]


def placeholder(media: Media) -> str:
    return f"[{media.media_type} left out: this model cannot read it]"


def portable_name(name: str) -> str:
    """Models invent tool names, such as `web.run`, that providers then reject in history."""
    return _NOT_IN_A_NAME.sub("_", name[:64]) or "_"


def base64(media: Media) -> str:
    return media.shown_as(media.data) if media.shown_as else b64encode(media.data).decode()


def data_url(media: Media) -> str:
    return f"data:{media.media_type};base64,{base64(media)}"


def marked(result: CallResult) -> str:
    return ERROR_MARK + result.text if result.is_error else result.text


def without_budget(model: ModelDescriptor) -> ModelDescriptor:
    return model.with_controls(reasoning=model.controls.reasoning.model_copy(update={"budget_tokens": None}))


def present(**fields: object) -> JsonObject:
    """The fields that are set."""
    return {name: value for name, value in fields.items() if value is not None}


def with_history(settings: JsonObject, field: bytes, history: Sequence[bytes]) -> bytes:
    """The settings as a JSON object, with the already encoded history as its array `field`."""
    rest = b"," + dumps(settings)[1:] if settings else b"}"
    return b'{"%b":[%b]%b' % (field, b",".join(filter(None, history)), rest)
