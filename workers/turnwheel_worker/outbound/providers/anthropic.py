"""Requests to Anthropic's Messages API."""

from collections.abc import Sequence
from dataclasses import replace

from turnwheel.catalog import ModelDescriptor
from turnwheel.errors import AdmissionError
from turnwheel.media.formats import MAX_IMAGE_BYTES, made_to_fit, media_type_of
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.request import ToolChoice
from turnwheel_worker.outbound.providers.adapter import (
    Adapter,
    Headers,
    Request,
    Send,
    base64,
    placeholder,
    portable_name,
    present,
    presentable,
    with_history,
)
from turnwheel_worker.outbound.providers.anthropic_stream import AnthropicReader, without_open_searches
from turnwheel_worker.outbound.providers.exchange import ModelResponse, Prompt
from turnwheel_worker.outbound.providers.messages import AssistantMessage, Call, Media, ResultsMessage
from turnwheel_worker.outbound.providers.schema_roots import plain_name
from turnwheel_worker.outbound.providers.tool_schemas import SchemaRules

UNCATALOGED_MAX_TOKENS = 4096

_CACHED = {"type": "ephemeral"}
_BINDING_BETA = (("anthropic-beta", "thinking-binding-controls-2026-08-01"),)
_CHOICES = {"auto": "auto", "none": "none", "required": "any", "named": "tool"}


class Anthropic(Adapter):
    api = "messages"
    reader = AnthropicReader
    schema_rules = SchemaRules(refuses_odd_names=True)
    headers = (("anthropic-version", "2023-06-01"),)
    most_image_bytes = MAX_IMAGE_BYTES

    def key_headers(self, key: str) -> Headers:
        return (("x-api-key", key),)

    def request(self, prompt: Prompt, history: Sequence[bytes]) -> Request:
        tools = _tools(prompt, self.schema_rules)
        system = [_block(prompt.instructions)] if prompt.instructions and prompt.instructions.strip() else []
        # This breakpoint lets sessions share their common prefix. The top-level one follows the history.
        if prefix := system or tools:
            prefix[-1]["cache_control"] = _CACHED
        thinking = _thinking(prompt, history)
        effort = prompt.reasoning and prompt.reasoning.effort
        settings = present(
            model=prompt.model.id,
            max_tokens=prompt.max_output_tokens or prompt.model.max_output_tokens or UNCATALOGED_MAX_TOKENS,
            stream=True,
            cache_control=_CACHED,
            system=system or None,
            tools=tools or None,
            tool_choice=_tool_choice(prompt.tool_choice) if tools and prompt.tool_choice else None,
            temperature=prompt.temperature,
            thinking=thinking,
            output_config={"effort": effort} if effort and effort != "none" else None,
        )
        headers = _BINDING_BETA if thinking and "block_binding" in thinking else ()
        path, settings = self._addressed(settings)
        return Request(path, with_history(settings, b"messages", history), headers)

    def _addressed(self, settings: JsonObject) -> tuple[str, JsonObject]:
        """The path, and the settings as this host takes them."""
        return "/v1/messages", settings

    def respond(self, prompt: Prompt, history: Sequence[bytes], send: Send) -> ModelResponse:
        response = super().respond(prompt, history, send)
        calls = tuple(_with_real_names(call, prompt) for call in response.message.calls)
        return replace(response, message=replace(response.message, calls=calls))

    def _user(self, content: Sequence[str | Media]) -> list[JsonObject]:
        return [{"role": "user", "content": self._blocks(content)}]

    def _blocks(self, content: Sequence[str | Media]) -> list[JsonObject]:
        return [_block(_within(self.most_image_bytes, part)) for part in content]

    def _own(self, model: ModelDescriptor, message: AssistantMessage) -> list[JsonObject]:
        blocks = [block for block in message.native if _is_replayable(block)]
        # A search left open beside a call is rejected once anything but results follows it,
        # and a turn can end at any moment.
        if message.abandoned or message.calls:
            blocks = without_open_searches(blocks)
        while blocks and blocks[-1]["type"] in ("thinking", "redacted_thinking"):
            blocks.pop()  # A message may not end on thinking, as one cut short does.
        return _assistant(blocks)

    def _foreign(self, message: AssistantMessage) -> list[JsonObject]:
        text = [_block(message.text)] if message.text.strip() else []
        uses = [
            {
                "type": "tool_use",
                "id": call.receipt_id,
                "name": portable_name(call.name),
                "input": {plain_name(name): value for name, value in call.input.items()},
            }
            for call in message.calls
        ]
        return _assistant([*text, *uses])

    def _results(self, model: ModelDescriptor, message: ResultsMessage) -> list[JsonObject]:
        blocks = []
        for result in message.results:
            content = presentable(model, (result.text, *result.media))
            if result.is_error and not content:
                content = ["The tool failed."]  # An error result may not be empty.
            blocks.append(
                present(
                    type="tool_result",
                    tool_use_id=self._call_id(message, result.call),
                    content=self._blocks(content) or None,
                    is_error=result.is_error or None,
                )
            )
        return [{"role": "user", "content": blocks}]


