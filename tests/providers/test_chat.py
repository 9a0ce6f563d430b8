"""Chat Completions, and the ways in which its servers differ. The replies are synthetic, but for one."""

import json
import re

import pytest

from tests.providers.conversation import ADD
from tests.providers.synthetic import calling, chat, fragment, json_reply, saying
from tests.support.recordings import CHAT, needs_recordings
from tests.support.replay import Reply, sse
from turnwheel.request import Reasoning, ToolChoice
from turnwheel.usage import Usage
from turnwheel_worker import Provider
from turnwheel_worker.outbound.providers import Fault, Media, ProviderSetup, Stop
from turnwheel_worker.outbound.providers.chat_quirks import Quirks, quirks_of

X1, X2 = '{"x":1}', '{"x":2}'


@pytest.fixture
def named(converse, server):
    def start(name, model="m"):
        return converse(name, model, providers=[Provider(name, api="chat", base_url=f"{server.url}/v1")])

    return start


def history(conversation, **settings):
    conversation.step(saying("chat", "Fine."), **settings)
    return conversation.server.requests[-1].body["messages"]


@pytest.mark.parametrize(
    "fragments",
    [
        pytest.param(
            [(0, "a", "add", ""), (1, "b", "add", '{"x"'), (0, None, None, X1), (1, "", "", ":2}")],
            id="mixed",
        ),
        pytest.param([(0, "a", "add", X1), (0, "b", "add", X2)], id="one index"),
        pytest.param([(None, None, "add", X1), (None, None, "add", X2)], id="no index or id"),
        pytest.param(
            [(0, "a", "add", '{"x"'), (0, "a", "add", ":1}"), (1, "b", "add", X2)], id="name repeated"
        ),
        pytest.param([(0, "a", "add", '{"x"'), (0, "z", None, ":1}"), (1, "b", "add", X2)], id="id renewed"),
        pytest.param([(0, "a", "add", {"x": 1}), (1, "a", "add", {"x": 2})], id="objects, with one id"),
    ],
)
def test_parallel_calls_are_joined_however_they_are_cut(converse, fragments):
    conversation = converse("chat")
    response = conversation.step(chat(*(fragment(*each) for each in fragments), finish="stop"))
    assert [(call.name, call.input) for call in response.message.calls] == [
        ("add", {"x": 1}),
        ("add", {"x": 2}),
    ]
    conversation.answer_calls()
    _, said, *results = history(conversation)
    ids = [call["id"] for call in said["tool_calls"]]
    assert len(set(filter(None, ids))) == 2
    assert [result["tool_call_id"] for result in results] == ids


def thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    ("deltas", "sent_back"),
    [
        ([{"reasoning_content": "Hm"}, {"reasoning_content": "m."}], {"reasoning_content": "Hmm."}),
        ([{"reasoning": "Hmm.", "reasoning_content": None}], {"reasoning": "Hmm."}),
        ([{"reasoning": "Hmm.", "reasoning_content": "Hmm."}], {"reasoning_content": "Hmm."}),
        (
            [{"content": [thinking("Hm")]}, {"content": [thinking("m.")]}],
            {"content": [thinking("Hmm."), {"type": "text", "text": "Yes."}]},
        ),
        (
            [
                {"reasoning": "Hmm.", "reasoning_details": [{"type": "t", "text": "Hm", "signature": ""}]},
                {"reasoning_details": [{"type": "t", "text": "m."}, {"type": "t", "signature": "s"}]},
                {"reasoning_details": [{"type": "e", "data": "1"}, {"type": "e", "data": "2"}]},
            ],
            {
                "reasoning": "Hmm.",
                "reasoning_details": [
                    {"type": "t", "text": "Hmm.", "signature": "s"},
                    *({"type": "e", "data": data} for data in "12"),
                ],
            },
        ),
    ],
)
def test_reasoning_goes_back_as_it_came_and_only_to_its_model(converse, deltas, sent_back):
    conversation = converse("chat")
    conversation.step(chat(*deltas, {"content": "Yes."}))
    assert (conversation.streamed("reasoning"), conversation.streamed()) == ("Hmm.", "Yes.")
    plain = {"role": "assistant", "content": "Yes."}
    assert history(conversation)[1] == plain | sent_back
    conversation.use("chat", "another")
    assert history(conversation)[1] == plain


