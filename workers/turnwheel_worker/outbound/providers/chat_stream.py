"""Reads a Chat Completions stream."""

import os
from dataclasses import dataclass, field
from typing import Any

from turnwheel.plumbing.jsontext import JsonObject, dumps, well_formed
from turnwheel.usage import Usage
from turnwheel_worker.outbound.providers.exchange import Fault, ModelResponse, ProviderError, Stop
from turnwheel_worker.outbound.providers.failures import bad_response, stream_failure
from turnwheel_worker.outbound.providers.messages import AssistantMessage
from turnwheel_worker.outbound.providers.reader import (
    StreamReader,
    as_text,
    citation,
    count,
    cut_short,
    distinct,
    make_call,
    parse,
    spells_an_object,
    storable,
    without_nulls,
)

_STOPS = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "eos", "end_turn"), Stop.END),
    "length": Stop.TRUNCATED,
    "model_length": Stop.CONTEXT_FULL,
    "content_filter": Stop.REFUSAL,
}
#: Reasoning has no standard field. A server that fills both of these puts the same text in each.
_REASONING_TEXTS = ("reasoning_content", "reasoning")
#: OpenRouter's and LiteLLM's. They carry the signatures of the provider behind them.
_REASONING_BLOCKS = ("reasoning_details", "thinking_blocks")
_GROWING_FIELDS = ("text", "summary", "thinking")
#: Where gateways put Gemini's signature of a call.
_CALL_EXTRAS = ("extra_content", "provider_specific_fields")


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: JsonObject = field(default_factory=dict)

    def is_over_at(self, id: str | None, name: str | None) -> bool:
        """Some servers give every call the same index, or none. Others repeat the name in each fragment."""
        if not (name and self.name):
            return False
        if id and self.id:
            return id != self.id
        return name != self.name or spells_an_object("".join(self.arguments))