def _with_real_names(call: Call, prompt: Prompt) -> Call:
    """Undo the renaming of properties. The response's own blocks keep the names that the model used."""
    tool = next((tool for tool in prompt.tools if tool.name == call.name), None)
    listed = tool.parameters_for(SchemaRules())["properties"] if tool else ()
    real = {plain_name(name): name for name in listed if name not in call.input}
    if real.keys().isdisjoint(call.input):
        return call

    def renamed(input: JsonObject) -> JsonObject:
        return {real.get(name, name): value for name, value in input.items()}

    return replace(call, input=renamed(call.input), unrounded=call.unrounded and renamed(call.unrounded))


def _assistant(blocks: list[JsonObject]) -> list[JsonObject]:
    return [{"role": "assistant", "content": blocks}] if blocks else []


def _is_replayable(block: JsonObject) -> bool:
    """The API sends blank text and unsigned thinking, but does not take them back."""
    if block["type"] == "text":
        return bool(block["text"].strip())
    return block["type"] != "thinking" or bool(block.get("signature"))


def _within(most_bytes: int, part: str | Media) -> str | Media:
    if isinstance(part, str) or not part.media_type.startswith("image/") or len(part.data) <= most_bytes:
        return part
    try:
        data = made_to_fit(part.data, most_bytes=most_bytes)
    except AdmissionError:  # It cannot be decoded.
        return placeholder(part)
    return replace(part, media_type=media_type_of(data, ""), data=data)


def _block(part: str | Media) -> JsonObject:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    kind = "image" if part.media_type.startswith("image/") else "document"
    return {"type": kind, "source": {"type": "base64", "media_type": part.media_type, "data": base64(part)}}


def _tools(prompt: Prompt, rules: SchemaRules) -> list[JsonObject]:
    tools: list[JsonObject] = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters_for(rules)}
        for tool in prompt.tools
    ]
    if prompt.web_search:
        tools.append(
            present(type="web_search_20250305", name="web_search", max_uses=prompt.web_search.max_uses)
        )
    return tools


def _tool_choice(choice: ToolChoice) -> JsonObject:
    return present(type=_CHOICES[choice.mode], name=choice.name)


def _thinking(prompt: Prompt, history: Sequence[bytes]) -> JsonObject | None:
    reasoning = prompt.reasoning
    if reasoning and reasoning.budget_tokens:
        return {"type": "enabled", "budget_tokens": reasoning.budget_tokens}
    if reasoning and reasoning.effort == "none":
        return {"type": "disabled"}
    thinking: JsonObject = {}
    if reasoning and prompt.model.thinking == "adaptive":
        thinking["display"] = "summarized"
    if prompt.model.binds_thinking and any(b'thinking"' in fragment for fragment in history):
        # Otherwise new instructions, new tools or a trimmed history make earlier thinking a 400.
        # These models think adaptively by default, so naming the type changes nothing.
        thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
    return {"type": "adaptive", **thinking} if thinking else None
