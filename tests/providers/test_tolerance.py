"""Replies with missing, null and late fields, as clouds and proxies send them. The replies are synthetic."""

import json

import pytest

from tests.providers.synthetic import (
    anthropic,
    calling,
    function_call,
    google,
    message_item,
    reasoning_item,
    responses,
    saying,
    stream,
    text_block,
)
from tests.support.replay import Reply
from turnwheel.usage import Usage
from turnwheel_worker.outbound.providers import Fault, Stop

FAILED = {"type": "response.failed", "response": {"status": "failed", "error": None, "usage": None}}
#: Without one of these, a reply no longer says what the model did.
ESSENTIAL = {
    "anthropic": {"type", "content_block", "name", "delta", "text", "partial_json"},
    "openai": {"type"},
    "chat": {"choices", "delta", "content", "tool_calls", "function", "name", "arguments", "finish_reason"},
    "google": {"candidates", "content", "parts", "text", "thought", "functionCall", "name", "args", "x"}
    | {"finishReason"},
}


def lacking(value, spared, as_null):
    """Every copy of the value that lacks one field, at any depth."""
    if isinstance(value, dict):
        for key, member in value.items():
            if key not in spared:
                yield (
                    {**value, key: None} if as_null else {name: value[name] for name in value if name != key}
                )
            yield from ({**value, key: each} for each in lacking(member, spared, as_null))
    elif isinstance(value, list | tuple):
        for index, member in enumerate(value):
            for each in lacking(member, spared, as_null):
                yield [*value[:index], each, *value[index + 1 :]]


@pytest.mark.parametrize("as_null", [False, True], ids=["missing", "null"])
@pytest.mark.parametrize("provider", ESSENTIAL)
def test_any_field_that_can_be_done_without_may_be_absent(converse, provider, as_null):
    chat, whole = converse(provider), json.loads(json.dumps(calling(provider)))
    for events in lacking(whole, ESSENTIAL[provider], as_null):
        del chat.messages[1:]
        response = chat.step(events)
        calls = [(call.name, call.input) for call in response.message.calls]
        assert (response.message.text, calls) == ("Adding.", [("add", {"x": 1}), ("add", {"x": 2})]), events
        assert response.stop is Stop.END


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_an_events_name_stands_for_its_type(converse, provider):
    events = [(event.pop("type"), json.dumps(event)) for event in saying(provider, "Hi.")]
    body = "".join(f"event: {name}\ndata: {data}\n\n" for name, data in events)
    assert converse(provider).step(Reply(body.encode())).message.text == "Hi."


def test_an_error_needs_no_type(converse, provider):
    body = b'data: {"error": {"code": 429, "message": "Slow down."}}\n\n'
    assert converse(provider).failure(Reply(body)).fault is Fault.RATE_LIMITED


@pytest.mark.parametrize("chunk_size", [7, None])
@pytest.mark.parametrize(
    ("kind", "code", "fault"),
    [
        ("too_many_requests", "rate_limit_exceeded", Fault.RATE_LIMITED),
        ("invalid_request_error", "invalid_prompt", Fault.REJECTED),
    ],
)
def test_the_cause_of_a_failure_may_follow_it(converse, kind, code, fault, chunk_size):
    cause = {"type": "error", "error": {"type": kind, "code": code, "message": "No."}}
    assert converse("openai").failure(stream([FAILED, cause], chunk_size=chunk_size)).fault is fault


@pytest.mark.parametrize("then", ["end", "hang", "cut"])
def test_a_failure_that_never_gives_its_cause_is_tried_again(converse, then):
    error = converse("openai").failure(stream([FAILED], then=then))
    assert (error.fault, error.retryable) == (Fault.UNAVAILABLE, True)


def test_a_responses_status_counts_as_well_as_its_event(converse):
    events = responses(function_call("one", ""), incomplete_details=None)
    events[-1]["response"]["status"] = "incomplete"
    response = converse("openai").step(events)
    assert (response.stop, response.message.calls[0].malformed) == (Stop.TRUNCATED, "")


def test_fields_that_come_only_with_the_whole_response_are_kept(converse):
    early = responses(reasoning_item(encrypted_content=None), function_call("one", ""))
    late = responses(reasoning_item(encrypted_content="c2VhbGVk"), function_call("one", '{"x":1}'))
    message = converse("openai").step([*early[:-1], late[-1]]).message
    assert (message.native[1]["encrypted_content"], message.calls[0].input) == ("c2VhbGVk", {"x": 1})


@pytest.mark.parametrize("indexes", [(0, 1), (1, 2), (0, 0), (1, 1)])
def test_each_call_is_made_once_however_a_proxy_numbers_the_items(converse, indexes):
    calls = function_call("one", '{"x":1}'), function_call("two", '{"x":2}')
    streamed = [
        {"type": "response.output_item.done", "output_index": index, "item": call}
        for index, call in zip(indexes, calls, strict=True)
    ]
    message = converse("openai").step([*streamed, responses(reasoning_item(), *calls)[-1]]).message
    assert [call.input for call in message.calls] == [{"x": 1}, {"x": 2}]


@pytest.mark.parametrize("figure", [10.0, "10"])
def test_a_count_may_be_written_another_way(converse, figure):
    assert converse("openai").step(
        responses(message_item("Hi."), usage={"input_tokens": figure})
    ).usage == Usage(10)


def test_a_message_may_arrive_whole_in_its_first_event(converse):
    start, *_, stop = anthropic()
    start["message"] |= {"content": [text_block("Hi.")], "stop_reason": "max_tokens"}
    chat = converse("anthropic")
    response = chat.step([start, stop])
    assert (response.message.text, chat.streamed(), response.stop) == ("Hi.", "Hi.", Stop.TRUNCATED)


def test_google_fields_that_are_written_out_as_unset_mean_nothing(converse):
    events = google({"text": "Hi.", "functionCall": None, "thought": None, "thoughtSignature": None})
    events.append({"candidates": [{"finishReason": "FINISH_REASON_UNSPECIFIED"}]})
    events.append({"usageMetadata": {"trafficType": "ON_DEMAND", "promptTokenCount": None}})
    response = converse("google").step(events)
    assert (response.message.native, response.usage) == (({"text": "Hi."},), Usage(10, 5))
