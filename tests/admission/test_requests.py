import subprocess
import sys
from decimal import Decimal
from types import MappingProxyType

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from tests.admission.helpers import EMPTY_OBJECT, MIB, admitted, block, holding, picture, refusal, text
from turnwheel.admission import admit
from turnwheel.catalog import Catalog
from turnwheel.errors import AdmissionError
from turnwheel.request import (
    ClientTool,
    Limits,
    Reasoning,
    StructuredOutput,
    TextBlock,
    ToolChoice,
    TurnOptions,
    TurnRequest,
    WebSearch,
)
from turnwheel.submit_options import SubmitOptions

OPTIONAL = sorted(SubmitOptions.__annotations__)
FULL = {
    "model": "openai/gpt-5.4",
    "request_id": "ticket 81/é",
    "session": "customer:7",
    "if_busy": "supersede",
    "instructions": "Be brief.",
    "tools": ["lookup"],
    "metadata": {"tenant": 2**70, "tags": [], "note": None},
    "temperature": 0,
    "reasoning": {"effort": "none"},
    "tool_choice": {"name": "ask"},
    "web_search": {},
    "structured_output": {"schema": EMPTY_OBJECT},
    "limits": {"max_iterations": 3, "max_estimated_cost_usd": 0.1},
    "client_tools": [{"name": "ask", "description": "Ask the user.", "parameters": EMPTY_OBJECT}],
}


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def test_a_plain_request_stores_no_defaults():
    result = admitted("Hi")
    assert result.options_json == b'{"model":"anthropic/claude-sonnet-5"}'
    assert (result.content, result.media, result.output_type) == ([text("Hi")], {}, None)


def test_stored_options_read_back():
    result = admitted(**FULL)
    options = TurnOptions.model_validate_json(result.options_json)
    assert options == result.options
    assert options.metadata == FULL["metadata"]
    assert options.web_search == WebSearch()
    assert options.limits.max_estimated_cost_usd == Decimal("0.1")


def test_submit_options_lists_every_optional_field():
    assert {*OPTIONAL, "model"} == set(TurnOptions.model_fields)


def test_a_model_is_split_at_its_first_slash():
    options = admitted(model="openai/ft/été:v2").options
    assert (options.provider, options.model_id) == ("openai", "ft/été:v2")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, dict.fromkeys(OPTIONAL)),
        ({}, {"if_busy": "queue", "metadata": {}, "client_tools": [], "input": [text("Hello.")]}),
        ({}, {"limits": {"max_iterations": 50, "timeout_seconds": 1800, "max_tool_calls": None}}),
        ({}, {"limits": Limits(), "input": (TextBlock(text="Hello."),)}),
        ({"metadata": {"a": [1], "b": {"c": 1, "d": 2}}}, {"metadata": {"b": {"d": 2, "c": 1}, "a": (1,)}}),
        ({"limits": {"max_estimated_cost_usd": 0.1}}, {"limits": {"max_estimated_cost_usd": "0.10"}}),
        ({"limits": {"max_estimated_cost_usd": 1234.1}}, {"limits": {"max_estimated_cost_usd": "1234.1"}}),
        (
            {"limits": {"max_estimated_cost_usd": 100}},
            {"limits": Limits(max_estimated_cost_usd=Decimal("1E2"))},
        ),
        ({"limits": {"timeout_seconds": 5}}, {"limits": MappingProxyType({"timeout_seconds": 5.0})}),
        ({"reasoning": {"effort": "low", "budget_tokens": None}}, {"reasoning": Reasoning(effort="low")}),
        ({"tool_choice": "none"}, {"tool_choice": ToolChoice(mode="none")}),
        ({"tool_choice": {"name": "a"}}, {"tool_choice": {"mode": "named", "name": "a"}}),
        ({"client_tools": [{"name": "a"}]}, {"client_tools": (ClientTool(name="a", description=""),)}),
        (
            {"structured_output": {"schema": {"type": "object", "title": "T"}}},
            {"structured_output": StructuredOutput(schema={"title": "T", "type": "object"})},
        ),
    ],
)
def test_spellings_of_one_request_share_a_fingerprint(one, other):
    assert admitted(**one).fingerprint == admitted(**other).fingerprint


def test_different_requests_have_different_fingerprints():
    requests = [
        {},
        {"input": "Hello"},
        {"input": [text("Hel"), text("lo.")]},
        {"input": [text("Hello."), block(picture())]},
        {"input": [block(picture()), text("Hello.")]},
        {"input": [block(picture(size=(9, 9))), text("Hello.")]},
        {"model": "anthropic/claude-opus-5"},
        {"tools": []},
        {"web_search": {}},
        {"metadata": {"a": 1}},
        {"metadata": {"a": True}},
        {"metadata": {"a": None}},
        {"limits": {"max_iterations": 49}},
    ]
    assert len({admitted(**request).fingerprint for request in requests}) == len(requests)