class ChatReader(StreamReader):
    """Usage follows the finish reason, so the stream is read up to `[DONE]`, or else to its end."""

    event_names = frozenset({b"error"})
    last_data = b"[DONE]"

    def __init__(self, provider: str, requested_model: str) -> None:
        super().__init__(provider, requested_model)
        self._text: list[str] = []
        #: By the field that it came in. Mistral's is `content`.
        self._reasoning: dict[str, list[str]] = {}
        self._blocks: dict[str, list[JsonObject]] = {}
        self._calls: list[_Call] = []
        self._open_calls: dict[Any, _Call] = {}
        self._citations: list[JsonObject] = []
        self._finish_reason: str | None = None
        self._has_refused = False

    def _take(self, event: JsonObject, kind: str) -> None:
        if usage := event.get("usage") or ("x_groq" in event and (event["x_groq"] or {}).get("usage")):
            self.usage = _usage(usage)
        if event.get("error") or kind == "error" or event.get("object") == "error":
            raise stream_failure(event)
        self._note_model(event.get("model"))
        if not ((choices := event.get("choices")) and (choice := choices[0])):
            return
        if delta := choice.get("delta"):
            if len(delta) > 1 or type(text := delta.get("content")) is not str:
                self._take_delta(delta)
            else:
                self._say(text)
        if reason := choice.get("finish_reason"):
            if reason == "error":
                raise stream_failure(choice)
            self._finish_reason = as_text(reason)

    def _take_late(self, data: bytes) -> None:
        self._take(parse(data), "")

    def _say(self, text: str) -> None:
        self._text.append(text)
        self._emit("assistant", text)

    def _think(self, name: str, text: str) -> None:
        self._reasoning.setdefault(name, []).append(text)
        self._emit("reasoning", text)

    def _take_delta(self, delta: JsonObject) -> None:
        for name in _REASONING_TEXTS:
            if thought := delta.get(name):
                self._think(name, thought)
                break
        for name in _REASONING_BLOCKS:
            for piece in delta.get(name) or ():
                _add_piece(self._blocks.setdefault(name, []), without_nulls(piece))
        if isinstance(content := delta.get("content"), list):
            self._take_parts(content)
        elif content:
            self._say(content)
        if refusal := delta.get("refusal"):
            self._has_refused = True
            self._say(refusal)
        for fragment in delta.get("tool_calls") or ():
            self._take_fragment(fragment or {})
        for note in delta.get("annotations") or ():
            cited = note.get("url_citation") or {}
            self._citations.append(citation(cited.get("url"), cited.get("title")))

    def _take_parts(self, parts: list[JsonObject]) -> None:
        for part in parts:
            for thought in part.get("thinking") or ():
                self._think("content", thought.get("text") or "")
            self._say(part.get("text") or "")

    def _take_fragment(self, fragment: JsonObject) -> None:
        function = fragment.get("function") or {}
        id, name, arguments = fragment.get("id"), function.get("name"), function.get("arguments")
        call = self._open_calls.get(index := fragment.get("index"))
        if call is None or call.is_over_at(id, name):
            call = self._open_calls[index] = _Call()
            self._calls.append(call)
        if arguments:
            call.arguments.append(arguments if isinstance(arguments, str) else dumps(arguments).decode())
        call.id, call.name = call.id or id or "", call.name or name or ""
        for extra in _CALL_EXTRAS:
            if fragment.get(extra):
                call.extras[extra] = fragment[extra]

    def _response(self) -> ModelResponse:
        stop = self._stop()
        calls, sent, ids = [], [], set()
        for call in self._calls:
            if not (call.name or call.arguments):
                continue
            # Nine letters or digits suit every server.
            id = well_formed(as_text(call.id)) if call.id and call.id not in ids else os.urandom(5).hex()[1:]
            ids.add(id)
            name, arguments = well_formed(as_text(call.name)), well_formed("".join(call.arguments))
            calls.append(make_call(name, id, arguments, truncated=stop is not Stop.END and not arguments))
            sent.append({"arguments": arguments, "extras": call.extras})
        reasoning: JsonObject = {name: well_formed("".join(each)) for name, each in self._reasoning.items()}
        reasoning |= {name: list(map(_joined, blocks)) for name, blocks in self._blocks.items() if blocks}
        native = {"requested_model": self.requested_model, "reasoning": reasoning, "calls": sent}
        text = well_formed("".join(self._text))
        message = AssistantMessage(self.provider, self.model, text, tuple(calls), (storable(native),))
        return ModelResponse(message, stop, self.usage, distinct(self._citations))

    def _stop(self) -> Stop:
        reason = self._finish_reason
        if reason is None:
            raise cut_short()
        if reason == "insufficient_system_resource":  # DeepSeek
            raise ProviderError(Fault.OVERLOADED, "the server ran out of resources", retryable=True)
        if reason not in _STOPS:
            raise bad_response(f"the response ended for an unknown reason: {reason!r}")
        return Stop.REFUSAL if self._has_refused else _STOPS[reason]


def _add_piece(blocks: list[JsonObject], piece: JsonObject) -> None:
    """A block comes in pieces, with its signature last. Its growing fields are kept as lists."""
    last = blocks[-1] if blocks else None
    if (
        last is None
        or "data" in piece
        or last.get("signature")
        or any(last.get(name) != piece.get(name) for name in ("type", "index"))
    ):
        blocks.append(last := {})
    for name, value in piece.items():
        if name in _GROWING_FIELDS:
            last.setdefault(name, []).append(value)
        elif not last.get(name):
            last[name] = value


def _joined(block: JsonObject) -> JsonObject:
    return block | {name: well_formed("".join(block[name])) for name in _GROWING_FIELDS if name in block}


def _usage(usage: JsonObject) -> Usage:
    prompt, details = count(usage, "prompt_tokens"), usage.get("prompt_tokens_details")
    return Usage(
        input_tokens=prompt,
        # xAI and Google count reasoning in the total only.
        output_tokens=max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt),
        cache_read_tokens=count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens"),
        cache_write_tokens=count(details, "cache_write_tokens")
        or count(usage, "cache_creation_input_tokens"),
        reasoning_tokens=count(usage.get("completion_tokens_details"), "reasoning_tokens"),
    )
