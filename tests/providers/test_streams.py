"""Reading responses, however they are cut, ended or mangled. The replies are synthetic."""

import json
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.providers.synthetic import (
    anthropic,
    calling,
    function_call,
    google,
    message_item,
    responses,
    saying,
    stream,
    text_block,
    tool_use,
)
from tests.support.replay import Reply, sse
from turnwheel.usage import Usage
from turnwheel_worker.outbound.providers import Fault, ProviderError, Stop, receivers, transfer
from turnwheel_worker.outbound.providers import sse as splitting

AWKWARD = "a\u2028b\u2029c\u0085d\x0be é 🌊"
quick = settings(
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def unescaped(events):
    return "".join(f"data: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events).encode()


def test_only_cr_and_lf_end_a_line(converse, provider):
    assert converse(provider).step(Reply(unescaped(saying(provider, AWKWARD)))).message.text == AWKWARD


@quick
@given(size=st.integers(1, 400), newline=st.sampled_from([b"\n", b"\r\n", b"\r"]), trimmed=st.booleans())
def test_chunking_and_line_endings_do_not_change_a_response(converse, provider, size, newline, trimmed):
    chat = converse(provider)
    body = unescaped(calling(provider, AWKWARD))
    whole = chat.step(Reply(body)), list(chat.deltas)
    body = (body.rstrip() if trimmed else body).replace(b"\n", newline)
    assert (chat.step(Reply(body, chunk_size=size)), chat.deltas) == whole


@settings(quick, max_examples=200)
@given(cuts=st.sets(st.integers(1, 70)))
def test_any_split_gives_the_same_events(cuts):
    body = (
        b"\xef\xbb\xbfevent: a\r\ndata: 1\r\ndata:2\r\n\r\n: note\n\n\ndata: 3\r\revent:b\nid: 9\ndata: 4\n\n"
    )
    splitter = splitting.EventSplitter()
    chunks = [body[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    events = [event for chunk in chunks for event in splitter.feed(chunk) if event[1]]
    assert events == [(b"a", b"1\n2"), (b"", b"3"), (b"b", b"4")]


def mangled(value, odd):
    """Every copy of the value that has one of its members, at any depth, replaced by `odd`."""
    yield odd
    if isinstance(value, dict):
        for key, member in value.items():
            yield from ({**value, key: each} for each in mangled(member, odd))
    elif isinstance(value, list | tuple):
        for index, member in enumerate(value):
            yield from ([*value[:index], each, *value[index + 1 :]] for each in mangled(member, odd))


@pytest.mark.parametrize("odd", [None, -1.5, "\ud800", [[]], {"type": {}}], ids=ascii)
@pytest.mark.parametrize("provider", ["anthropic", "openai", "google"])
def test_odd_json_anywhere_is_a_provider_error_or_a_response_that_can_be_sent_back(converse, provider, odd):
    chat = converse(provider)
    for events in list(mangled(calling(provider), odd))[1:]:
        del chat.messages[1:]
        with suppress(ProviderError):
            message = chat.step(
                Reply(b"".join(b"data: %b\n\n" % json.dumps(e).encode() for e in events))
            ).message
            assert (message.text + message.model + chat.streamed()).encode()
            chat.answer_calls()
            for successor in (provider, "xai"):
                model = chat.model.model_copy(update={"provider": successor})
                json.loads(b"[%b]" % chat.providers.render(model, chat.messages[1]))


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<html>Sign in</html>",
        b"data: {\n\n",
        b"data: 7\n\n",
        b"data: \xff\n\n",
        b"data: " + b"[" * 99_999,
    ],
    ids=["empty", "html", "broken", "number", "binary", "deep"],
)
def test_a_200_that_is_no_response_is_a_bad_response(converse, provider, body):
    assert converse(provider).failure(Reply(body)).fault is Fault.BAD_RESPONSE


@pytest.mark.parametrize("then", ["end", "cut"])
def test_a_stream_without_its_terminal_event_is_not_a_success(converse, provider, then):
    events = saying(provider, "Half")[: -2 if provider == "chat" else -1]  # Its usage comes last.
    assert converse(provider).failure(stream(events, then=then)).retryable


def test_streamed_text_that_the_response_lacks_is_not_an_empty_success(converse):
    delta = {"type": "response.output_text.delta", "delta": "Lost words"}
    error = converse("openai").failure([delta, *responses()[-1:]])
    assert (error.fault, error.retryable) == (Fault.BAD_RESPONSE, True)


def test_an_error_inside_a_200_fails_the_attempt_and_keeps_its_usage(converse):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    chat = converse("anthropic", "asked")
    error = chat.failure([*saying("anthropic", "Half")[:-3], overloaded])
    assert chat.streamed() == "Half"
    assert (error.fault, error.retryable) == (Fault.OVERLOADED, True)
    assert (error.usage.input_tokens, error.model) == (10, "m")


def test_surrogates_are_paired_across_deltas_or_else_replaced(converse):
    pieces = ["wave \ud83c", "\udf0a lone \udc00", " end"]
    events = anthropic(text_block(""))
    events[2:3] = [{**events[2], "delta": {"type": "text_delta", "text": piece}} for piece in pieces]
    for provider, reply in ("anthropic", events), ("google", google(*({"text": piece} for piece in pieces))):
        chat = converse(provider)
        assert chat.step(reply).message.text == chat.streamed() == "wave 🌊 lone \ufffd end"


@pytest.mark.parametrize("arguments", ['{"x": 12', ""])
def test_a_truncated_call_is_marked_and_stays_in_a_form_that_is_accepted(converse, arguments):
    chat = converse("anthropic")
    response = chat.step(anthropic(tool_use("one", {"x": 1}), tool_use("two", arguments), stop="max_tokens"))
    assert response.stop is Stop.TRUNCATED
    assert [(call.input, call.malformed) for call in response.message.calls] == [
        ({"x": 1}, None),
        ({}, arguments),
    ]
    assert chat.next_history()[1]["content"][1] == tool_use("two", {})

    chat = converse("openai")
    cut = function_call("one", arguments, status="incomplete")
    response = chat.step(
        responses(cut, status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    )
    assert (response.stop, response.message.calls[0].malformed) == (Stop.TRUNCATED, arguments)
    assert chat.next_history()[1] == function_call("one", "{}")


def nested(depth):
    return '{"x":' * depth + "1" + "}" * depth


@pytest.mark.parametrize("arguments", ["[1]", '{"x": 1', "{}{}", '{"x": NaN}', '{"x": 1e999}', nested(65)])
def test_arguments_that_are_not_a_plain_object_are_malformed(converse, arguments):
    [call] = converse("openai").step(responses(function_call("one", arguments))).message.calls
    assert (call.input, call.malformed) == ({}, arguments)


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        (" ", {}),
        ("null", {}),
        (json.dumps('{"x": 1.5}'), {"x": 1.5}),
        ('```json\n{"x": 1}\n```', {"x": 1}),
        ('{"x": "two\nlines"}', {"x": "two\nlines"}),
        ("{'x': True, 'y': '',}", {"x": True, "y": ""}),
    ],
)
def test_arguments_that_spell_one_object_are_read_and_sent_back_as_json(converse, arguments, meant):
    chat = converse("openai")
    [call] = chat.step(responses(function_call("one", arguments))).message.calls
    assert (call.input, call.malformed) == (meant, None)
    assert json.loads(chat.next_history()[1]["arguments"]) == meant


@pytest.mark.parametrize("arguments", ['{"x": 123456789012345678901234567890}', '{"x": []}', nested(64)])
def test_arguments_arrive_exactly(converse, arguments):
    [call] = converse("openai").step(responses(function_call("one", arguments))).message.calls
    assert call.input == json.loads(arguments)


@pytest.mark.parametrize(
    ("provider", "events"),
    [
        ("google", google(finish="MALFORMED_FUNCTION_CALL")),
        ("google", google({"text": "Hi."}, finish="SOMETHING_NEW")),
        ("anthropic", anthropic(text_block("Hi."), stop="something_new")),
        ("openai", responses(status="incomplete", incomplete_details={"reason": "something_new"})),
    ],
)
def test_a_malformed_call_or_an_unknown_ending_is_retried_and_never_a_success(converse, provider, events):
    error = converse(provider).failure(events)
    assert (error.fault, error.retryable, error.usage.output_tokens) == (Fault.BAD_RESPONSE, True, 5)


@pytest.mark.parametrize(
    ("provider", "events", "stop"),
    [
        ("anthropic", anthropic(stop="refusal"), Stop.REFUSAL),
        ("anthropic", anthropic(stop="model_context_window_exceeded"), Stop.CONTEXT_FULL),
        (
            "openai",
            responses(status="incomplete", incomplete_details={"reason": "content_filter"}),
            Stop.REFUSAL,
        ),
        ("google", [{"promptFeedback": {"blockReason": "OTHER"}}], Stop.REFUSAL),
        ("google", google(finish="RECITATION"), Stop.REFUSAL),
        ("google", google(finish="ESCALATION"), Stop.REFUSAL),
        ("google", google(finish="PUP_LIMITED_DISABLED"), Stop.REFUSAL),
    ],
)
def test_endings_are_told_apart(converse, provider, events, stop):
    assert converse(provider).step(events).stop is stop


def test_anthropic_usage_is_replaced_and_not_added(converse):
    events = anthropic(cache_read_input_tokens=100, cache_creation_input_tokens=20)
    events[-2]["usage"] = {"output_tokens": 9, "cache_read_input_tokens": 100, "input_tokens": None}
    assert converse("anthropic").step(events).usage == Usage(130, 9, 100, 20)


def test_xai_reasoning_tokens_are_counted_once(converse):
    details = {"output_tokens_details": {"reasoning_tokens": 40}}
    usage = converse("xai").step(responses(usage={"input_tokens": 10, "output_tokens": 50, **details})).usage
    assert usage == Usage(10, 50, reasoning_tokens=40)


def test_openai_searches_are_counted_and_cited(converse):
    actions = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")]
    note = {"type": "url_citation", "url": "https://example.com/", "title": "Tides"}
    response = converse("openai").step(responses(*actions, message_item("Low.", annotations=[note, note])))
    assert response.usage.web_searches == 1
    assert response.citations == ({"url": "https://example.com/", "title": "Tides"},)


def test_a_google_search_before_a_call_is_counted(converse):
    search = {"toolCall": {"toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["tides", "moon"]}}}
    assert converse("google").step(google(search, {"functionCall": {"name": "add"}})).usage.web_searches == 2


def test_a_google_response_continues_over_several_requests(converse, server):
    server.replies.append(
        stream(google({"text": "Once "}, finish="CONTINUATION", continuationToken="bW9yZQ=="))
    )
    response = converse("google").step(google({"text": "more."}))
    assert (response.message.text, response.stop, response.usage) == ("Once more.", Stop.END, Usage(20, 10))
    first, second = server.requests
    assert second.body == {**first.body, "continuationToken": "bW9yZQ=="}


def test_continuations_are_bounded(converse, server):
    server.replies.extend([stream(google(finish="CONTINUATION", continuationToken="bW9yZQ=="))] * 20)
    assert converse("google").step().stop is Stop.TRUNCATED
    assert len(server.requests) == 9


@pytest.mark.parametrize("chunk_size", [64, None])
def test_an_event_is_bounded(converse, monkeypatch, chunk_size):
    chat, events = converse("google"), saying("google", "x" * 1000)
    longest = len(sse(events[:1]).strip())
    monkeypatch.setattr(splitting, "MAX_EVENT_BYTES", longest)
    chat.step(stream(events, chunk_size=chunk_size))
    monkeypatch.setattr(splitting, "MAX_EVENT_BYTES", longest - 1)
    error = chat.failure(stream(events, chunk_size=chunk_size))
    assert (error.fault, error.retryable) == (Fault.BAD_RESPONSE, False)


def test_an_endless_event_is_refused_before_it_ends(converse):
    endless = Reply(b"data: " + b"x" * splitting.MAX_EVENT_BYTES, then="hang")
    assert "an event is longer than" in converse("openai").failure(endless).message


def test_a_response_is_bounded(converse, monkeypatch):
    chat, reply = converse("google"), stream(saying("google", "Hi."), chunk_size=16)
    monkeypatch.setattr(transfer, "MAX_RESPONSE_BYTES", len(reply.body))
    chat.step(reply)
    monkeypatch.setattr(transfer, "MAX_RESPONSE_BYTES", len(reply.body) - 1)
    assert "the response is over" in chat.failure(reply).message


@pytest.mark.parametrize(
    "parts",
    [[{"text": "x" * 500}] * 10, [{"text": "x"}, {"text": "y", "thought": True}] * 10],
    ids=["long", "alternating"],
)
def test_a_flood_of_deltas_is_cut_off_before_it_is_passed_on(converse, monkeypatch, parts):
    monkeypatch.setattr(receivers, "MAX_STREAMED_CHARACTERS", 4000)
    chat = converse("google")
    error = chat.failure(stream(google(*parts)[:-1], then="hang"))
    assert (error.fault, error.retryable) == (Fault.BAD_RESPONSE, False)
    assert len(chat.streamed()) <= 4000


def test_what_a_response_keeps_is_bounded_apart_from_its_framing(converse, monkeypatch):
    monkeypatch.setattr(receivers, "MAX_KEPT_BYTES", 2000)
    chat = converse("google")
    assert chat.step(google(*[{"text": "x"}] * 100)).message.text == "x" * 100
    error = chat.failure(google({"functionCall": {"name": "add", "args": {"x": "x" * 2000}}}))
    assert (error.fault, error.retryable) == (Fault.BAD_RESPONSE, False)


def test_an_error_from_the_delta_callback_is_not_blamed_on_the_provider(converse):
    class Full(list):
        def append(self, _):
            raise ValueError("no room")

    chat = converse("openai")
    chat.deltas = Full()
    with pytest.raises(ValueError, match="no room"):
        chat.step(saying("openai", "Hi."))