def test_a_parsed_request_is_admitted_as_its_source_is():
    request = TurnRequest(input=[text("See."), block(picture())], **FULL)
    expected = admitted([text("See."), block(picture())], **FULL).fingerprint
    for arguments in (dict(request), request.model_dump(), request.model_dump(mode="json")):
        assert admit(arguments, Catalog.load()).fingerprint == expected


def test_the_callers_objects_are_copied_and_their_key_order_kept():
    metadata = {"z": [1], "a": 2}
    result = admitted(metadata=metadata)
    metadata["z"].append(2)
    assert result.options.metadata == {"z": [1], "a": 2}
    assert b'{"z":[1],"a":2}' in result.options_json


SHAPE_REFUSALS = [
    ("unknown_field", "temprature", {"temprature": 1}, "did you mean 'temperature'"),
    ("unknown_field", "tenant", {"tenant": "acme"}, "for_tenant"),
    ("unknown_field", "top_p", {"top_p": None}, "the fields are model, "),
    ("unknown_field", "limits.max_steps", {"limits": {"max_steps": 1}}, "max_iterations"),
    ("unknown_field", "reasoning.level", {"reasoning": {"level": "low"}}, "effort, budget_tokens"),
    ("unknown_field", "tool_choice.type", {"tool_choice": {"type": "auto"}}, "mode, name"),
    ("unknown_field", "web_search['a.b']", {"web_search": {"a.b": 1}}, "max_uses"),
    (
        "unknown_field",
        "client_tools[0].strict",
        {"client_tools": [{"name": "a", "strict": True}]},
        "parameters",
    ),
    (
        "unknown_field",
        "structured_output.shape",
        {"structured_output": {"shape": {}}},
        "schema, json_schema",
    ),
    ("unknown_field", "input[0].cache", {"input": [{**text("a"), "cache": 1}]}, "type, text"),
    ("missing_field", "model", {"model": None}, "required"),
    ("missing_field", "input", {"input": None}, "required"),
    ("missing_field", "input[0].type", {"input": [{"text": "a"}]}, "text, image, document"),
    ("missing_field", "outcome.rubric", {"outcome": {"description": "a"}}, "required"),
    ("invalid_value", "input", {"input": text("a")}, "a string or a list of blocks"),
    ("invalid_value", "input[0]", {"input": ["a"]}, "must be a block"),
    ("invalid_value", "input[0].type", {"input": [{"type": "audio"}]}, "text, image, document"),
    ("invalid_value", "temperature", {"temperature": "0.5"}, "number"),
    ("invalid_value", "temperature", {"temperature": True}, "number"),
    ("invalid_value", "limits.max_iterations", {"limits": {"max_iterations": True}}, "integer"),
    ("invalid_value", "limits.max_iterations", {"limits": {"max_iterations": 0}}, "or equal to 1"),
    (
        "invalid_value",
        "limits.max_estimated_cost_usd",
        {"limits": {"max_estimated_cost_usd": "NaN"}},
        "dollars",
    ),
    ("invalid_value", "limits.max_estimated_cost_usd", {"limits": {"max_estimated_cost_usd": -1}}, "dollars"),
    ("invalid_value", "tools", {"tools": "lookup"}, "a list"),
    ("invalid_value", "if_busy", {"if_busy": "wait"}, "'queue', 'reject', 'supersede' or 'steer'"),
    ("invalid_value", "session", {"session": ""}, "empty"),
    ("invalid_value", "request_id", {"request_id": 81}, "string"),
    ("invalid_value", "reasoning", {"reasoning": {}}, "exactly one"),
    ("invalid_value", "reasoning", {"reasoning": {"effort": "low", "budget_tokens": 2000}}, "exactly one"),
    ("invalid_value", "tool_choice", {"tool_choice": "lookup"}, '{"name"'),
    ("invalid_value", "tool_choice.name", {"tool_choice": {"mode": "auto", "name": "a"}}, "named"),
    ("invalid_value", "web_search", {"web_search": True}, "object"),
    ("invalid_value", "metadata", {"metadata": []}, "object"),
    ("invalid_value", "structured_output", {"structured_output": holding(EMPTY_OBJECT)}, '{"schema": ...}'),
    ("limit_exceeded", "session", {"session": "é" * 257}, "256 characters"),
    ("limit_exceeded", "input", {"input": [text("a")] * 65}, "64"),
    ("limit_exceeded", "client_tools", {"client_tools": [{"name": "a"}] * 257}, "256 items"),
]


@pytest.mark.parametrize(("code", "path", "options", "words"), SHAPE_REFUSALS)
def test_a_misshapen_request_is_refused_by_admission_the_model_and_its_json_schema(
    code, path, options, words
):
    assert words in refusal(code, path, **options)
    request = {"input": "a", "model": "a/b", **options}
    with pytest.raises(ValidationError):
        TurnRequest.model_validate(request)
    assert not Draft202012Validator(TurnRequest.model_json_schema()).is_valid(request)


