"""The Responses API of OpenAI and xAI."""

import time

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.usage import Usage
from turnwheel_worker.outbound.providers.adapter import ATTACHMENTS, ERROR_MARK
from turnwheel_worker.testing.scripted.conversation import Conversation, require
from turnwheel_worker.testing.scripted.dialect import Cue, Dialect, Stream, as_object, new_id
from turnwheel_worker.testing.scripted.request import ScriptedRequest
from turnwheel_worker.testing.scripted.responses_output import Output
from turnwheel_worker.testing.scripted.script import Failure, FailureKind, Reply

_LONE_REASONING = "an item of type 'reasoning' was provided without its required following item"

_OPENAI_ERRORS: dict[FailureKind, tuple[int, str, str | None, str]] = {
    "rate_limit": (429, "requests", "rate_limit_exceeded", "Rate limit reached for requests."),
    "overloaded": (503, "service_unavailable_error", "server_is_overloaded", "The server is overloaded."),
    "server_error": (500, "server_error", "server_error", "The server had an error."),
    "quota": (429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."),
    "authentication": (401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided."),
    "context": (
        400,
        "invalid_request_error",
        "context_length_exceeded",
        "Your input exceeds the context window of this model.",
    ),
    "rejected": (400, "invalid_request_error", None, "The script rejected this request."),
}
_XAI_ERRORS: dict[FailureKind, tuple[int, str, str]] = {
    "rate_limit": (429, "resource-exhausted", "Too many requests."),
    "overloaded": (503, "unavailable", "The model is at capacity."),
    "server_error": (500, "internal", "Internal error."),
    "quota": (
        429,
        "resource-exhausted",
        "Your team has either used all available credits or reached its monthly spending limit.",
    ),
    "authentication": (400, "invalid-argument", "Incorrect API key provided."),
    "context": (
        400,
        "invalid-argument",
        "This model's maximum prompt length is 500000 but the request contains 500001 tokens.",
    ),
    "rejected": (400, "invalid-argument", "The script rejected this request."),
}


class OpenAI(Dialect):
    name = "openai"
    key_variable = "OPENAI_API_KEY"
    url_variable = "OPENAI_BASE_URL"
    version_path = "/v1"
    endpoint = "/v1/responses"

    def read(self, body: JsonObject) -> Conversation:
        conversation = Conversation(tool_name=r"[a-zA-Z0-9_-]{1,64}", call_id=r".{1,64}")
        conversation.instructions = body.get("instructions")
        for tool in body.get("tools", ()):
            if tool["type"] == "function":
                conversation.offer_tool(tool["name"], tool.get("parameters"))
        items = body["input"]
        responding = after_reasoning = False
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            kind = item.get("role") or item["type"]
            from_model = kind not in ("user", "system", "developer", "function_call_output")
            require(from_model or not after_reasoning, _LONE_REASONING)
            if from_model and not responding:
                conversation.add_response()
            self._read_item(kind, item, conversation)
            responding, after_reasoning = from_model, kind == "reasoning"
        require(not after_reasoning, _LONE_REASONING)
        return conversation

    def _read_item(self, kind: str, item: JsonObject, conversation: Conversation) -> None:
        match kind:
            case "user":
                texts = texts_in(item["content"])
                if not (conversation.results and texts and texts[0].startswith(ATTACHMENTS)):
                    conversation.add_prompt(texts)
            case "system" | "developer":
                conversation.instructions = "\n".join(texts_in(item["content"]))
            case "reasoning":
                require(item.get("encrypted_content"), "a reasoning item is not stored and has no content")
                signed = item["encrypted_content"] == self.sign("".join(texts_in(item["summary"])))
                require(signed, "the encrypted content of a reasoning item could not be verified")
            case "function_call":
                require(item.get("id", "fc").startswith("fc"), "a function_call's id must begin with 'fc'")
                input = as_object(item["arguments"])
                conversation.add_call(
                    item["call_id"], item["name"], item["arguments"] if input is None else input
                )
            case "function_call_output":
                text = "\n".join(texts_in(item["output"]))
                is_error = text.startswith(ERROR_MARK)
                conversation.add_result(item["call_id"], text.removeprefix(ERROR_MARK), is_error=is_error)

    def stream(self, request: ScriptedRequest, reply: Reply, usage: Usage) -> Stream:
        response = {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "model": reply.model or request.model,
            "status": "in_progress",
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "error": None,
            "incomplete_details": None,
            "usage": None,
        }
        yield {"type": "response.created", "response": response}
        output = Output()
        for _ in range(usage.web_searches):
            yield from output.search()
        if reply.reasoning:
            included = "reasoning.encrypted_content" in request.body.get("include", ())
            yield from output.reasoning(reply.reasoning, self.sign(reply.reasoning) if included else None)
        if reply.stop == "refusal":
            yield from output.refusal(reply.chunks or ["I can't help with that."])
        elif reply.chunks:
            yield from output.text(reply.chunks, phase="commentary" if reply.calls else "final_answer")
        yield Cue.AFTER_TEXT
        truncated = reply.stop == "truncated"
        for position, call in enumerate(reply.calls, start=1):
            yield from output.call(call, complete=not truncated or position < len(reply.calls))
        yield Cue.BEFORE_END
        status = "incomplete" if truncated else "completed"
        ending = {
            "status": status,
            "output": output.items,
            "incomplete_details": {"reason": "max_output_tokens"} if truncated else None,
            "usage": self._usage(usage),
        }
        yield {"type": f"response.{status}", "response": response | ending}

    def _usage(self, usage: Usage) -> JsonObject:
        return {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": {
                "cached_tokens": usage.cache_read_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
            },
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
            "total_tokens": usage.input_tokens + usage.output_tokens,
        }

    def error(self, failure: Failure, message: str | None = None) -> tuple[int, JsonObject]:
        status, kind, code, usual_message = _OPENAI_ERRORS[failure.kind]
        return status, {
            "error": {"message": message or usual_message, "type": kind, "param": None, "code": code}
        }

    def error_event(self, failure: Failure) -> JsonObject:
        # No error inside an xAI stream is on record, so it takes OpenAI's shape too.
        return {"type": "error", **OpenAI.error(self, failure)[1]}

    def frame(self, event: JsonObject, position: int) -> bytes:
        return super().frame({**event, "sequence_number": position}, position)


class XAI(OpenAI):
    name = "xai"
    key_variable = "XAI_API_KEY"
    url_variable = "XAI_BASE_URL"

    def error(self, failure: Failure, message: str | None = None) -> tuple[int, JsonObject]:
        status, code, usual_message = _XAI_ERRORS[failure.kind]
        return status, {"code": code, "error": message or usual_message}


def texts_in(content: str | list[JsonObject]) -> list[str]:
    return [content] if isinstance(content, str) else [part["text"] for part in content if "text" in part]
