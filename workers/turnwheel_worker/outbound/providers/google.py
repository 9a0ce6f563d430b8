"""Requests to Google's `streamGenerateContent`."""

from collections.abc import Sequence
from urllib.parse import quote

from turnwheel.catalog import ModelDescriptor, WebSearchControl
from turnwheel.plumbing.jsontext import JsonObject, well_formed
from turnwheel.request import Reasoning
from turnwheel_worker.outbound.providers.adapter import (
    Adapter,
    Headers,
    Request,
    base64,
    portable_name,
    present,
    presentable,
    with_history,
)
from turnwheel_worker.outbound.providers.exchange import Prompt
from turnwheel_worker.outbound.providers.google_stream import GoogleReader
from turnwheel_worker.outbound.providers.messages import AssistantMessage, Media, ResultsMessage
from turnwheel_worker.outbound.providers.tool_schemas import SchemaRules

#: Google's stand-in for the signature of a call that its model did not sign.
_UNSIGNED = "skip_thought_signature_validator"
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY", "named": "ANY"}


class Google(Adapter):
    api = "gemini"
    reader = GoogleReader
    schema_rules = SchemaRules(refuses_max_items=True, refuses_required_loops=True)

    def key_headers(self, key: str) -> Headers:
        return (("x-goog-api-key", key),)

    def narrowed(self, model: ModelDescriptor) -> ModelDescriptor:
        return model.with_controls(web_search=model.controls.web_search and WebSearchControl(max_uses=False))

    def request(self, prompt: Prompt, history: Sequence[bytes]) -> Request:
        generation = present(
            temperature=prompt.temperature,
            maxOutputTokens=prompt.max_output_tokens,
            thinkingConfig=_thinking(prompt.reasoning) if prompt.reasoning else None,
        )
        settings = present(
            systemInstruction={"parts": [_part(prompt.instructions)]} if prompt.instructions else None,
            tools=_tools(prompt, self.schema_rules) or None,
            toolConfig=_tool_config(prompt) or None,
            generationConfig=generation or None,
        )
        return Request(stream_path(prompt.model.id), with_history(settings, b"contents", history))

    def _user(self, content: Sequence[str | Media]) -> list[JsonObject]:
        return [{"role": "user", "parts": [_part(part) for part in content]}]

    def _own(self, model: ModelDescriptor, message: AssistantMessage) -> list[JsonObject]:
        if not message.text and all("text" in part for part in message.native):
            return []  # Nothing but thoughts.
        return _model(list(message.native))

    def _foreign(self, message: AssistantMessage) -> list[JsonObject]:
        text = [_part(message.text)] if message.text.strip() else []
        calls = [
            {"functionCall": present(id=self._id_for(call), name=portable_name(call.name), args=call.input)}
            for call in message.calls
        ]
        return _model([*text, *calls])

    def _results(self, model: ModelDescriptor, message: ResultsMessage) -> list[JsonObject]:
        responses, beside = [], []
        for result in message.results:
            content = presentable(model, result.media)
            text = "\n".join([result.text, *(part for part in content if isinstance(part, str))])
            media = [_part(part) for part in content if isinstance(part, Media)]
            if _predates_gemini_3(model):  # These take no media inside a function response.
                beside += media
                media = []
            name = result.call.name
            response = present(
                id=self._call_id(message, result.call),
                name=name if message.provider == self.name else portable_name(name),
                response={"error" if result.is_error else "output": text},
                parts=media or None,
            )
            responses.append({"functionResponse": response})
        return [{"role": "user", "parts": [*responses, *beside]}]


def stream_path(model_id: str) -> str:
    return f"/v1beta/models/{quote(well_formed(model_id), safe='')}:streamGenerateContent?alt=sse"


def _predates_gemini_3(model: ModelDescriptor) -> bool:
    return model.id.startswith(("gemini-1.", "gemini-2."))


def _model(parts: list[JsonObject]) -> list[JsonObject]:
    # Of parallel calls, the first must be signed.
    first_call = next((index for index, part in enumerate(parts) if "functionCall" in part), None)
    if first_call is not None:
        parts[first_call] = {"thoughtSignature": _UNSIGNED, **parts[first_call]}
    return [{"role": "model", "parts": parts}] if parts else []


def _part(part: str | Media) -> JsonObject:
    if isinstance(part, str):
        return {"text": part}
    return {"inlineData": {"mimeType": part.media_type, "data": base64(part)}}


def _thinking(reasoning: Reasoning) -> JsonObject:
    return present(
        includeThoughts=True,
        thinkingLevel=reasoning.effort and reasoning.effort.upper(),
        thinkingBudget=reasoning.budget_tokens,
    )


def _tools(prompt: Prompt, rules: SchemaRules) -> list[JsonObject]:
    declarations = [
        {
            "name": tool.name,
            "description": tool.description,
            "parametersJsonSchema": tool.parameters_for(rules),
        }
        for tool in prompt.tools
    ]
    tools: list[JsonObject] = [{"functionDeclarations": declarations}] if declarations else []
    if prompt.web_search:
        tools.append({"googleSearch": {}})
    return tools


def _tool_config(prompt: Prompt) -> JsonObject:
    config: JsonObject = {}
    if prompt.tools and (choice := prompt.tool_choice):
        config["functionCallingConfig"] = present(
            mode=_MODES[choice.mode], allowedFunctionNames=[choice.name] if choice.name else None
        )
    if prompt.tools and prompt.web_search:
        config["includeServerSideToolInvocations"] = True  # Search and functions combine only with this.
    return config