@pytest.mark.parametrize(
    "last",
    [
        {
            "usage": {
                "prompt_tokens": 9,
                "completion_tokens": 5,
                "prompt_tokens_details": {"cached_tokens": 4},
            }
        },
        {"usage": {"prompt_tokens": 9, "completion_tokens": 5, "prompt_cache_hit_tokens": 4}},
        {
            "usage": {
                "prompt_tokens": 9,
                "completion_tokens": 2,
                "total_tokens": 14,
                "prompt_cache_hit_tokens": 4,
            }
        },
        {"x_groq": {"usage": {"prompt_tokens": 9, "completion_tokens": 5, "prompt_cache_hit_tokens": 4}}},
    ],
)
@pytest.mark.parametrize("before", [b"", b"data: [DONE]\n\n"])
def test_usage_is_found_wherever_it_is(converse, last, before):
    reply = Reply(sse(chat({"content": "Hi"})[:-1]) + before + sse([last]))
    assert converse("chat").step(reply).usage == Usage(9, 5, cache_read_tokens=4)


@pytest.mark.parametrize(
    ("finish", "stop"),
    [("length", Stop.TRUNCATED), ("model_length", Stop.CONTEXT_FULL), ("content_filter", Stop.REFUSAL)],
)
def test_a_call_that_is_cut_short_never_runs_and_is_sent_back_whole(converse, finish, stop):
    conversation = converse("chat")
    response = conversation.step(
        chat(fragment(0, "a", "add", '{"x'), fragment(1, "b", "add", ""), finish=finish)
    )
    assert (response.stop, [call.malformed for call in response.message.calls]) == (stop, ['{"x', ""])
    conversation.answer_calls()
    assert {call["function"]["arguments"] for call in history(conversation)[1]["tool_calls"]} == {"{}"}


def error(status, message, **fields):
    return json_reply({"error": {"message": message, **fields}}, status)


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (error(400, "the request exceeds the available context size, try increasing it"), Fault.CONTEXT),
        (error(503, "Loading model"), Fault.OVERLOADED),
        (error(500, "tools param requires --jinja flag"), Fault.REJECTED),
        (error(404, 'model "qwen3" not found, try pulling it first'), Fault.MODEL_NOT_FOUND),
        (error(400, "Model Not Exist"), Fault.MODEL_NOT_FOUND),
        (error(400, "x/y is not a valid model ID"), Fault.MODEL_NOT_FOUND),
        (error(400, "Invalid model name passed in model=x"), Fault.MODEL_NOT_FOUND),
        (error(402, "Insufficient Balance"), Fault.QUOTA),
        (error(400, "Failed to call a function.", code="tool_use_failed"), Fault.BAD_RESPONSE),
        ([{"error": {"message": "Slow down.", "code": "429"}}], Fault.RATE_LIMITED),
        (
            [{"choices": [{"finish_reason": "error", "error": {"code": 502, "message": "Gone."}}]}],
            Fault.UNAVAILABLE,
        ),
        (
            [{"object": "error", "message": "This model's maximum context length is 9.", "code": 400}],
            Fault.CONTEXT,
        ),
        (chat(finish="insufficient_system_resource"), Fault.OVERLOADED),
        (chat({"content": "Hal"}, finish="abort"), Fault.BAD_RESPONSE),
    ],
)
def test_each_servers_errors_are_classified(converse, reply, fault):
    assert converse("chat").failure(reply).fault is fault


def test_a_field_error_is_told_without_the_request_that_it_quotes(converse):
    detail = [
        {"loc": ["body", "messages", 1, "reasoning_content"], "msg": "Not permitted", "input": "private"}
    ]
    failure = converse("chat").failure(json_reply({"object": "error", "message": {"detail": detail}}, 422))
    assert failure.message == "chat: HTTP 422: body.messages.1.reasoning_content: Not permitted"
    assert failure.blames == "reasoning"


USUAL = {"stream_options": {"include_usage": True}, "max_tokens": 9, "reasoning_effort": "low"}


@pytest.mark.parametrize(
    ("name", "model", "changes"),
    [
        ("vllm", "m", {}),
        ("groq", "m", {"max_tokens": None, "max_completion_tokens": 9}),
        ("mistral-eu", "m", {"stream_options": None, "tool_choice": "any"}),
        ("openrouter", "x/y", {"reasoning_effort": None, "reasoning": {"effort": "low"}}),
        (
            "openrouter",
            "anthropic/claude",
            {
                "reasoning_effort": None,
                "reasoning": {"effort": "low"},
                "cache_control": {"type": "ephemeral"},
            },
        ),
    ],
)
def test_settings_are_spelled_as_each_server_takes_them(named, server, name, model, changes):
    controls = {"reasoning": Reasoning(effort="low"), "tool_choice": ToolChoice(mode="required")}
    history(named(name, model), tools=[ADD], max_output_tokens=9, **controls)
    sent = {
        name: value for name, value in server.requests[0].body.items() if name not in ("messages", "tools")
    }
    expected = {"model": model, "stream": True, "tool_choice": "required", **USUAL, **changes}
    assert sent == {name: value for name, value in expected.items() if value is not None}


