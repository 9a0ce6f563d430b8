"""Recorded provider traffic, and what it says, worked out without the adapters.

The recordings belong to other projects, so they live beside the repository. Without them, `load` finds
none and the tests that need them are skipped. In CI they fail instead, if the folder that should hold them
is there.

    for recording in load("anthropic"):
        with recording.serve(chunk_size=61) as server:
            ...  # Run against `server.environ`, and compare with each exchange's `expected`.
"""

import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest

from tests.support.replay import ReplayServer, Reply, anthropic_events, responses_events, sse
from turnwheel.usage import Usage

DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "recordings"
_ARE_EXPECTED = DIRECTORY.exists() or bool(os.environ.get("CI") and DIRECTORY.parent.exists())
needs_recordings = pytest.mark.skipif(not _ARE_EXPECTED, reason="the provider recordings are not here")
#: `load` leaves these out, and each has a test of its own.
CHAT, IMAGE = DIRECTORY / "xai/chat-parallel-tools.json", DIRECTORY / "xai/image-generation.json"

_FAULTS = {
    "anthropic/error-400-context-too-long": "context_exceeded",
    "anthropic/error-401": "provider_authentication",
    "anthropic/error-404-model": "model_not_found",
    "google/error-400-bad-key": "provider_authentication",
    "google/error-429": "provider_rate_limited",
    "openai/error-400-orphan-reasoning": "provider_rejected",
    "openai/error-401": "provider_authentication",
    "openai/error-mid-stream-quota": "provider_quota_exhausted",
    "xai/error-400-bad-key": "provider_authentication",
}
_STOPS = {"max_tokens": "truncated", "incomplete": "truncated", "pause_turn": "pause", "safety": "refusal"}


@dataclass(frozen=True)
class Expected:
    """A response, or else the `fault` that the exchange should raise."""

    fault: str | None = None
    model: str | None = None
    text: str = ""
    #: Pairs of name and input. The input is `None` where the arguments were cut short.
    calls: tuple = ()
    usage: Usage | None = None
    stop: str | None = None


@dataclass(frozen=True)
class Exchange:
    provider: str
    recording: str
    url: str
    #: What another client sent, or `None`.
    request: dict | None
    status: int
    content_type: str
    body: str

    @property
    def model(self):
        """The id of the model that was asked."""
        if self.provider == "google":
            return re.search(r"models/([^:]+):", self.url)[1]
        return (self.request or self.events[0]["response"])["model"]

    @cached_property
    def stream(self):
        """The body, with a reply that was recorded whole turned into the equivalent stream."""
        if self.status != 200 or "event-stream" in self.content_type or "/images/" in self.url:
            return self.body.encode()
        events = {"anthropic": anthropic_events, "google": lambda reply: [reply]}
        return sse(events.get(self.provider, responses_events)(json.loads(self.body)))

    @cached_property
    def events(self):
        return [json.loads(line[5:]) for line in self.stream.splitlines() if line.startswith(b"data:")]

    @cached_property
    def expected(self):
        if self.status != 200 or any(event.get("type") == "error" for event in self.events):
            return Expected(fault=_FAULTS[self.recording])
        answer = {"anthropic": _anthropic_answer, "google": _google_answer}
        return answer.get(self.provider, _responses_answer)(self.events)

    def reply(self, chunk_size=None):
        content_type = "text/event-stream" if self.events else self.content_type
        return Reply(self.stream, self.status, {"content-type": content_type}, chunk_size)


@dataclass(frozen=True)
class Recording:
    provider: str
    #: As in "anthropic/parallel-tools".
    name: str
    covers: tuple
    exchanges: tuple

    def __str__(self):
        return self.name

    def serve(self, chunk_size=None):
        return ReplayServer(exchange.reply(chunk_size) for exchange in self.exchanges)


def load(provider="*", name="*"):
    """The recordings of the APIs that models are called through."""
    return [
        read(path) for path in sorted(DIRECTORY.glob(f"{provider}/{name}.json")) if path not in (CHAT, IMAGE)
    ]


