"""Drives the adapters as the engine does, over HTTP."""

import json
from dataclasses import replace
from itertools import count
from unittest.mock import Mock

import pytest

from tests.providers import synthetic
from tests.support.replay import Reply
from turnwheel.catalog import ModelDescriptor
from turnwheel_worker.outbound.providers import (
    CallResult,
    Prompt,
    ProviderError,
    ResultsMessage,
    ToolDefinition,
    UserMessage,
)
from turnwheel_worker.plumbing.interrupt import Interrupt

ADD = ToolDefinition("add", "Add one.", {"type": "object", "properties": {"x": {"type": "integer"}}})


class Conversation:
    def __init__(self, providers, server, provider, model_id="m", **descriptor):
        self.providers = providers
        self.server = server
        self.messages = [UserMessage(("Hello.",))]
        self.deltas = []
        self.interrupt = Interrupt()
        self._receipts = count(1)
        self.use(provider, model_id, **descriptor)

    def use(self, provider, model_id="m", **descriptor):
        self.model = ModelDescriptor(provider=provider, id=model_id, **descriptor)

    def say(self, *content):
        self.messages.append(UserMessage(content))

    def answer_calls(self, text="Done.", is_error=False, media=()):
        last = self.messages[-1]
        results = tuple(CallResult(call, text, is_error, media) for call in last.calls)
        self.messages.append(ResultsMessage(last.provider, results))

    def step(self, reply=None, **settings):
        """Take a model step, answered by `reply`: a `Reply`, a list of events, or whatever is queued."""
        if reply is not None:
            self.server.replies.append(reply if isinstance(reply, Reply) else synthetic.stream(reply))
        self.deltas.clear()
        response = self.providers.respond(
            Prompt(self.model, "session-1", **settings),
            [self.providers.render(self.model, message) for message in self.messages],
            Mock(add=lambda kind, text: self.deltas.append((kind, text))),
            self.interrupt,
        )
        message = response.message
        calls = tuple(replace(call, receipt_id=f"receipt-{next(self._receipts)}") for call in message.calls)
        stored = json.loads(json.dumps(message.native, ensure_ascii=False, allow_nan=False).encode())
        self.messages.append(replace(message, calls=calls, native=tuple(stored)))
        return response

    def failure(self, reply=None, **settings):
        with pytest.raises(ProviderError) as raised:
            self.step(reply, **settings)
        return raised.value

    def next_request(self, **settings):
        self.step(synthetic.saying(self.model.provider, "Fine."), **settings)
        return self.server.requests[-1].body

    def next_history(self):
        body = self.next_request()
        return body.get("messages") or body.get("input") or body["contents"]

    def streamed(self, kind="assistant"):
        return "".join(text for each, text in self.deltas if each == kind)
