"""Settings reach each provider in its own terms, and the official SDKs' types accept the result."""

from collections.abc import Iterable
from functools import cache

import pytest
from pydantic import TypeAdapter

from tests.admission.helpers import picture
from tests.providers.conversation import ADD
from tests.providers.synthetic import PROVIDERS, calling, json_reply, saying
from tests.support.replay import KEY
from turnwheel.request import Reasoning, ToolChoice, WebSearch
from turnwheel_worker.outbound.providers import Media

PNG, PDF = Media("image/png", b"pixels"), Media("application/pdf", b"pages")
NAMED = ToolChoice(mode="named", name="add")
CACHED = {"type": "ephemeral"}


@cache
def sdk_type(provider):
    if provider == "anthropic":
        from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

        return TypeAdapter(MessageCreateParamsStreaming)
    if provider == "chat":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

        return TypeAdapter(CompletionCreateParamsStreaming)
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return TypeAdapter(ResponseCreateParamsStreaming)


def plain(value):
    """The SDKs declare iterables, which are validated only as they are read."""
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items()}
    return (
        [plain(each) for each in value]
        if isinstance(value, Iterable) and not isinstance(value, str)
        else value
    )


def assert_valid(provider, body):
    if provider == "anthropic":
        # The SDK has dropped this field, which only older models take.
        body = {field: value for field, value in body.items() if field != "temperature"}
    if provider != "google":
        # A field that the type does not know is dropped, and so shows as a difference.
        assert plain(sdk_type(provider).validate_python(body)) == body
        return
    from google.genai import types

    settings = dict(body)
    for content in settings.pop("contents"):
        types.Content.model_validate(content)
    types.GenerationConfig.model_validate(settings.pop("generationConfig", {}))
    types.GenerateContentConfig.model_validate(settings)


@pytest.mark.filterwarnings("error::UserWarning")  # Google's types only warn of an unknown enum value.
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"tools": [ADD], "tool_choice": NAMED, "temperature": 0.5, "instructions": "Be brief."},
        {"tools": [ADD], "web_search": WebSearch(max_uses=2), "reasoning": Reasoning(effort="high")},
        {"tools": [ADD], "tool_choice": ToolChoice(mode="required"), "max_output_tokens": 5000},
        {"tools": [ADD], "tool_choice": ToolChoice(mode="none"), "reasoning": Reasoning(budget_tokens=2000)},
    ],
    ids=["bare", "named", "search", "required", "budget"],
)
def test_requests_fit_the_official_types(converse, provider, settings):
    chat = converse(provider)
    chat.say("Look.", PNG, PDF)
    for earlier in PROVIDERS:
        chat.use(earlier)
        chat.step(calling(earlier))
        chat.answer_calls(media=(PNG,), is_error=earlier == "xai")
        chat.say("Go on.")
    # Another model, since the reasoning fields of Chat Completions are outside OpenAI's types.
    model = "another" if provider == "chat" else "m"
    chat.use(
        provider,
        model,
        input_media=("image/png", "application/pdf"),
        thinking="adaptive",
        binds_thinking=True,
    )
    assert_valid(provider, chat.next_request(**settings))


@pytest.mark.parametrize(
    ("provider", "path", "header", "fields"),
    [
        ("anthropic", "/v1/messages", "x-api-key", "model messages stream max_tokens cache_control"),
        ("openai", "/v1/responses", "authorization", "model input stream store include prompt_cache_key"),
        ("xai", "/v1/responses", "authorization", "model input stream store include prompt_cache_key"),
        ("google", "/v1beta/models/m:streamGenerateContent?alt=sse", "x-goog-api-key", "contents"),
        ("chat", "/v1/chat/completions", "authorization", "model messages stream stream_options"),
    ],
)
def test_an_omitted_setting_is_not_sent(converse, server, provider, path, header, fields):
    assert converse(provider).next_request().keys() == set(fields.split())
    assert server.requests[0].path == path
    assert server.requests[0].headers[header].removeprefix("Bearer ") == KEY


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        (
            "anthropic",
            {
                "system": [{"type": "text", "text": "Be brief.", "cache_control": CACHED}],
                "cache_control": CACHED,
                "temperature": 0,
                "max_tokens": 99,
                "tool_choice": {"type": "tool", "name": "add"},
                "thinking": {"type": "adaptive", "display": "summarized"},
                "output_config": {"effort": "low"},
            },
        ),
        (
            "openai",
            {
                "instructions": "Be brief.",
                "prompt_cache_key": "session-1",
                "temperature": 0,
                "max_output_tokens": 99,
                "tool_choice": {"type": "function", "name": "add"},
                "reasoning": {"effort": "low", "summary": "auto"},
            },
        ),
        ("xai", {"reasoning": {"effort": "low"}}),
        (
            "google",
            {
                "systemInstruction": {"parts": [{"text": "Be brief."}]},
                "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["add"]}},
                "generationConfig": {
                    "temperature": 0,
                    "maxOutputTokens": 99,
                    "thinkingConfig": {"includeThoughts": True, "thinkingLevel": "LOW"},
                },
            },
        ),
    ],
)
def test_settings_are_sent_as_given(converse, provider, expected):
    request = converse(provider, thinking="adaptive").next_request(
        instructions="Be brief.",
        tools=[ADD],
        tool_choice=NAMED,
        temperature=0,
        reasoning=Reasoning(effort="low"),
        max_output_tokens=99,
    )
    assert {field: request[field] for field in expected} == expected


