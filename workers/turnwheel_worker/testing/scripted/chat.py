"""Chat Completions, as a gateway speaks it: with signed reasoning, and usage after the finish reason."""

import time
from collections.abc import Iterator

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.transcript import prose
from turnwheel.usage import Usage
from turnwheel_worker.outbound.providers.adapter import ATTACHMENTS, ERROR_MARK
from turnwheel_worker.testing.scripted.conversation import Conversation, RefusedError, require
from turnwheel_worker.testing.scripted.dialect import (
    Cue,
    Dialect,
    Stream,
    as_object,
    encode,
    halves,
    new_id,
    paced,
)
from turnwheel_worker.testing.scripted.request import ScriptedRequest
from turnwheel_worker.testing.scripted.responses import OpenAI, texts_in
from turnwheel_worker.testing.scripted.script import Failure, Reply

_FINISH_REASONS = {"truncated": "length", "refusal": "content_filter"}


class Chat(Dialect):
    name = "chat"
    key_variable = "SCRIPTED_CHAT_API_KEY"
    url_variable = "SCRIPTED_CHAT_BASE_URL"
    version_path = "/v1"
    endpoint = "/v1/chat/completions"

    def read(self, body: JsonObject) -> Conversation:
        conversation = Conversation(tool_name=r"[a-zA-Z0-9_-]{1,64}", call_id=r".{1,40}")
        require("tool_choice" not in body or body.get("tools"), "tool_choice is allowed only with tools")
        for tool in body.get("tools", ()):
            conversation.offer_tool(tool["function"]["name"], tool["function"].get("parameters"))
        for message in body["messages"]:
            texts = texts_in(message.get("content") or [])
            match message["role"]:
                case "system" | "developer":
                    require(not conversation.prompts, "a system message must come first")
                    conversation.instructions = "\n".join(texts)
                case "user":
                    if not (conversation.results and texts and texts[0].startswith(ATTACHMENTS)):
                        conversation.add_prompt(texts)
                case "assistant":
                    if message != {"role": "assistant", "content": prose.FILLER}:
                        self._read_response(message, conversation)
                case "tool":
                    require(isinstance(text := message["content"], str), "a tool message takes only text")
                    is_error = text.startswith(ERROR_MARK)
                    conversation.add_result(
                        message["tool_call_id"], text.removeprefix(ERROR_MARK), is_error=is_error
                    )
                case role:
                    raise RefusedError(f"{role!r} is not a role")
        return conversation

    def _read_response(self, message: JsonObject, conversation: Conversation) -> None:
        require(message.get("content") or message.get("tool_calls"), "an assistant message cannot be empty")
        conversation.add_response()
        for detail in message.get("reasoning_details") or ():
            is_signed = detail.get("signature") == self.sign(detail["text"])
            require(is_signed, "a signature in reasoning_details could not be verified")
        for call in message.get("tool_calls") or ():
            if (input := as_object(call["function"]["arguments"])) is None:
                raise RefusedError("the arguments of a call must be a JSON object")
            conversation.add_call(call["id"], call["function"]["name"], input)

    def stream(self, request: ScriptedRequest, reply: Reply, usage: Usage) -> Stream:
        head = {
            "id": new_id("chatcmpl-"),
            "object": "chat.completion.chunk",
            "created": int(time.time()),
            "model": reply.model or request.model,
        }

        def chunk(delta: JsonObject, finish_reason: str | None = None) -> JsonObject:
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

        yield chunk({"role": "assistant", "content": ""})
        yield from map(chunk, self._reasoning(reply.reasoning))
        yield from paced(chunk({"content": text}) for text in reply.chunks)
        yield Cue.AFTER_TEXT
        yield from (chunk({"tool_calls": [fragment]}) for fragment in _call_fragments(reply))
        yield Cue.BEFORE_END
        yield chunk({}, _FINISH_REASONS.get(reply.stop, "tool_calls" if reply.calls else "stop"))
        yield head | {"choices": [], "usage": _usage(usage)}

    def _reasoning(self, text: str) -> Iterator[JsonObject]:
        detail = {"type": "reasoning.text", "index": 0}
        for piece in filter(None, halves(text)):
            yield {"reasoning": piece, "reasoning_details": [detail | {"text": piece}]}
        if text:
            yield {"reasoning_details": [detail | {"signature": self.sign(text)}]}

    def error(self, failure: Failure, message: str | None = None) -> tuple[int, JsonObject]:
        return OpenAI().error(failure, message)

    def frame(self, event: JsonObject, position: int) -> bytes:
        return b"data: %s\n\n" % encode(event)

    def closing_frames(self) -> list[bytes]:
        return [b"data: [DONE]\n\n"]


def _call_fragments(reply: Reply) -> Iterator[JsonObject]:
    for index, call in enumerate(reply.calls):
        function = {"name": call.name, "arguments": ""}
        yield {"index": index, "id": new_id("call_"), "type": "function", "function": function}
        is_cut = reply.stop == "truncated" and index == len(reply.calls) - 1
        for piece in halves(call.arguments)[: 1 if is_cut else 2]:
            yield {"index": index, "function": {"arguments": piece}}


def _usage(usage: Usage) -> JsonObject:
    cached = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": cached,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
