"""Anthropic's Messages API."""

import re
from collections.abc import Iterable
from itertools import count
from urllib.parse import unquote

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.usage import Usage
from turnwheel_worker.testing.scripted.conversation import Conversation, RefusedError, require
from turnwheel_worker.testing.scripted.dialect import Cue, Dialect, Stream, halves, new_id, paced
from turnwheel_worker.testing.scripted.request import ScriptedRequest
from turnwheel_worker.testing.scripted.script import Failure, FailureKind, Reply

_ERRORS: dict[FailureKind, tuple[int, str, str]] = {
    "rate_limit": (429, "rate_limit_error", "This request would exceed your rate limit."),
    "overloaded": (529, "overloaded_error", "Overloaded"),
    "server_error": (500, "api_error", "Internal server error"),
    "quota": (400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
    "authentication": (401, "authentication_error", "invalid x-api-key"),
    "context": (400, "invalid_request_error", "prompt is too long: 1000001 tokens > 1000000 maximum"),
    "rejected": (400, "invalid_request_error", "The script rejected this request."),
}
_STOP_REASONS = {"end": "end_turn", "truncated": "max_tokens", "refusal": "refusal", "pause": "pause_turn"}


class Anthropic(Dialect):
    name = "anthropic"
    key_variable = "ANTHROPIC_API_KEY"
    url_variable = "ANTHROPIC_BASE_URL"
    key_header = "x-api-key"
    endpoint = "/v1/messages"

    def requested_model(self, path: str, body: JsonObject) -> str:
        if on_vertex := re.fullmatch(
            r"/v1/projects/.+/publishers/anthropic/models/(.+):streamRawPredict", path
        ):
            require("anthropic_version" in body and "model" not in body, "the body must not name the model")
            path, body = self.endpoint, body | {"model": unquote(on_vertex[1])}
        return super().requested_model(path, body)

    def read(self, body: JsonObject) -> Conversation:
        require("max_tokens" in body, "max_tokens is required")
        conversation = Conversation(tool_name=r"[a-zA-Z0-9_-]{1,128}", call_id=r"[a-zA-Z0-9_-]+")
        if body.get("system"):
            conversation.instructions = "\n".join(_texts(_blocks(body["system"])))
        for tool in body.get("tools", ()):
            if tool.get("type", "custom") == "custom":
                conversation.offer_tool(tool["name"], tool["input_schema"])
        open_search = None
        for message in body["messages"]:
            require(message["content"], "all messages must have non-empty content")
            blocks = _blocks(message["content"])
            if message["role"] == "assistant":
                open_search = self._read_response(blocks, open_search, conversation)
            else:
                require(message["role"] == "user", f"unexpected role {message['role']!r}")
                require(not open_search, f"server_tool_use {open_search} has no web_search_tool_result")
                _read_user(blocks, conversation)
        return conversation

    def _read_response(
        self, blocks: list[JsonObject], open_search: str | None, conversation: Conversation
    ) -> str | None:
        """Read an assistant message, and name the search that it leaves unanswered."""
        conversation.add_response()
        _texts(blocks)
        for position, block in enumerate(blocks):
            match block["type"]:
                case "tool_use":
                    require(isinstance(block["input"], dict), "tool_use.input must be an object")
                    conversation.add_call(block["id"], block["name"], block["input"])
                case "thinking":
                    signed = block["signature"] == self.sign(block["thinking"])
                    require(signed, "invalid signature in thinking block")
                case "redacted_thinking":
                    raise RefusedError("invalid data in redacted_thinking block")
                case "server_tool_use":
                    open_search = block["id"]
                case "web_search_tool_result":
                    require(block["tool_use_id"] == open_search, "a search result follows no server_tool_use")
                    open_search = None
                    if position:  # The client joined a paused response and its continuation.
                        conversation.add_response()
        return open_search

    def stream(self, request: ScriptedRequest, reply: Reply, usage: Usage) -> Stream:
        tokens = {
            "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
            "cache_read_input_tokens": usage.cache_read_tokens,
            "cache_creation_input_tokens": usage.cache_write_tokens,
        }
        yield {
            "type": "message_start",
            "message": {
                "id": new_id("msg_"),
                "type": "message",
                "role": "assistant",
                "model": reply.model or request.model,
                "content": [],
                "stop_reason": None,
                "stop_sequence": None,
                "usage": {**tokens, "output_tokens": min(1, usage.output_tokens)},
            },
        }
        yield {"type": "ping"}
        yield from self._content(request, reply)
        yield Cue.BEFORE_END
        stop_reason = "tool_use" if reply.calls and reply.stop == "end" else _STOP_REASONS[reply.stop]
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": stop_reason, "stop_sequence": None},
            "usage": {
                **tokens,
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
                "server_tool_use": {"web_search_requests": usage.web_searches, "web_fetch_requests": 0},
            },
        }
        yield {"type": "message_stop"}

    def _content(self, request: ScriptedRequest, reply: Reply) -> Stream:
        indexes = count()

        def block(start: JsonObject, deltas: Iterable[JsonObject] = ()) -> Stream:
            index = next(indexes)
            yield {"type": "content_block_start", "index": index, "content_block": start}
            events = ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield from paced(events) if start["type"] == "text" else events
            yield {"type": "content_block_stop", "index": index}

        def use(kind: str, prefix: str, name: str, arguments: str) -> Stream:
            return block(
                {"type": kind, "id": new_id(prefix), "name": name, "input": {}},
                ({"type": "input_json_delta", "partial_json": half} for half in halves(arguments)),
            )

        last = _blocks(request.body["messages"][-1]["content"])[-1]
        if last["type"] == "server_tool_use":
            yield from block({"type": "web_search_tool_result", "tool_use_id": last["id"], "content": []})
        if reply.reasoning:
            yield from block(
                {"type": "thinking", "thinking": "", "signature": ""},
                [
                    {"type": "thinking_delta", "thinking": reply.reasoning},
                    {"type": "signature_delta", "signature": self.sign(reply.reasoning)},
                ],
            )
        if chunks := reply.chunks:
            yield from block(
                {"type": "text", "text": ""}, ({"type": "text_delta", "text": c} for c in chunks)
            )
        yield Cue.AFTER_TEXT
        for call in reply.calls:
            yield from use("tool_use", "toolu_", call.name, call.arguments)
        if reply.stop == "pause":
            yield from use("server_tool_use", "srvtoolu_", "web_search", '{"query": "scripted"}')

    def error(self, failure: Failure, message: str | None = None) -> tuple[int, JsonObject]:
        status, kind, usual_message = _ERRORS[failure.kind]
        error = {"type": kind, "message": message or usual_message}
        return status, {"type": "error", "error": error, "request_id": new_id("req_")}


def _read_user(blocks: list[JsonObject], conversation: Conversation) -> None:
    results = [block for block in blocks if block["type"] == "tool_result"]
    require(blocks[: len(results)] == results, "tool_result blocks must come first in their message")
    for result in results:
        is_error = result.get("is_error", False)
        content = result.get("content")
        require(content or not is_error, "tool_result content cannot be empty if is_error is true")
        text = content if isinstance(content, str) else "\n".join(_texts(content or []))
        conversation.add_result(result["tool_use_id"], text, is_error=is_error)
    if rest := blocks[len(results) :]:
        conversation.add_prompt(_texts(rest))


def _blocks(content: str | list[JsonObject]) -> list[JsonObject]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _texts(blocks: list[JsonObject]) -> list[str]:
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    require(all(text.strip() for text in texts), "text content blocks must contain non-whitespace text")
    return texts
