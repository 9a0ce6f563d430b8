"""Reads a Responses API stream."""

import os
from contextlib import suppress
from operator import itemgetter

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.usage import Usage
from turnwheel_worker.outbound.providers.exchange import ModelResponse, ProviderError, Stop
from turnwheel_worker.outbound.providers.failures import bad_response, stream_failure
from turnwheel_worker.outbound.providers.messages import AssistantMessage, Call
from turnwheel_worker.outbound.providers.reader import (
    MISSHAPEN,
    StreamReader,
    as_text,
    citation,
    count,
    cut_short,
    distinct,
    make_call,
    parse,
    storable,
)

#: The type of the one item of our own in `native`. Reasoning goes back only to the model that wrote it,
#: and the name that a model answers under is often not the one it is asked for by.
REQUESTED_MODEL = "turnwheel.requested_model"

_INCOMPLETE = {
    None: Stop.TRUNCATED,
    "max_output_tokens": Stop.TRUNCATED,
    "max_messages": Stop.TRUNCATED,
    "reasoning_deadline_exceeded": Stop.TRUNCATED,
    "content_filter": Stop.REFUSAL,
}
#: The field that holds the text of each kind of part.
_TEXT_FIELDS = {"output_text": "text", "refusal": "refusal"}


class ResponsesReader(StreamReader):
    event_names = frozenset(
        {
            b"response.output_text.delta",
            b"response.refusal.delta",
            b"response.reasoning_summary_text.delta",
            b"response.reasoning_text.delta",
            b"response.output_item.done",
            b"response.completed",
            b"response.incomplete",
            b"response.failed",
            b"error",
        }
    )

    def __init__(self, provider: str, requested_model: str) -> None:
        super().__init__(provider, requested_model)
        #: By index and id, since a proxy may give several the same index.
        self._streamed: dict[tuple[int, str | None], JsonObject] = {}
        self._items: list[JsonObject] = []
        self._stop = Stop.END
        self._has_spoken = False
        self._failure: ProviderError | None = None

    def _take(self, event: JsonObject, kind: str) -> None:
        match kind:
            case "response.output_text.delta" | "response.refusal.delta":
                if text := event.get("delta"):
                    self._emit("assistant", text)
                    self._has_spoken = True
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._emit("reasoning", event.get("delta"))
            case "response.output_item.done":
                if item := event.get("item"):
                    index = event.get("output_index")
                    self._streamed[len(self._streamed) if index is None else index, item.get("id")] = item
            case "response.completed" | "response.incomplete" | "response.failed":
                response = event.get("response") or {}
                self._end(response)
                self._judge(response, {kind.removeprefix("response."), response.get("status")})
            case _ if kind == "error" or event.get("error"):
                raise stream_failure(event)

    def _take_late(self, data: bytes) -> None:
        with suppress(*MISSHAPEN):
            if self._failure and ((event := parse(data)).get("type") == "error" or event.get("error")):
                raise stream_failure(event)

    def _judge(self, response: JsonObject, statuses: set[str | None]) -> None:
        if "failed" in statuses:
            self._failure = stream_failure(response)
            # Azure leaves the error null, and gives the cause in the next event.
            if response.get("error"):
                raise self._failure
        elif "incomplete" in statuses:
            reason = (response.get("incomplete_details") or {}).get("reason")
            if reason not in _INCOMPLETE:
                raise bad_response(f"the response is incomplete for an unknown reason: {reason!r}")
            self._stop = _INCOMPLETE[reason]

    def _end(self, response: JsonObject) -> None:
        self.ended = True
        self._note_model(response.get("model"))
        streamed = [self._streamed[key] for key in sorted(self._streamed, key=itemgetter(0))]
        output = [item for item in response.get("output") or () if item]
        # An item or a field may be in only one of the two, so items are matched by id and never by place.
        self._items, others = (output, streamed) if len(output) > len(streamed) else (streamed, output)
        twins = {item.get("id"): item for item in others if item.get("id")}
        for item in self._items:
            if (twin := twins.get(item.get("id"))) != item:
                _fill(item, twin)
        usage = response.get("usage") or {}
        self.usage = Usage(
            input_tokens=count(usage, "input_tokens"),
            output_tokens=count(usage, "output_tokens"),
            cache_read_tokens=count(usage.get("input_tokens_details"), "cached_tokens"),
            cache_write_tokens=count(usage.get("input_tokens_details"), "cache_write_tokens"),
            reasoning_tokens=count(usage.get("output_tokens_details"), "reasoning_tokens"),
            web_searches=count(usage.get("server_side_tool_usage_details"), "web_search_calls")
            or sum(map(_is_search, self._items)),
        )

    def _response(self) -> ModelResponse:
        if not self.ended:
            raise cut_short()
        if self._failure:
            raise self._failure
        items = storable(list(map(_completed, self._items)))
        kinds = [as_text(item["type"]) for item in items]
        messages = [item for item in items if item["type"] == "message"]
        text = "".join(map(text_of, messages))
        if self._has_spoken and not text and self._stop is Stop.END:
            raise bad_response("text was streamed, but the response has none")
        parts = [part for item in messages for part in item["content"]]
        origin = [{"type": REQUESTED_MODEL, "id": self.requested_model}] if "reasoning" in kinds else []
        message = AssistantMessage(
            self.provider,
            self.model,
            text=text,
            calls=tuple(self._call(item) for item in items if item["type"] == "function_call"),
            native=(*origin, *items),
        )
        citations = distinct(
            citation(note.get("url"), note.get("title"))
            for part in parts
            for note in part.get("annotations") or ()
        )
        refused = any(part["type"] == "refusal" for part in parts)
        return ModelResponse(message, Stop.REFUSAL if refused else self._stop, self.usage, citations)

    def _call(self, item: JsonObject) -> Call:
        arguments = as_text(item["arguments"])
        truncated = item.get("status") == "incomplete" or (self._stop is not Stop.END and not arguments)
        return make_call(item["name"], as_text(item["call_id"]), arguments, truncated=truncated)


def text_of(message: JsonObject) -> str:
    parts = message["content"]
    return "".join(part[_TEXT_FIELDS[part["type"]]] for part in parts if part["type"] in _TEXT_FIELDS)


def _fill(early: object, late: object) -> None:
    """Give the fields that are empty in `early`, at any depth, their values in `late`."""
    if isinstance(early, dict) and isinstance(late, dict):
        for field, value in late.items():
            if early.get(field):
                _fill(early[field], value)
            elif value:
                early[field] = value
    elif isinstance(early, list) and isinstance(late, list):
        for pair in zip(early, late, strict=False):
            _fill(*pair)


def _completed(item: JsonObject) -> JsonObject:
    """The item, with what it must have to be sent back."""
    if item["type"] == "function_call":
        item["call_id"] = item.get("call_id") or item.get("id") or f"call_{os.urandom(12).hex()}"
        item["arguments"] = item.get("arguments") or ""
    elif item["type"] == "message":
        item["role"] = item.get("role") or "assistant"
        item["content"] = [part for part in item.get("content") or () if part]
        for part in item["content"]:
            if field := _TEXT_FIELDS.get(part["type"]):
                part[field] = part.get(field) or ""
    return item


def _is_search(item: JsonObject) -> bool:
    """Opening a page or finding text in one is a `web_search_call` too, but is not billed as a search."""
    return bool(
        item["type"] == "web_search_call" and (item.get("action") or {}).get("type", "search") == "search"
    )
