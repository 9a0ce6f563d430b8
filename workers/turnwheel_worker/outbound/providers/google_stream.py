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
    without_nulls,
)

MAX_CONTINUATIONS = 8

_FILTERED = (
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "PUP_LIMITED_DISABLED",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
    "ESCALATION",
    "MODEL_ARMOR",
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
        self._counts: JsonObject = {}

    def _take(self, event: JsonObject, kind: str) -> None:
        if event.get("error"):
            self._after_events()
            raise stream_failure(event)
        self._note_model(event.get("modelVersion"))
        if (feedback := event.get("promptFeedback")) and feedback.get("blockReason"):
            self._finish_reason = "SAFETY"
        if (candidates := event.get("candidates")) and candidates[0]:
            self._take_candidate(candidates[0])
        # The figures are running totals, and an event may have only some of them.
        if usage := event.get("usageMetadata"):
            self._counts.update(without_nulls(usage) if None in usage.values() else usage)

    def _after_events(self) -> None:
        counts = self._counts
        thoughts = count(counts, "thoughtsTokenCount")
        self.usage = self._earlier_usage + Usage(
            input_tokens=count(counts, "promptTokenCount") + count(counts, "toolUsePromptTokenCount"),
            output_tokens=count(counts, "candidatesTokenCount") + thoughts,
            cache_read_tokens=count(counts, "cachedContentTokenCount"),
            reasoning_tokens=thoughts,
        )

    def _take_candidate(self, candidate: JsonObject) -> None:
        for part in (candidate.get("content") or {}).get("parts") or ():
            if not part or None in part.values():
                part = without_nulls(part)
            self._parts.append(part)
            self._emit("reasoning" if part.get("thought") else "assistant", part.get("text"))
            # A search that is followed by a function call shows here, with no grounding metadata.
            if search := part.get("toolCall"):
                self._note_queries((search.get("args") or {}).get("queries"))
        if grounding := candidate.get("groundingMetadata"):
            self._take_grounding(grounding)
        if (reason := candidate.get("finishReason")) and reason != "FINISH_REASON_UNSPECIFIED":
            self._finish_reason = as_text(reason)
        if token := candidate.get("continuationToken"):
            self._token = as_text(token)

    def _take_grounding(self, grounding: JsonObject) -> None:
        self._note_queries(grounding.get("webSearchQueries"))
        for chunk in grounding.get("groundingChunks") or ():
            if web := chunk.get("web"):
                self._citations.append(citation(web.get("uri"), web.get("title")))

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
        self._earlier_usage, self._counts = self.usage, {}  # Each request is billed on its own.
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
