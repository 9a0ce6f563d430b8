"""Reads a `streamGenerateContent` stream."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.usage import Usage
from turnwheel_worker.outbound.providers.exchange import Fault, ModelResponse, ProviderError, Stop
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

MAX_CONTINUATIONS = 8

_FILTERED = (
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "ESCALATION",
    "PUP_LIMITED_DISABLED",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
)
_STOPS = {
    "STOP": Stop.END,
    "MAX_TOKENS": Stop.TRUNCATED,
    "CONTINUATION": Stop.TRUNCATED,
    **dict.fromkeys(_FILTERED, Stop.REFUSAL),
}


class GoogleReader(StreamReader):
    """The stream has no terminal event: usage may follow the finish reason, so it is read to its end."""

    event_names = frozenset({b"error"})

    def __init__(self, provider: str, requested_model: str) -> None:
        super().__init__(provider, requested_model)
        self._parts: list[JsonObject] = []
        self._citations: list[JsonObject] = []
        self._queries: set[str] = set()
        self._finish_reason: str | None = None
        self._token: str | None = None
        self._continuations = 0
        self._earlier_usage = Usage()

    def _take(self, event: JsonObject) -> None:
        if event.get("error"):
            raise stream_failure(event)
        self._note_model(event.get("modelVersion"))
        if (event.get("promptFeedback") or {}).get("blockReason"):
            self._finish_reason = "SAFETY"
        if candidates := event.get("candidates"):
            self._take_candidate(candidates[0])
        if usage := event.get("usageMetadata"):
            thoughts = count(usage, "thoughtsTokenCount")
            self.usage = self._earlier_usage + Usage(
                input_tokens=count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
                output_tokens=count(usage, "candidatesTokenCount") + thoughts,
                cache_read_tokens=count(usage, "cachedContentTokenCount"),
                reasoning_tokens=thoughts,
            )

    def _take_candidate(self, candidate: JsonObject) -> None:
        for part in (candidate.get("content") or {}).get("parts") or ():
            self._parts.append(part)
            if "text" in part:
                self._emit("reasoning" if part.get("thought") else "assistant", part["text"])
            # A search that is followed by a function call shows here, with no grounding metadata.
            self._note_queries(((part.get("toolCall") or {}).get("args") or {}).get("queries"))
        grounding = candidate.get("groundingMetadata") or {}
        self._note_queries(grounding.get("webSearchQueries"))
        for chunk in grounding.get("groundingChunks") or ():
            if web := chunk.get("web"):
                self._citations.append(citation(web.get("uri"), web.get("title")))
        if reason := candidate.get("finishReason"):
            self._finish_reason = as_text(reason)
        if token := candidate.get("continuationToken"):
            self._token = as_text(token)

    def _note_queries(self, queries: Iterable[str] | None) -> None:
        self._queries.update(filter(None, queries or ()))

    def continuation(self) -> JsonObject | None:
        if (
            self._finish_reason != "CONTINUATION"
            or not self._token
            or self._continuations == MAX_CONTINUATIONS
        ):
            return None
        fields = {"continuationToken": self._token}
        self._continuations += 1
        self._finish_reason = self._token = None
        self._earlier_usage = self.usage  # Each request is billed on its own.
        return fields

    def _response(self) -> ModelResponse:
        reason = self._finish_reason
        if reason is None:
            raise cut_short()
        if reason == "MISSING_THOUGHT_SIGNATURE":
            raise ProviderError(Fault.REJECTED, "the history lacks a thought signature")
        if reason not in _STOPS:
            raise bad_response(f"the model stopped without an answer: {reason!r}")
        parts = _joined(self._parts)
        calls = tuple(_call(part["functionCall"]) for part in parts if "functionCall" in part)
        parts = storable(parts)
        text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        return ModelResponse(
            AssistantMessage(self.provider, self.model, text, calls, native=tuple(parts)),
            _STOPS[reason],
            replace(self.usage, web_searches=len(self._queries)),
            distinct(self._citations),
        )


def _call(function: JsonObject) -> Call:
    name, call_id = storable([function["name"], function.get("id") or None])
    call = make_call(name, call_id, dumps(function.get("args") or {}).decode())
    if call.malformed is not None:
        function["args"] = {}
    return call


def _joined(parts: list[JsonObject]) -> list[JsonObject]:
    """Join each run of plain text or plain thought. A signed part stays as it came, even if it is empty."""
    joined = []
    for kind, run in groupby(parts, _plain_kind):
        if kind is None:
            joined += list(run)
        elif text := "".join(part.get("text", "") for part in run):
            joined.append({"text": text, "thought": True} if kind == "thought" else {"text": text})
    return joined


def _plain_kind(part: JsonObject) -> str | None:
    if part.keys() <= {"text", "thought"}:
        return "thought" if part.get("thought") else "text"
    return None
