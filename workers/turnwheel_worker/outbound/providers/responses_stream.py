"""Reads a Responses API stream."""

from turnwheel.plumbing.jsontext import JsonObject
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
)

#: The type of the one item of our own in `native`. Reasoning goes back only to the model that wrote it,
#: and the name that a model answers under is often not the one it is asked for by.
REQUESTED_MODEL = "turnwheel.requested_model"

_INCOMPLETE = {
    "max_output_tokens": Stop.TRUNCATED,
    "max_messages": Stop.TRUNCATED,
    "reasoning_deadline_exceeded": Stop.TRUNCATED,
    "content_filter": Stop.REFUSAL,
}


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
        self._items: dict[int, JsonObject] = {}
        self._stop = Stop.END
        self._has_spoken = False

    def _take(self, event: JsonObject) -> None:
        match event["type"]:
            case "response.output_text.delta" | "response.refusal.delta":
                self._emit("assistant", event["delta"])
                self._has_spoken = True
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._emit("reasoning", event["delta"])
            case "response.output_item.done":
                self._items[event.get("output_index", len(self._items))] = event["item"]
            case "response.completed":
                self._end(event["response"])
            case "response.incomplete":
                self._end(event["response"])
                reason = (event["response"].get("incomplete_details") or {}).get("reason")
                if reason not in _INCOMPLETE:
                    raise bad_response(f"the response is incomplete for an unknown reason: {reason!r}")
                self._stop = _INCOMPLETE[reason]
            case "response.failed":
                self._end(event["response"])
                raise stream_failure(event["response"])
            case "error":
                raise stream_failure(event)

    def _end(self, response: JsonObject) -> None:
        self.ended = True
        self._note_model(response.get("model"))
        # An item that was cut short may appear only here.
        output = response.get("output") or ()
        if len(output) > len(self._items):
            self._items = dict(enumerate(output)) | self._items
        usage = response.get("usage") or {}
        self.usage = Usage(
            input_tokens=count(usage, "input_tokens"),
            output_tokens=count(usage, "output_tokens"),
            cache_read_tokens=count(usage.get("input_tokens_details"), "cached_tokens"),
            cache_write_tokens=count(usage.get("input_tokens_details"), "cache_write_tokens"),
            reasoning_tokens=count(usage.get("output_tokens_details"), "reasoning_tokens"),
            web_searches=count(usage.get("server_side_tool_usage_details"), "web_search_calls")
            or sum(map(_is_search, self._items.values())),
        )

    def _response(self) -> ModelResponse:
        if not self.ended:
            raise cut_short()
        items = storable([self._items[index] for index in sorted(self._items)])
        kinds = [as_text(item["type"]) for item in items]
        messages = [item for item in items if item["type"] == "message"]
        if self._has_spoken and not messages and self._stop is Stop.END:
            raise bad_response("text was streamed, but the response has no message")
        parts = [part for item in messages for part in item["content"]]
        origin = [{"type": REQUESTED_MODEL, "id": self.requested_model}] if "reasoning" in kinds else []
        message = AssistantMessage(
            self.provider,
            self.model,
            text="".join(map(text_of, messages)),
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
        arguments = as_text(item.get("arguments") or "")
        truncated = item.get("status") == "incomplete" or (self._stop is not Stop.END and not arguments)
        return make_call(item["name"], as_text(item["call_id"]), arguments, truncated=truncated)


def text_of(message: JsonObject) -> str:
    fields = {"output_text": "text", "refusal": "refusal"}
    return "".join(part[fields[part["type"]]] for part in message["content"] if part["type"] in fields)


def _is_search(item: JsonObject) -> bool:
    """Opening a page or finding text in one is a `web_search_call` too, but is not billed as a search."""
    return bool(
        item["type"] == "web_search_call" and (item.get("action") or {}).get("type", "search") == "search"
    )
