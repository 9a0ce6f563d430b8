import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tests.admission.helpers import admitted, holding
from turnwheel.schemas.arguments import Arguments
from turnwheel.schemas.tool_rules import RESERVED_NAMES, check_input_schema, check_tool_name

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def test_a_pattern_that_backtracks_without_end_is_given_up():
    check = Arguments(holding({"type": "string", "pattern": r"^(?=.)(a|aa)+$"})).mistake_in
    assert check({"field": "aaaa"}) is None
    assert "too long" in check({"field": "a" * 200 + "!"})


CATASTROPHIC = {"patternProperties": {"^(a+)+$": {"type": "integer"}}}


@pytest.mark.parametrize(
    "rules",
    [
        {**CATASTROPHIC, "additionalProperties": False},
        {"allOf": [CATASTROPHIC], "unevaluatedProperties": False},
        {"$schema": DRAFT_7, **CATASTROPHIC, "additionalProperties": False},
    ],
)
def test_a_client_tools_pattern_properties_run_in_linear_time(rules):
    admitted(client_tools=[{"name": "ask", "parameters": holding(rules)}])
    check = Arguments(holding(rules)).mistake_in
    assert check({"field": {"aaa": 1}}) is None
    assert "field.aaa: '1' is not of type 'integer'" in check({"field": {"aaa": "1"}})
    assert "not allowed" in check({"field": {"a" * 5_000 + "!": 1}})


def test_references_that_branch_without_end_are_given_up(monkeypatch):
    monkeypatch.setattr("turnwheel.schemas.validator.MAX_CPU_SECONDS", 0.05)
    levels = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    schema = {**holding({"$ref": "#/$defs/0"}), "$defs": {**levels, "40": {}}}
    check_input_schema(schema)
    check = Arguments(schema).mistake_in
    assert "too long" in check({"field": 1})
    monkeypatch.undo()
    assert check({}) is None


NAMES = st.sampled_from(["a", "b", "ab"])
LEAVES = st.sampled_from([True, False, {"type": "integer"}])
OBJECT_RULES = st.recursive(
    st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(NAMES, LEAVES, max_size=1),
            "patternProperties": st.dictionaries(st.sampled_from(["^a", "b$"]), LEAVES, max_size=1),
            "required": st.lists(NAMES, max_size=1),
        },
    )
    | st.dictionaries(st.sampled_from(["additionalProperties", "unevaluatedProperties"]), LEAVES, max_size=1)
    | st.just({"$ref": "#/$defs/b"}),
    lambda inner: (
        st.dictionaries(st.sampled_from(["allOf", "anyOf", "oneOf"]), st.lists(inner, min_size=1, max_size=2))
        | st.fixed_dictionaries({"if": inner}, optional={"then": inner, "else": inner})
        | st.fixed_dictionaries({"dependentSchemas": st.dictionaries(NAMES, inner, max_size=1)})
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(OBJECT_RULES, LEAVES)
def test_our_property_keywords_agree_with_the_stock_ones(rules, others):
    schema = holding({**rules, "unevaluatedProperties": others}) | {"$defs": {"b": {"properties": {"b": {}}}}}
    check, stock = Arguments(schema).mistake_in, Draft202012Validator(schema)
    for value in ({}, {"a": 1}, {"a": ""}, {"b": 1}, {"ab": ""}, {"a": 1, "b": ""}, {"a": 1, "ab": 1}):
        assert (check({"field": value}) is None) == stock.is_valid({"field": value}), value


def test_a_name_is_portable_and_not_reserved():
    for name in ("a", "_a-1", "a" * 64):
        check_tool_name(name)
    for name in ("", "1a", "a.b", "é", "a\n", "a" * 65, *RESERVED_NAMES):
        with pytest.raises(ValueError, match=r"portable|reserved"):
            check_tool_name(name)


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"type": "string"}, "at its root"),
        ({"city": {"type": "string"}}, "at its root"),
        (holding({"type": "text"}), "properties.field.type"),
        (holding({"pattern": "("}), "regex"),
        (holding({"pattern": "(?=.)((a{50}){50}){50}"}), "repeats too much"),
        (holding({"pattern": "(?=.)" + "(" * 16 + "a" + ")+" * 16}), "repeats too much"),
        (holding({"$ref": "http://127.0.0.1:1/a.json"}), "not local"),
        (holding({"items": {"$dynamicRef": "other.json"}}), "not local"),
        ({**holding({"$ref": "#/aside"}), "aside": {"$ref": "other.json"}}, "not local"),
        (holding({"$ref": "#/$defs/missing"}), "points at nothing"),
        (holding({"$ref": "#/type"}), "not a valid JSON Schema"),
    ],
)
def test_a_bad_schema_is_refused_with_the_reason(schema, words):
    with pytest.raises(ValueError, match=words):
        check_input_schema(schema)


@pytest.mark.parametrize(
    ("schema", "good", "bad", "reason"),
    [
        (holding({"anyOf": [{"type": "null"}, {"type": "integer"}]}), None, "a", "field: 'a' is not of type"),
        (holding({"$ref": "#"}), {"field": {}}, {"field": 1}, "field.field: 1 is not of type 'object'"),
        (holding({"const": {"$ref": "data"}}), {"$ref": "data"}, 1, "was expected"),
        ({**holding({"items": [{"type": "integer"}]}), "$schema": DRAFT_7}, [1, "a"], ["a"], "field[0]"),
        (holding({"pattern": r"^(?=.*\d)([(\w]{4}-){3}.{0,99999}$"}), "ab1(-" * 3, "x", "does not match"),
        (holding({"pattern": "^(?!x)"}), "a", "x", "does not match"),
        (holding({"pattern": r"^\p{L}+$"}), "é", "1", "does not match"),
        (holding({"pattern": "^(a+)+$"}), "a", "a" * 10_000 + "!", "does not match '^(a+)+$'"),
        (holding({"uniqueItems": True}), [{"n": n} for n in range(20_000)], [{}, {}], "field[1]: repeats"),
    ],
    ids=range(9),
)
def test_the_checker_gives_a_short_reason(schema, good, bad, reason):
    check_input_schema(schema)
    check = Arguments(schema).mistake_in
    assert check({"field": good}) is None
    assert reason in check({"field": bad})
    assert len(check({"field": bad})) < 400


def test_the_checker_never_follows_a_reference(tmp_path):
    target = tmp_path / "anything.json"
    target.write_text(json.dumps({}))
    with pytest.raises(ValueError, match="not local"):
        Arguments(holding({"$ref": target.as_uri()}))


def test_a_reference_to_itself_is_a_message_and_not_a_crash():
    assert "without end" in Arguments({"type": "object", "$ref": "#"}).mistake_in({})


KEYS = st.sampled_from(["$ref", "$id", "$schema", "$anchor", "$defs", "items", "not", "pattern", "type", "a"])
JUNK = st.recursive(
    st.sampled_from([None, True, 1, "a", "#", "#a", "#/a", "#/properties/field/a", "//[", "(", DRAFT_7]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, min_size=1, max_size=2),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.dictionaries(KEYS, JUNK, max_size=2), st.sampled_from([1, "a", ["a"], {}]))
def test_any_schema_is_refused_or_usable(node, value):
    check = None
    with contextlib.suppress(ValueError):
        check_input_schema(holding(node))
        check = Arguments(holding(node)).mistake_in
    if check:
        assert isinstance(check({"field": value}), str | None)