@pytest.mark.parametrize(
    "options",
    [FULL, dict.fromkeys(OPTIONAL), {"tool_choice": "auto"}, {"input": [text("a"), block(picture())]}],
)
def test_the_json_schema_accepts_what_admission_accepts(options):
    admitted(**options)
    Draft202012Validator(TurnRequest.model_json_schema()).validate({"input": "a", "model": "a/b", **options})


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("temperature", {"temperature": float("nan")}),
        ("metadata.a[1]", {"metadata": {"a": [0, float("inf")]}}),
        ("metadata.a", {"metadata": {"a": {1: 2}}}),
        ("metadata.a", {"metadata": {"a": b"bytes"}}),
        ("tools", {"tools": {"a", "b"}}),
        ("input", {"input": b"bytes"}),
        ("request_id", {"request_id": "\ud800"}),
        ("session", {"session": "\udfff"}),
        ("limits.max_estimated_cost_usd", {"limits": {"max_estimated_cost_usd": 0}}),
    ],
)
def test_values_that_cannot_be_stored_as_given_are_refused(path, options):
    refusal("invalid_value", path, **options)


@pytest.mark.parametrize(
    ("path", "input"),
    [("input", ""), ("input", " \n"), ("input", []), ("input[1].text", [text("a"), text("")])],
)
def test_empty_input_is_refused(path, input):
    refusal("empty_input", path, input)


def test_lone_surrogates_in_text_are_replaced():
    result = admitted("a\ud800", instructions="\udc00😀", metadata={"\ud800": ["\ud800"]})
    assert result.content == [text("a\ufffd")]
    assert result.options.instructions == "\ufffd😀"
    assert result.options.metadata == {"\ufffd": ["\ufffd"]}


def test_text_is_bounded_in_bytes_across_fields():
    admitted("é" * (2 * MIB))
    refusal("limit_exceeded", "input", "é" * (2 * MIB) + "a")
    admitted("a" * MIB, instructions="b" * (3 * MIB))
    refusal("limit_exceeded", "instructions", "a" * MIB, instructions="b" * (3 * MIB + 1))
    refusal("limit_exceeded", "metadata", "a" * MIB, metadata={"a": "b" * (3 * MIB)})


def test_values_at_their_bounds_are_accepted():
    tools = [{"name": f"tool_{number}"} for number in range(256)]
    assert len(admitted([text("a")] * 64, session="é" * 256, client_tools=tools).content) == 64


@pytest.mark.parametrize("field", ["timeout_seconds", "waiting_timeout_seconds"])
def test_durations_run_from_a_millisecond_to_a_year(field):
    for inside, outside in [(0.001, 0.0009), (365 * 86_400, 365 * 86_400 + 1)]:
        admitted(limits={field: inside})
        refusal("invalid_value", f"limits.{field}", limits={field: outside})


def test_an_integer_is_refused_before_it_is_too_long_to_read_back():
    result = admitted(metadata={"a": 2**14_000 - 1})
    assert TurnOptions.model_validate_json(result.options_json) == result.options
    refusal("limit_exceeded", "metadata.a", metadata={"a": 2**14_000})


def test_json_nests_64_deep():
    assert TurnOptions.model_validate_json(admitted(metadata=nested(64)).options_json).metadata == nested(64)
    refusal("limit_exceeded", "metadata", metadata=nested(65))


def test_cyclic_and_endlessly_shared_metadata_is_refused():
    cyclic = {}
    cyclic["self"] = cyclic
    shared = ["x" * 1000]
    for _ in range(50):
        shared = [shared, shared]
    refusal("limit_exceeded", "metadata", metadata=cyclic)
    refusal("limit_exceeded", "metadata", metadata={"a": shared})


KEYS = st.sampled_from(
    [
        *Limits.model_fields,
        "type",
        "text",
        "source",
        "name",
        "mode",
        "schema",
        "effort",
        "parameters",
        "\ud800",
        1,
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, True, -1, 2, 10**400, 1e308, float("nan"), "", "text", "image", "\ud800", b"a"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from([*OPTIONAL, "input", "model"]), VALUES)
def test_any_value_in_any_field_is_admitted_or_refused(field, value):
    try:
        result = admitted(**{field: value})
    except AdmissionError as error:
        assert str(error).encode().startswith(field.encode())  # noqa: PT017
    else:
        assert TurnOptions.model_validate_json(result.options_json) == result.options


def test_a_text_request_loads_no_heavy_library():
    program = """
import sys
from turnwheel.admission import admit
from turnwheel.catalog import Catalog
output = {"schema": {"type": "object"}}
admit({"input": "a", "model": "xai/grok-4.3", "structured_output": output}, Catalog.load())
print(sorted({"PIL", "pypdf", "jsonschema"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