def read(path):
    recorded = json.loads(path.read_bytes())
    provider = recorded["provider"]
    name = f"{provider}/{path.stem}"
    exchanges = tuple(
        Exchange(provider, name, each["request"]["url"], each["request"]["body"], **each["response"])
        for each in recorded["exchanges"]
    )
    return Recording(provider, name, tuple(recorded["covers"]), exchanges)


def structure(request):
    """A request's history without its wording: the order of its parts, and the ids and seals in them.

    It is the same for our request and a recorded one if the provider would see the same conversation.
    """
    if "input" in request:
        return [
            (item.get("role") or item["type"], item.get("call_id"), item.get("encrypted_content"))
            for item in request["input"]
            if item.get("role") not in ("system", "developer")
            and (item.get("type") != "reasoning" or item.get("encrypted_content"))
        ]
    if "messages" in request:
        sealed = ("id", "tool_use_id", "signature", "data")
        return [
            (index, message["role"], block["type"], *map(block.get, sealed))
            for index, message in enumerate(request["messages"])
            for block in message["content"]
            if block.get("text", "not text").strip()
        ]
    return [
        (index, content["role"], kind, None if kind == "text" else value["name"], _signature(part))
        for index, content in enumerate(request["contents"])
        for part in content["parts"]
        for kind, value in part.items()
        if kind in ("text", "functionCall", "functionResponse")
    ]


def _signature(part):
    # Google takes both base64 alphabets.
    return part.get("thoughtSignature", "").replace("-", "+").replace("_", "/")


def _input(arguments):
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return None


def _anthropic_answer(events):
    def streamed(field, index=None):
        deltas = [event for event in events if event["type"] == "content_block_delta"]
        return "".join(event["delta"].get(field, "") for event in deltas if index in (None, event["index"]))

    closing = next(event for event in events if event["type"] == "message_delta")
    usage = closing["usage"]
    read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
    return Expected(
        model=events[0]["message"]["model"],
        text=streamed("text"),
        calls=tuple(
            (event["content_block"]["name"], _input(streamed("partial_json", event["index"])))
            for event in events
            if event.get("content_block", {}).get("type") == "tool_use"
        ),
        usage=Usage(
            usage["input_tokens"] + read + written,
            usage["output_tokens"],
            read,
            written,
            usage.get("output_tokens_details", {}).get("thinking_tokens", 0),
            usage.get("server_tool_use", {}).get("web_search_requests", 0),
        ),
        stop=_STOPS.get(closing["delta"]["stop_reason"], "end"),
    )


def _responses_answer(events):
    response = events[-1]["response"]
    output, usage = response["output"], response["usage"]
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    return Expected(
        model=response["model"],
        text="".join(part.get("text", part.get("refusal")) for part in parts),
        calls=tuple((item["name"], _input(item["arguments"])) for item in output if "call_id" in item),
        usage=Usage(
            usage["input_tokens"],
            usage["total_tokens"] - usage["input_tokens"],
            usage["input_tokens_details"]["cached_tokens"],
            usage["input_tokens_details"].get("cache_write_tokens", 0),
            usage["output_tokens_details"]["reasoning_tokens"],
            sum(item["type"] == "web_search_call" for item in output),
        ),
        stop="refusal" if any("refusal" in part for part in parts) else _STOPS.get(response["status"], "end"),
    )


def _google_answer(events):
    parts = [part for event in events for part in event["candidates"][0]["content"].get("parts", [])]
    calls = [part["functionCall"] for part in parts if "functionCall" in part]
    last, usage = events[-1]["candidates"][0], events[-1]["usageMetadata"]
    return Expected(
        model=events[-1]["modelVersion"],
        text="".join(part.get("text", "") for part in parts if not part.get("thought")),
        calls=tuple((call["name"], call["args"]) for call in calls),
        usage=Usage(
            usage["promptTokenCount"],
            usage["totalTokenCount"] - usage["promptTokenCount"],
            usage.get("cachedContentTokenCount", 0),
            0,
            usage.get("thoughtsTokenCount", 0),
            len(last.get("groundingMetadata", {}).get("webSearchQueries", [])),
        ),
        stop=_STOPS.get(last["finishReason"].lower(), "end"),
    )