def test_a_server_is_known_by_its_address_before_its_name():
    assert quirks_of("mistral", "api.groq.com").most_tools == 128
    assert quirks_of("local", "gpu-box:11434").tool_choices == ("auto",)
    assert quirks_of("openai", "vllm:8000") == Quirks()


def test_a_tool_choice_that_the_server_would_ignore_is_not_advertised():
    provider = Provider("llama.cpp", api="chat", base_url="http://llama.invalid/v1", catalog="openai")
    model = ProviderSetup.of([provider]).catalog(None).find("llama.cpp/gpt-5.5")
    assert model.controls.tool_choice.modes == ("auto", "none", "required")


def after_a_cancel(conversation):
    """Another provider's calls, an image in their results, and then new input."""
    name = conversation.model.provider
    conversation.use("anthropic")
    conversation.step(calling("anthropic"))
    conversation.answer_calls(media=(Media("image/png", b"png"),))
    conversation.say("Stop.")
    conversation.use(name, input_media=("image/png",))
    return conversation


ALTERNATING = ["user", "assistant", "tool", "tool", "assistant", "user", "assistant", "user"]


def test_mistral_gets_its_ids_and_its_order(named):
    messages = history(after_a_cancel(named("mistral")))
    assert [message["role"] for message in messages] == ALTERNATING
    assert all(re.fullmatch("[A-Za-z0-9]{9}", call["id"]) for call in messages[1]["tool_calls"])
    assert messages[5]["content"][1] == {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64,cG5n"},
    }


def test_deepseek_gets_reasoning_with_every_call(named):
    assert history(after_a_cancel(named("deepseek")))[1]["reasoning_content"] == ""


def test_a_quirk_behind_a_gateway_is_learned_once_for_each_model(named, server):
    conversation = after_a_cancel(named("litellm"))
    server.replies.append(error(400, "Unexpected role 'user' after role 'tool'"))
    server.replies.append(
        error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    )
    for _ in range(2):
        messages = history(conversation)
        assert [message["role"] for message in messages][:8] == ALTERNATING
        assert messages[1]["reasoning_content"] == ""
    assert len(server.requests) == 5
    assert conversation.failure(error(400, "Roles must alternate.")).fault is Fault.REJECTED
    conversation.use("litellm", "another")
    assert history(conversation)[4]["role"] == "user"


def test_a_refusal_that_only_quotes_a_field_teaches_nothing(converse, server):
    conversation, quoting = converse("chat"), error(400, "Bad body: {'stream_options': {}, 'messages': []}")
    server.replies.append(quoting)
    conversation.failure(quoting)
    assert conversation.next_request()["stream_options"] == {"include_usage": True}


def test_only_the_quirk_that_a_refusal_is_about_is_learned(converse, server):
    server.replies.append(error(400, "Roles must alternate in {'stream_options': {}, 'messages': []}"))
    assert converse("chat").next_request()["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize("then", ["hang", "cut"])
def test_a_stream_is_over_once_it_says_so(converse, then):
    reply = Reply(sse(saying("chat", "Hi.")) + b"data: [DONE]\n\n", then=then)
    response = converse("chat", stall_timeout=5).step(reply)
    assert (response.message.text, response.usage) == ("Hi.", Usage(10, 5))


def test_a_call_without_arguments_does_not_take_the_next_ones(converse):
    response = converse("chat").step(chat(fragment(0, None, "list", ""), fragment(0, None, "add", X1)))
    assert [(call.name, call.input) for call in response.message.calls] == [("list", {}), ("add", {"x": 1})]


@needs_recordings
def test_a_recorded_stream(converse):
    first, second = json.loads(CHAT.read_text())["exchanges"]
    conversation = converse("chat")
    response = conversation.step(Reply(first["response"]["body"].encode(), chunk_size=61))
    assert [(call.name, call.input) for call in response.message.calls] == [
        (name, {"a": 2, "b": 3}) for name in ("add", "multiply")
    ]
    assert response.usage.output_tokens > response.usage.reasoning_tokens > 0
    conversation.answer_calls()
    conversation.step(Reply(second["response"]["body"].encode()))
    theirs, ours = (
        second["request"]["body"]["messages"][2],
        conversation.server.requests[1].body["messages"][1],
    )
    assert ours["tool_calls"] == theirs["tool_calls"]