@pytest.mark.parametrize(
    ("style", "reasoning", "thinking"),
    [
        ("budget", Reasoning(budget_tokens=2000), {"type": "enabled", "budget_tokens": 2000}),
        ("budget", Reasoning(effort="low"), None),
        ("adaptive", Reasoning(effort="none"), {"type": "disabled"}),
    ],
)
def test_anthropic_thinking_suits_the_model(converse, style, reasoning, thinking):
    assert converse("anthropic", thinking=style).next_request(reasoning=reasoning).get("thinking") == thinking


@pytest.mark.parametrize(("limit", "sent"), [(64_000, 64_000), (None, 4096)])
def test_anthropic_always_gets_max_tokens(converse, limit, sent):
    assert converse("anthropic", max_output_tokens=limit).next_request()["max_tokens"] == sent


def test_web_search_is_offered_with_its_bound(converse):
    def request(provider):
        return converse(provider).next_request(tools=[ADD], web_search=WebSearch(max_uses=2))

    assert request("anthropic")["tools"][1]["max_uses"] == request("openai")["max_tool_calls"] == 2
    assert request("openai")["tools"][1] == {"type": "web_search"}
    assert request("google")["tools"][1] == {"googleSearch": {}}
    assert request("google")["toolConfig"] == {"includeServerSideToolInvocations": True}


def test_a_tool_choice_is_not_sent_without_tools(converse, provider):
    request = converse(provider).next_request(tool_choice=ToolChoice(mode="none"))
    assert not request.keys() & {"tools", "tool_choice", "toolConfig"}


def test_a_model_id_is_only_text_in_a_url(converse, server):
    converse("google", "../tuned/é?key=1#%2F").step(saying("google", "Hi."))
    model = "..%2Ftuned%2F%C3%A9%3Fkey%3D1%23%252F"
    assert server.requests[0].path == f"/v1beta/models/{model}:streamGenerateContent?alt=sse"


def test_history_limits_leave_room_for_the_largest_admitted_request(converse, provider):
    limits = converse(provider).providers.routes[provider].limits
    assert limits.media_count >= 8
    assert limits.request_bytes > (4 + 16 * 4 / 3) * 1024 * 1024


@pytest.mark.parametrize(("size", "detail"), [((5500, 5500), "auto"), ((6000, 6000), "high")])
def test_openai_is_told_to_scale_down_an_image_that_it_would_refuse(converse, size, detail):
    conversation = converse("openai", input_media=["image/png"])
    conversation.say(Media("image/png", picture(size=size, mode="L")))
    assert conversation.next_history()[-1]["content"][0]["detail"] == detail


def test_an_organisation_that_may_not_have_summaries_does_without(converse, server):
    message = "Your organization must be verified to generate reasoning summaries."
    server.replies.append(json_reply({"error": {"message": message, "param": "reasoning.summary"}}, 400))
    assert converse("openai").next_request(reasoning=Reasoning(effort="low"))["reasoning"] == {
        "effort": "low"
    }


def test_a_model_that_is_not_found_is_said_to_have_retired(converse):
    reply = json_reply({"error": {"message": "No such model.", "code": "model_not_found"}}, 404)
    assert "retired on 2020-01-02" in converse("openai", retires_on="2020-01-02").failure(reply).message
