"""turnwheel's own adapters and the scripted provider understand each other."""

from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import pytest

from turnwheel.catalog import Catalog
from turnwheel.usage import Usage
from turnwheel_worker.outbound.providers import (
    CallResult,
    Fault,
    Media,
    Prompt,
    ProviderError,
    Providers,
    ResultsMessage,
    UserMessage,
)
from turnwheel_worker.plumbing.interrupt import Interrupt
from turnwheel_worker.testing.scripted import Call, Failure, Reply

MODELS = ["anthropic/claude-sonnet-5", "openai/gpt-5.5", "xai/grok-4.3", "google/gemini-3.8-flash"]
HI = UserMessage(("Hi",))


@pytest.fixture(params=MODELS)
def respond(provider, request):
    model = Catalog.load().find(request.param)

    def respond(*messages):
        history = [providers.render(model, message) for message in messages]
        return providers.respond(Prompt(model, "key"), history, Mock(), Interrupt())

    with closing(Providers(provider.environ, stall_timeout=30)) as providers:
        yield respond


def test_a_tool_round_with_an_image_in_its_result(provider, respond):
    usage = Usage(100, 30, cache_read_tokens=60, reasoning_tokens=20, web_searches=2)
    provider.script = [Reply("Looking.", [Call("look", {"at": 1})], reasoning="Hmm.", usage=usage), "A cat."]
    first = respond(HI)
    assert first.usage == usage
    call = replace(first.message.calls[0], receipt_id="r1")
    result = CallResult(call, "seen", False, (Media("image/png", b"png"),))
    second = respond(
        HI, replace(first.message, calls=(call,)), ResultsMessage(first.message.provider, (result,))
    )
    assert second.message.text == "A cat."
    assert [(result.name, result.input) for result in provider.requests[1].results] == [("look", {"at": 1})]


@pytest.mark.parametrize("mid_stream", [False, True])
def test_each_failure_is_read_as_its_fault(provider, respond, mid_stream):
    faults = {
        "rate_limit": Fault.RATE_LIMITED,
        "overloaded": Fault.OVERLOADED,
        "server_error": Fault.UNAVAILABLE,
        "quota": Fault.QUOTA,
        "authentication": Fault.AUTHENTICATION,
        "context": Fault.CONTEXT,
        "rejected": Fault.REJECTED,
    }
    seen = {}
    for kind in faults:
        provider.script = [Failure(kind, mid_stream=mid_stream)]
        with pytest.raises(ProviderError) as error:
            respond(HI)
        seen[kind] = error.value.fault
    assert seen == faults
