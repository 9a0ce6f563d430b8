"""Google's `streamGenerateContent`."""

import re
from base64 import b64encode
from urllib.parse import unquote

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.usage import Usage
from turnwheel_worker.testing.scripted.conversation import Conversation, RefusedError, require
from turnwheel_worker.testing.scripted.dialect import Cue, Dialect, Stream, as_object, encode, new_id, paced
from turnwheel_worker.testing.scripted.request import ScriptedRequest
from turnwheel_worker.testing.scripted.script import Failure, FailureKind, Reply

_ENDPOINT = re.compile(
    r"/v1(?:beta|beta1/projects/.+/publishers/google)?/models/([^/:?]+):streamGenerateContent\?alt=sse"
)
_SKIP = b"skip_thought_signature_validator"
_FOREIGN_CALL_SIGNATURES = (_SKIP.decode(), b64encode(_SKIP).decode())
_FINISH_REASONS = {"end": "STOP", "truncated": "MAX_TOKENS", "refusal": "SAFETY"}
# Google words a rate limit and a spent quota alike. Only the quota's id tells them apart.
_EXHAUSTED = (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota. Check your plan and billing.")
_QUOTA_IDS = {
    "rate_limit": "GenerateRequestsPerMinutePerProjectPerModel",
    "quota": "GenerateRequestsPerDayPerProjectPerModel",
}
_ERRORS: dict[FailureKind, tuple[int, str, str]] = {
    "rate_limit": _EXHAUSTED,
    "overloaded": (503, "UNAVAILABLE", "The model is overloaded."),
    "server_error": (500, "INTERNAL", "An internal error has occurred."),
    "quota": _EXHAUSTED,
    "authentication": (400, "INVALID_ARGUMENT", "API key not valid."),
    "context": (
        400,
        "INVALID_ARGUMENT",
        "The input token count (1048577) exceeds the maximum number of tokens allowed (1048576).",
    ),
    "rejected": (400, "INVALID_ARGUMENT", "The script rejected this request."),
}


class Google(Dialect):
    name = "google"
    key_variable = "GEMINI_API_KEY"
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    key_header = "x-goog-api-key"

    def requested_model(self, path: str, body: JsonObject) -> str:
        if endpoint := _ENDPOINT.fullmatch(path):
            return unquote(endpoint[1])
        raise RefusedError(f"{path} is not scripted")

    def read(self, body: JsonObject) -> Conversation:
        conversation = Conversation(tool_name=r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", call_id=r".+")
        if "systemInstruction" in body:
            conversation.instructions = "\n".join(_texts(body["systemInstruction"]["parts"]))
        for tool in body.get("tools", ()):
            for declaration in tool.get("functionDeclarations", ()):
                conversation.offer_tool(declaration["name"], declaration.get("parametersJsonSchema"))
        calls: list[JsonObject] = []
        unsigned_prompt = None
        for content in body["contents"]:
            parts = content["parts"]
            require(parts, "contents.parts must not be empty")
            if content.get("role") == "model":
                calls = self._read_response(parts, conversation)
                if calls and not next(p for p in parts if "functionCall" in p).get("thoughtSignature"):
                    unsigned_prompt = len(conversation.prompts)
            else:
                _read_user(parts, calls, conversation)
                calls = []
        # Google checks the calls since the last prompt only.
        require(unsigned_prompt != len(conversation.prompts), "a function call has no thought_signature")
        return conversation

    def _read_response(self, parts: list[JsonObject], conversation: Conversation) -> list[JsonObject]:
        conversation.add_response()
        for part in parts:
            if signature := part.get("thoughtSignature"):
                valid = signature == self._signature(part) or signature in _FOREIGN_CALL_SIGNATURES
                require(valid, "corrupted thought signature")
        # Ids are optional here, so a call without one is given one.
        calls = [{"id": new_id("call-"), **p["functionCall"]} for p in parts if "functionCall" in p]
        for call in calls:
            conversation.add_call(call["id"], call["name"], call.get("args", {}))
        return calls

    def _signature(self, part: JsonObject) -> str:
        call = part.get("functionCall")
        return self.sign([call["name"], call.get("args", {})] if call else "text")

    def stream(self, request: ScriptedRequest, reply: Reply, usage: Usage) -> Stream:
        response_id = new_id("")

        def chunk(*parts: JsonObject, **candidate: object) -> JsonObject:
            return {
                "candidates": [{"content": {"role": "model", "parts": parts}, "index": 0, **candidate}],
                "usageMetadata": {"promptTokenCount": usage.input_tokens},
                "modelVersion": reply.model or request.model,
                "responseId": response_id,
            }

        def signed(part: JsonObject) -> JsonObject:
            return {**part, "thoughtSignature": self._signature(part)}

        if reply.reasoning:
            yield chunk({"text": reply.reasoning, "thought": True})
        yield from paced(chunk({"text": text}) for text in reply.chunks)
        yield Cue.AFTER_TEXT
        ending: JsonObject = {"finishReason": _FINISH_REASONS[reply.stop]}
        inputs = [as_object(call.arguments) for call in reply.calls]
        if None not in inputs:
            for position, (call, input) in enumerate(zip(reply.calls, inputs, strict=True)):
                part = {"functionCall": {"id": new_id(""), "name": call.name, "args": input}}
                yield chunk(part if position else signed(part))
        elif reply.stop == "end":
            # Google parses arguments itself, and sends no call when it cannot.
            ending["finishReason"] = "MALFORMED_FUNCTION_CALL"
        if usage.web_searches:
            queries = [f"scripted {number}" for number in range(usage.web_searches)]
            ending["groundingMetadata"] = {"webSearchQueries": queries}
        yield Cue.BEFORE_END
        last = signed({"text": ""}) if reply.reasoning and not reply.calls else {"text": ""}
        yield chunk(last, **ending) | {
            "usageMetadata": {
                "promptTokenCount": usage.input_tokens,
                "cachedContentTokenCount": usage.cache_read_tokens,
                "candidatesTokenCount": usage.output_tokens - usage.reasoning_tokens,
                "thoughtsTokenCount": usage.reasoning_tokens,
                "totalTokenCount": usage.input_tokens + usage.output_tokens,
            }
        }

    def error(self, failure: Failure, message: str | None = None) -> tuple[int, JsonObject]:
        code, status, usual_message = _ERRORS[failure.kind]
        details: dict[str, JsonObject] = {}
        if failure.kind == "authentication":
            details["ErrorInfo"] = {"reason": "API_KEY_INVALID", "domain": "googleapis.com"}
        if failure.kind in _QUOTA_IDS:
            details["QuotaFailure"] = {"violations": [{"quotaId": _QUOTA_IDS[failure.kind]}]}
        if failure.retry_after is not None:
            details["RetryInfo"] = {"retryDelay": f"{failure.retry_after:g}s"}
        typed = [{"@type": f"type.googleapis.com/google.rpc.{kind}", **d} for kind, d in details.items()]
        return code, {
            "error": {"code": code, "message": message or usual_message, "status": status, "details": typed}
        }

    def frame(self, event: JsonObject, position: int) -> bytes:
        return b"data: %s\r\n\r\n" % encode(event)


def _read_user(parts: list[JsonObject], calls: list[JsonObject], conversation: Conversation) -> None:
    results = [part["functionResponse"] for part in parts if "functionResponse" in part]
    require(
        len(results) == len(calls),
        f"the number of function responses ({len(results)}) must equal the number of calls ({len(calls)})",
    )
    for call, result in zip(calls, results, strict=True):
        matches = result["name"] == call["name"] and result.get("id", call["id"]) == call["id"]
        require(matches, "function responses must be in the order of their calls")
        response = result["response"]
        value = response.get("error", response.get("output", response))
        text = value if isinstance(value, str) else dumps(value).decode()
        conversation.add_result(call["id"], text, is_error="error" in response)
    if _texts(parts) or not results:
        conversation.add_prompt(_texts(parts))


def _texts(parts: list[JsonObject]) -> list[str]:
    return [part["text"] for part in parts if "text" in part]
