"""A provider that refuses a schema by a rule of its own is asked again, with that schema in words."""

import json

import pytest

from tests.providers.synthetic import json_reply, saying, stream
from turnwheel.schemas.arguments import Arguments
from turnwheel_worker.outbound.providers import Fault, ToolDefinition
from turnwheel_worker.outbound.providers.tool_schemas import SchemaRules, barest, translated

SCHEMA = {
    "type": "object",
    "properties": {"size": {"type": "number", "minimum": 1}, "query": {"type": "object"}, "note": {}},
    "required": ["query"],
}


def some_tools(count=3):
    return [ToolDefinition(f"tool_{place}", "A tool.", SCHEMA) for place in range(count)]


def refusal(message):
    return json_reply({"error": {"type": "invalid_request_error", "message": message}}, 400)


def in_words(request):
    tools = request.body["tools"]
    tools = tools[0].get("functionDeclarations", tools)
    return [place for place, tool in enumerate(tools) if "Must fit" in json.dumps(tool)]


@pytest.mark.parametrize(
    ("provider", "message", "places"),
    [
        ("anthropic", "tools.1.custom.input_schema: JSON schema is invalid.", [1]),
        ("openai", "Invalid schema for function 'tool_2': schema must have a 'type' key.", [2]),
        ("google", "* GenerateContentRequest.tools[0].function_declarations[1].parameters.enum: empty", [1]),
        ("xai", "Invalid function schema.", [0, 1, 2]),
    ],
)
def test_the_refused_schema_goes_in_words_from_then_on(converse, server, caplog, provider, message, places):
    chat, tools = converse(provider), some_tools()
    server.replies.append(refusal(message))
    assert chat.step(saying(provider, "Hello."), tools=tools).message.text == "Hello."
    chat.say("Again.")
    chat.next_request(tools=tools)
    assert list(map(in_words, server.requests)) == [[], places, places]
    assert f"tool_{places[-1]}" in caplog.text


def test_refusals_that_go_on_end_soon_and_change_no_later_request(converse, server):
    chat, tools = converse("anthropic"), some_tools(50)
    server.replies.extend(refusal(f"tools.{place}.custom.input_schema: no") for place in range(5))
    assert chat.failure(tools=tools).fault is Fault.REJECTED
    chat.next_request(tools=tools)
    assert [len(in_words(request)) for request in server.requests] == [0, 1, 2, 3, 50, 0]


def test_a_schema_that_is_in_words_already_is_not_put_in_words_again(converse, server):
    chat, tools = converse("xai"), some_tools(2)
    for offered in (tools[:1], tools):
        server.replies.append(refusal("Invalid function schema."))
        sent = chat.next_request(tools=offered)["tools"]
    assert sent[0]["parameters"] == sent[1]["parameters"]


def test_a_response_that_has_begun_is_not_asked_for_again(converse, server):
    refused = {"error": {"type": "invalid_request_error", "message": "The call does not fit its schema."}}
    server.replies.append(stream([saying("chat", "Adding.")[0], refused]))
    server.replies.append(stream(saying("chat", "Adding.")))
    assert converse("chat").failure(tools=some_tools()).has_begun


def test_another_refusal_is_not_sent_again(converse, server):
    converse("anthropic").failure(refusal("tools.1.name: too plain"), tools=some_tools())
    assert len(server.requests) == 1


def test_what_a_model_writes_for_the_barest_form_is_read_back():
    assert barest(translated(SCHEMA, SchemaRules()))["properties"] == {
        "size": {"type": "number"},
        "query": {"type": "string", "description": "Written as JSON."},
        "note": {},
    }
    assert Arguments(SCHEMA).read({"query": '{"a": 1}', "note": "[]"}) == {"query": {"a": 1}, "note": "[]"}


def test_a_chain_of_references_too_long_to_follow_is_sent_in_words():
    chain = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}]} for n in range(900)}
    sent = translated({"$ref": "#/$defs/0", "$defs": chain | {"900": SCHEMA}}, SchemaRules())
    assert '"minimum":1' in sent["description"]
