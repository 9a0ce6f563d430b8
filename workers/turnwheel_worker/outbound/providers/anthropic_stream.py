"""Reads a Messages API stream."""

import os
from collections import defaultdict
from collections.abc import Sequence

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.usage import Usage
from turnwheel_worker.outbound.providers.exchange import ModelResponse, Stop
from turnwheel_worker.outbound.providers.failures import bad_response, stream_failure
from turnwheel_worker.outbound.providers.messages import AssistantMessage, Call
from turnwheel_worker.outbound.providers.reader import (
    StreamReader,
    as_text,
    citation,
    count,
    cut_short,
    distinct,
    make_call,
    storable,
    without_nulls,
)

_STOPS = {
    # A proxy may give no reason. The message has been closed all the same.
    None: Stop.END,
    "end_turn": Stop.END,
    "tool_use": Stop.END,
    "stop_sequence": Stop.END,
    "pause_turn": Stop.PAUSE,
    "max_tokens": Stop.TRUNCATED,
    "model_context_window_exceeded": Stop.CONTEXT_FULL,
    "refusal": Stop.REFUSAL,
}
_EMPTY_BLOCKS: dict[str, JsonObject] = {"text": {"text": ""}, "thinking": {"thinking": ""}}


class AnthropicReader(StreamReader):
    event_names = frozenset(
        {
            b"message_start",
            b"content_block_start",
            b"content_block_delta",
            b"message_delta",
            b"message_stop",
            b"error",
        }
    )

    def __init__(self, provider: str, requested_model: str) -> None:
        super().__init__(provider, requested_model)
        self._blocks: dict[int, JsonObject] = {}
        #: The pieces of each block's streamed fields.
        self._pieces: dict[int, defaultdict[str, list[str]]] = {}
        self._counts: JsonObject = {}
        self._stop_reason: str | None = None

    def _take(self, event: JsonObject, kind: str) -> None:
        match kind:
            case "content_block_delta":
                self._extend(event.get("index"), event.get("delta") or {})
            case "content_block_start":
                self._start(event.get("index"), event["content_block"])
            case "message_start":
                message = event.get("message") or {}
                self._note_model(message.get("model"))
                self._note_usage(message.get("usage"))
                self._stop_reason = message.get("stop_reason")
                for block in message.get("content") or ():
                    self._start(None, block)
            case "message_delta":
                self._stop_reason = (event.get("delta") or {}).get("stop_reason") or self._stop_reason
                self._note_usage(event.get("usage"))
            case "message_stop":
                self.ended = True
            case _ if kind == "error" or event.get("error"):
                raise stream_failure(event)

    def _start(self, index: int | None, block: JsonObject) -> None:
        index = len(self._blocks) if index is None else index
        self._blocks[index] = block = _EMPTY_BLOCKS.get(as_text(block["type"]), {}) | without_nulls(block)
        self._pieces[index] = defaultdict(list)
        self._emit("assistant", block["type"] == "text" and block["text"])
        self._emit("reasoning", block["type"] == "thinking" and block["thinking"])

    def _extend(self, index: int | None, delta: JsonObject) -> None:
        index = next(reversed(self._blocks), 0) if index is None else index
        pieces = self._pieces[index]
        if text := delta.get("text"):
            pieces["text"].append(text)
            self._emit("assistant", text)
        elif text := delta.get("thinking"):
            pieces["thinking"].append(text)
            self._emit("reasoning", text)
        elif text := delta.get("partial_json"):
            pieces["input"].append(text)
        elif text := delta.get("signature"):
            pieces["signature"].append(text)
        elif source := delta.get("citation"):
            self._blocks[index].setdefault("citations", []).append(source)

    def _note_usage(self, usage: JsonObject | None) -> None:
        # The figures are running totals, so the latest replaces the one before.
        counts = self._counts
        counts.update(without_nulls(usage))
        read, written = count(counts, "cache_read_input_tokens"), count(counts, "cache_creation_input_tokens")
        self.usage = Usage(
            input_tokens=count(counts, "input_tokens") + read + written,
            output_tokens=count(counts, "output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
            reasoning_tokens=count(counts.get("output_tokens_details"), "thinking_tokens"),
            web_searches=count(counts.get("server_tool_use"), "web_search_requests"),
        )

    def _response(self) -> ModelResponse:
        if not self.ended:
            raise cut_short()
        if self._stop_reason not in _STOPS:
            raise bad_response(f"the model stopped for an unknown reason: {self._stop_reason!r}")
        stop = _STOPS[self._stop_reason]

        last = next(reversed(self._blocks), None)
        calls = [
            self._assemble(index, truncated=index == last and stop not in (Stop.END, Stop.PAUSE))
            for index in self._blocks
        ]
        blocks = storable(list(self._blocks.values()))
        if stop is not Stop.PAUSE and not any(calls):
            blocks = without_open_searches(blocks)
        texts = [block for block in blocks if block["type"] == "text"]
        message = AssistantMessage(
            self.provider,
            self.model,
            text="".join(block["text"] for block in texts),
            calls=tuple(filter(None, calls)),
            native=tuple(blocks),
        )
        citations = distinct(
            citation(source.get("url"), source.get("title"), source.get("cited_text"))
            for block in texts
            for source in block.get("citations") or ()
        )
        return ModelResponse(message, stop, self.usage, citations)

    def _assemble(self, index: int, *, truncated: bool) -> Call | None:
        """Join the block's pieces into it, and return the call that it makes, if any."""
        block = self._blocks[index]
        streamed = {field: "".join(pieces) for field, pieces in self._pieces[index].items()}
        arguments = streamed.pop("input", "")
        for field, text in streamed.items():
            block[field] = (block.get(field) or "") + text
        if block["type"] != "tool_use":
            if arguments:
                block["input"] = make_call("", None, arguments).input
            return None
        if not arguments and block.get("input"):
            arguments = dumps(block["input"]).decode()
        block["id"] = block.get("id") or f"toolu_{os.urandom(12).hex()}"
        name, call_id = storable([block["name"], as_text(block["id"])])
        call = make_call(name, call_id, arguments, truncated=truncated)
        block["input"] = call.input
        return call


def without_open_searches(blocks: Sequence[JsonObject]) -> list[JsonObject]:
    """The blocks without server tool calls that have no result among them."""
    answered = {str(block.get("tool_use_id")) for block in blocks}
    return [
        block for block in blocks if block["type"] != "server_tool_use" or str(block.get("id")) in answered
    ]
