"""Requests to Chat Completions, which self-hosted servers, gateways and many vendors speak."""

import hashlib
import string
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from turnwheel.catalog import ModelDescriptor
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.request import ToolChoice
from turnwheel.transcript import prose
from turnwheel_worker.outbound.providers.adapter import (
    Adapter,
    Request,
    data_url,
    marked,
    portable_name,
    present,
    with_history,
    without_budget,
)
from turnwheel_worker.outbound.providers.chat_quirks import Quirks, taught_by
from turnwheel_worker.outbound.providers.chat_stream import ChatReader
from turnwheel_worker.outbound.providers.exchange import Prompt, ProviderError
from turnwheel_worker.outbound.providers.messages import AssistantMessage, Call, Media, ResultsMessage
from turnwheel_worker.outbound.providers.reader import spells_an_object
from turnwheel_worker.outbound.providers.tool_schemas import SchemaRules

_ID_CHARACTERS = string.ascii_letters + string.digits
_MOST_MODELS_REMEMBERED = 1024


class Chat(Adapter):
    api = "chat"
    reader = ChatReader
    # llama.cpp and vLLM compile patterns into grammars, and gateways pass them on to OpenAI.
    schema_rules = SchemaRules(refuses_odd_patterns=True)

    def __init__(self, name: str, quirks: Quirks | None = None) -> None:
        super().__init__(name)
        self._quirks = quirks or Quirks()
        #: As `Prompt.quirks`, by the model's id.
        self._learned: dict[str, JsonObject | None] = {}

    def narrowed(self, model: ModelDescriptor) -> ModelDescriptor:
        choice = model.controls.tool_choice
        modes = tuple(mode for mode in choice.modes if mode in self._quirks.tool_choices)
        return without_budget(model).with_controls(
            web_search=None, tool_choice=choice.model_copy(update={"modes": modes})
        )

    def _prepared(self, prompt: Prompt) -> Prompt:
        learned = self._learned.get(prompt.model.id)
        return replace(prompt, quirks=learned) if learned else prompt

    def _amended(self, prompt: Prompt, refusal: ProviderError) -> Prompt | None:
        lesson = taught_by(refusal.message, self._quirks_for(prompt))
        return replace(prompt, quirks=(prompt.quirks or {}) | lesson) if lesson else None

    def _remember(self, amended: Prompt) -> None:
        if len(self._learned) >= _MOST_MODELS_REMEMBERED:
            self._learned.clear()
        self._learned[amended.model.id] = amended.quirks

    def _quirks_for(self, prompt: Prompt) -> Quirks:
        return replace(self._quirks, **prompt.quirks) if prompt.quirks else self._quirks

    def request(self, prompt: Prompt, history: Sequence[bytes]) -> Request:
        quirks = self._quirks_for(prompt)
        effort = prompt.reasoning and prompt.reasoning.effort
        tools = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters_for(self.schema_rules),
                },
            }
            for tool in prompt.tools
        ]
        settings = present(
            model=prompt.model.id,
            stream=True,
            stream_options={"include_usage": True} if quirks.asks_for_usage else None,
            tools=tools or None,
            tool_choice=_tool_choice(prompt.tool_choice, quirks) if tools and prompt.tool_choice else None,
            temperature=prompt.temperature,
            reasoning={"effort": effort} if effort and quirks.nests_effort else None,
            reasoning_effort=None if quirks.nests_effort else effort,
            cache_control={"type": "ephemeral"}
            if prompt.model.id.startswith(quirks.cached_on_request)
            else None,
            **{quirks.output_limit_field: prompt.max_output_tokens},
        )
        if quirks.alternates or quirks.needs_reasoning:
            messages = loads(b"[%b]" % b",".join(filter(None, history)))
            history = [dumps(list(_mended(messages, quirks)))[1:-1]]
        if prompt.instructions and prompt.instructions.strip():
            history = [dumps({"role": "system", "content": prompt.instructions}), *history]
        return Request("/chat/completions", with_history(settings, b"messages", history))

    def _user(self, content: Sequence[str | Media]) -> list[JsonObject]:
        texts = [part for part in content if isinstance(part, str)]
        # Servers for models without vision may take only a string.
        parts = "\n".join(texts) if len(texts) == len(content) else [_part(part) for part in content]
        return [{"role": "user", "content": parts}]

    def _own(self, model: ModelDescriptor, message: AssistantMessage) -> list[JsonObject]:
        [native] = message.native
        # One gateway serves models of many makers, and none takes another's signatures.
        is_same_model = model.id in (message.model, native["requested_model"])
        calls = [
            _call(call, call.provider_id, sent["arguments"]) | (sent["extras"] if is_same_model else {})
            for call, sent in zip(message.calls, native["calls"], strict=True)
        ]
        reasoning = dict(native["reasoning"]) if is_same_model else {}
        if "content" in reasoning:
            thinking = {"type": "thinking", "thinking": [_part(reasoning["content"])]}
            reasoning["content"] = [thinking, *([_part(message.text)] if message.text.strip() else [])]
        return [each | reasoning for each in _assistant(message.text, calls)]

    def _foreign(self, message: AssistantMessage) -> list[JsonObject]:
        return _assistant(message.text, [_call(call, self._id_for(call), "") for call in message.calls])

    def _results(self, model: ModelDescriptor, message: ResultsMessage) -> list[JsonObject]:
        call_id = partial(self._call_id, message)
        results: list[JsonObject] = [
            {"role": "tool", "tool_call_id": call_id(result.call), "content": marked(result)}
            for result in message.results
        ]
        return results + self._attachments(model, message)

    def _id_for(self, call: Call) -> str:
        """Mistral's models take nine letters or digits and nothing else, whoever serves them."""
        digest = hashlib.sha256(call.receipt_id.encode()).digest()
        return "".join(_ID_CHARACTERS[byte % len(_ID_CHARACTERS)] for byte in digest[:9])


def _assistant(text: str, calls: list[JsonObject]) -> list[JsonObject]:
    if calls:
        return [{"role": "assistant", "content": text if text.strip() else None, "tool_calls": calls}]
    return [{"role": "assistant", "content": text}] if text.strip() else []


def _call(call: Call, id: str | None, arguments: str) -> JsonObject:
    """Servers parse the arguments for their templates, and fail on any that are not an object."""
    if call.malformed is not None or not spells_an_object(arguments):
        arguments = dumps(call.input).decode()
    return {
        "id": id,
        "type": "function",
        "function": {"name": portable_name(call.name), "arguments": arguments},
    }


def _part(part: str | Media) -> JsonObject:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "file", "file": {"file_data": data_url(part), "filename": "document.pdf"}}


def _tool_choice(choice: ToolChoice, quirks: Quirks) -> str | JsonObject:
    if choice.mode == "named":
        return {"type": "function", "function": {"name": choice.name}}
    return quirks.required_choice if choice.mode == "required" else choice.mode


def _mended(messages: list[JsonObject], quirks: Quirks) -> Iterator[JsonObject]:
    previous = "assistant"
    for message in messages:
        if quirks.alternates and message["role"] == "user" and previous != "assistant":
            yield {"role": "assistant", "content": prose.FILLER}
        if quirks.needs_reasoning and "tool_calls" in message:
            message.setdefault("reasoning_content", "")
        yield message
        previous = message["role"]
