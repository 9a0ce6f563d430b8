"""Requests to the Responses API, which OpenAI and xAI both serve."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from turnwheel.catalog import ModelDescriptor
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel_worker.outbound.providers.adapter import (
    Adapter,
    Request,
    data_url,
    marked,
    portable_name,
    present,
    presentable,
    with_history,
    without_budget,
)
from turnwheel_worker.outbound.providers.exchange import Prompt, ProviderError
from turnwheel_worker.outbound.providers.messages import (
    AssistantMessage,
    Call,
    CallResult,
    Media,
    ResultsMessage,
)
from turnwheel_worker.outbound.providers.reader import spells_an_object
from turnwheel_worker.outbound.providers.responses_stream import REQUESTED_MODEL, ResponsesReader, text_of
from turnwheel_worker.outbound.providers.tool_schemas import SchemaRules

#: These reject a request for encrypted reasoning.
_NEVER_REASONS = re.compile(r"gpt-[34]|chatgpt|-chat")
#: OpenAI gives summaries only to organisations that it has verified.
_NO_SUMMARIES = re.compile(r"reasoning[ .]summar")
#: From GPT-5.6 on, the detail `auto` keeps an image's size, and one with more patches than this is refused.
_MOST_PATCHES = 30_000
_PATCH_PIXELS = 32
#: The API refuses a lower limit.
_LEAST_OUTPUT_TOKENS = 16


class Responses(Adapter):
    api = "responses"
    reader = ResponsesReader
    schema_rules = SchemaRules(refuses_odd_patterns=True)

    def narrowed(self, model: ModelDescriptor) -> ModelDescriptor:
        return without_budget(model)

    def request(self, prompt: Prompt, history: Sequence[bytes]) -> Request:
        tools = _tools(prompt, self.schema_rules)
        settings = present(
            model=prompt.model.id,
            stream=True,
            store=False,
            include=None if _NEVER_REASONS.search(prompt.model.id) else ["reasoning.encrypted_content"],
            prompt_cache_key=prompt.cache_key,
            instructions=prompt.instructions or None,
            tools=tools or None,
            tool_choice=_tool_choice(prompt) if tools else None,
            temperature=prompt.temperature,
            reasoning=self._reasoning(effort, prompt.summaries)
            if (effort := prompt.reasoning and prompt.reasoning.effort)
            else None,
            max_output_tokens=prompt.max_output_tokens,
            max_tool_calls=prompt.web_search.max_uses if prompt.web_search else None,
        )
        return Request("/responses", with_history(settings, b"input", history))

    def _reasoning(self, effort: str, summaries: bool) -> JsonObject:
        return {"effort": effort}

    def _user(self, content: Sequence[str | Media]) -> list[JsonObject]:
        return [{"role": "user", "content": [_part(part) for part in content]}]

    def _own(self, model: ModelDescriptor, message: AssistantMessage) -> list[JsonObject]:
        made_by = {message.model, *(item["id"] for item in message.native if item["type"] == REQUESTED_MODEL)}
        calls = iter(message.calls)
        items = [
            _acceptable(item, next(calls)) if item["type"] == "function_call" else item
            for item in message.native
            if item["type"] != REQUESTED_MODEL
        ]
        while items and items[-1]["type"] == "reasoning":
            items.pop()  # Reasoning is rejected without the item that follows it.
        reasoning = [item for item in items if item["type"] == "reasoning"]
        if reasoning and not (
            model.id in made_by and all(item.get("encrypted_content") for item in reasoning)
        ):
            return _without_reasoning(items)
        return items

    def _foreign(self, message: AssistantMessage) -> list[JsonObject]:
        text = [_said(message.text)] if message.text.strip() else []
        calls = [
            {
                "type": "function_call",
                "call_id": call.receipt_id,
                "name": portable_name(call.name),
                "arguments": dumps(call.input).decode(),
            }
            for call in message.calls
        ]
        return [*text, *calls]

    def _output(self, message: ResultsMessage, result: CallResult, output: object) -> JsonObject:
        call_id = self._call_id(message, result.call)
        return {"type": "function_call_output", "call_id": call_id, "output": output}


class OpenAI(Responses):
    def _prepared(self, prompt: Prompt) -> Prompt:
        is_too_low = prompt.max_output_tokens and prompt.max_output_tokens < _LEAST_OUTPUT_TOKENS
        return replace(prompt, max_output_tokens=_LEAST_OUTPUT_TOKENS) if is_too_low else prompt

    def _amended(self, prompt: Prompt, refusal: ProviderError) -> Prompt | None:
        if prompt.summaries and refusal.blames == "settings" and _NO_SUMMARIES.search(refusal.message):
            return replace(prompt, summaries=False)
        return None

    def _reasoning(self, effort: str, summaries: bool) -> JsonObject:
        # OpenAI streams no reasoning text unless a summary is asked for.
        return present(effort=effort, summary="auto" if summaries and effort != "none" else None)

    def _results(self, model: ModelDescriptor, message: ResultsMessage) -> list[JsonObject]:
        items = []
        for result in message.results:
            output: object = marked(result)
            if result.media:
                output = [_part(part) for part in presentable(model, (marked(result), *result.media))]
            items.append(self._output(message, result, output))
        return items


class XAI(Responses):
    schema_rules = SchemaRules(refuses_odd_patterns=True, refuses_slashes_in_enums=True)

    def _results(self, model: ModelDescriptor, message: ResultsMessage) -> list[JsonObject]:
        # xAI is only known to take text as a call's output, so media follows in a user message.
        items = [self._output(message, result, marked(result)) for result in message.results]
        return items + self._attachments(model, message)


def _acceptable(item: JsonObject, call: Call) -> JsonObject:
    """A function call item, changed only where the API would reject what the model sent."""
    item = {**item, "name": portable_name(call.name)}
    if call.malformed is not None or not spells_an_object(item.get("arguments") or ""):
        item.update(arguments=dumps(call.input).decode(), status="completed")
    return item


def _without_reasoning(items: Sequence[JsonObject]) -> list[JsonObject]:
    """The text and the calls, without the item ids that tie them to their reasoning."""
    kept = []
    for item in items:
        if item["type"] == "function_call":
            kept.append({field: item[field] for field in ("type", "call_id", "name", "arguments")})
        elif item["type"] == "message" and (text := text_of(item)):
            kept.append(_said(text, item.get("phase")))
    return kept


def _said(text: str, phase: str | None = None) -> JsonObject:
    # OpenAI does without the type, and llama.cpp does not.
    return present(type="message", role="assistant", content=text, phase=phase)


def _part(part: str | Media) -> JsonObject:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    url = data_url(part)
    if part.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": url, "detail": _detail(part)}
    return {"type": "input_file", "file_data": url, "filename": "document.pdf"}


def _detail(image: Media) -> str:
    # Pillow is slow to load, and most turns have no images.
    from turnwheel.media.images import image_size
    from turnwheel.media.reading import Unusable

    try:
        sides = image_size(image.data, image.media_type)
    except Unusable as error:
        return "high" if error.code == "limit_exceeded" else "auto"
    patches = math.prod(math.ceil(side / _PATCH_PIXELS) for side in sides)
    return "high" if patches > _MOST_PATCHES else "auto"


def _tools(prompt: Prompt, rules: SchemaRules) -> list[JsonObject]:
    # Left unset, `strict` turns on and makes every optional parameter required.
    tools: list[JsonObject] = [
        {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters_for(rules),
            "strict": False,
        }
        for tool in prompt.tools
    ]
    if prompt.web_search or prompt.searches_spent:
        tools.append({"type": "web_search"})
    return tools


def _tool_choice(prompt: Prompt) -> str | JsonObject | None:
    choice = prompt.tool_choice
    if prompt.searches_spent and not (choice and choice.mode in ("named", "none")):
        # The search stays in the tool list, which is the start of the cached prefix.
        functions = [{"type": "function", "name": tool.name} for tool in prompt.tools]
        return {"type": "allowed_tools", "mode": "auto", "tools": functions} if functions else "none"
    if choice is None:
        return None
    return {"type": "function", "name": choice.name} if choice.mode == "named" else choice.mode
