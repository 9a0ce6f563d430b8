"""Requests that a real provider would refuse."""

import pytest

from tests.scripted.wire import PROVIDERS, post
from turnwheel_worker.testing.scripted.anthropic import Anthropic
from turnwheel_worker.testing.scripted.google import Google
from turnwheel_worker.testing.scripted.responses import XAI, OpenAI


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def text(words):
    return {"type": "text", "text": words}


def thinking(words, signature):
    return {"type": "thinking", "thinking": words, "signature": signature}


def reasoning(words, encrypted):
    return {"type": "reasoning", "summary": [{"text": words}], "encrypted_content": encrypted}


def model(*parts):
    return {"role": "model", "parts": list(parts)}


def person(*parts):
    return {"role": "user", "parts": list(parts)}


HI = {"role": "user", "content": "Hi"}
USE = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
CALL = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "ok"}
ASK = person({"text": "Hi"})
UNSIGNED = {"functionCall": {"name": "f", "args": {}}}
SIGNED = {**UNSIGNED, "thoughtSignature": Google().sign(["f", {}])}
RESPONSE = {"functionResponse": {"name": "f", "response": {"output": "ok"}}}

REFUSED = [
    ("anthropic", "no result", [HI, assistant(USE)]),
    ("anthropic", "no result", [HI, assistant(USE), HI, user(RESULT)]),
    ("anthropic", "no unanswered call", [HI, assistant(USE), user(RESULT, RESULT)]),
    ("anthropic", "no unanswered call", [user(RESULT)]),
    ("anthropic", "must come first", [HI, assistant(USE), user(text("Hi"), RESULT)]),
    ("anthropic", "unique", [HI, assistant(USE), user(RESULT), assistant(USE), user(RESULT)]),
    ("anthropic", "must match", [HI, assistant(USE | {"id": "a:b"})]),
    ("anthropic", "non-whitespace", [HI, assistant(text("")), HI]),
    ("anthropic", "non-whitespace", [user(text(" "))]),
    ("anthropic", "non-empty", [HI, assistant(), HI]),
    ("anthropic", "cannot be empty", [HI, assistant(USE), user(RESULT | {"content": "", "is_error": True})]),
    ("anthropic", "invalid signature", [HI, assistant(thinking("b", Anthropic().sign("a"))), HI]),
    ("anthropic", "invalid signature", [HI, assistant(thinking("a", OpenAI().sign("a"))), HI]),
    ("anthropic", "redacted_thinking", [HI, assistant({"type": "redacted_thinking", "data": "x"}), HI]),
    ("anthropic", "no web_search_tool_result", [HI, assistant(SEARCH), HI]),
    ("anthropic", "not valid JSON", [user(text("\ud83d"))]),
    ("anthropic", "missing", [{"role": "user"}]),
    ("openai", "no result", [HI, CALL, HI]),
    ("openai", "no unanswered call", [HI, OUTPUT]),
    ("openai", "no unanswered call", [HI, CALL, OUTPUT, OUTPUT]),
    ("openai", "unique", [HI, CALL, CALL, OUTPUT]),
    ("openai", "must match", [HI, CALL | {"call_id": "a" * 65}]),
    ("openai", "begin with 'fc'", [HI, CALL | {"id": "toolu_1"}, OUTPUT]),
    ("openai", "following item", [HI, reasoning("a", OpenAI().sign("a")), HI]),
    ("openai", "following item", [HI, reasoning("a", OpenAI().sign("a"))]),
    ("openai", "not stored", [HI, reasoning("a", None), CALL, OUTPUT]),
    ("openai", "verified", [HI, reasoning("b", OpenAI().sign("a")), CALL, OUTPUT]),
    ("openai", "verified", [HI, reasoning("a", XAI().sign("a")), CALL, OUTPUT]),
    ("xai", "verified", [HI, reasoning("a", OpenAI().sign("a")), CALL, OUTPUT]),
    ("google", "no result", [ASK, model(SIGNED)]),
    ("google", "no thought_signature", [ASK, model(UNSIGNED), person(RESPONSE)]),
    ("google", "corrupted", [ASK, model(SIGNED | {"functionCall": {"name": "g"}}), person(RESPONSE)]),
    ("google", "number of function", [ASK, model(SIGNED, UNSIGNED), person(RESPONSE), person(RESPONSE)]),
    ("google", "number of function", [ASK, person(RESPONSE)]),
    ("google", "order", [ASK, model(SIGNED), person({"functionResponse": {"name": "g", "response": {}}})]),
    ("google", "must not be empty", [ASK, model(), ASK]),
]


@pytest.mark.parametrize(("name", "reason", "history"), REFUSED)
def test_invalid_histories(provider, name, reason, history):
    status, body = post(provider, name, history)
    assert status == 400
    assert reason in body
    assert reason in provider.refusals[0]
    assert not provider.requests


@pytest.mark.parametrize(
    ("name", "history"),
    [
        (
            "anthropic",
            [HI, assistant(thinking("a", Anthropic().sign("a")), USE), user(RESULT, text("Again"))],
        ),
        ("openai", [HI, reasoning("a", OpenAI().sign("a")), CALL, OUTPUT, user(text("Again"))]),
        ("google", [ASK, model(UNSIGNED), person(RESPONSE), person({"text": "Again"})]),
    ],
)
def test_a_new_prompt_starts_the_steps_again(provider, name, history):
    assert post(provider, name, history)[0] == 200
    [request] = provider.requests
    assert (request.prompts, request.prompt, request.step) == (["Hi", "Again"], "Again", 0)
    assert (request.results, [result.text for result in request.all_results]) == ([], ["ok"])


def test_google_takes_another_providers_call_with_the_placeholder_signature(provider):
    provider.script = lambda request: "Fine."
    foreign = UNSIGNED | {"thoughtSignature": "skip_thought_signature_validator"}
    assert post(provider, "google", [ASK, model(foreign), person(RESPONSE)])[0] == 200


@pytest.mark.parametrize(
    ("name", "reason", "tools"),
    [
        ("anthropic", "must match", [{"name": "a.b", "input_schema": {}}]),
        ("anthropic", "unique", [{"name": "a", "input_schema": {}}] * 2),
        ("anthropic", "top level", [{"name": "a", "input_schema": {"type": "object", "anyOf": [{}]}}]),
        ("openai", "must match", [{"type": "function", "name": "a" * 65}]),
        ("google", "must match", [{"functionDeclarations": [{"name": "1a"}]}]),
    ],
)
def test_invalid_tools(provider, name, reason, tools):
    assert post(provider, name, tools=tools)[0] == 400
    assert reason in provider.refusals[0]


@pytest.mark.parametrize(("name", "status"), list(zip(PROVIDERS, [401, 401, 400, 400], strict=True)))
def test_a_wrong_key(provider, name, status):
    assert post(provider, name, key="wrong")[0] == status
    assert provider.refusals == [f"{name}: the API key is wrong"]
