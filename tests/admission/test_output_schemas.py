import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tests.admission.helpers import admitted, holding, refusal
from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import dumps
from turnwheel.schemas.output import OutputForm, check_subset, subset

ROOT = "structured_output.schema"
FIELD = f"{ROOT}.properties.field"
STRING = {"type": "string"}
seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def output_checker(schema):
    return OutputForm(schema).arguments.mistake_in


def refused(code, path, schema):
    return refusal(code, path, structured_output={"schema": schema})


@pytest.mark.parametrize("keyword", ["$ref", "$schema", "$defs", "anyOf", "format", "const", "default"])
def test_other_keywords_are_unsupported(keyword):
    assert "maxLength" in refused("unsupported_keyword", f"{FIELD}.{keyword}", holding({keyword: "#"}))


def test_a_property_may_be_named_like_a_keyword():
    check = output_checker({"type": "object", "properties": {"$ref": STRING, "type": STRING}})
    check_subset({"type": "object", "properties": {"$ref": STRING, "type": STRING}})
    assert check({"$ref": 1}) == "$ref: 1 is not of type 'string'"


@pytest.mark.parametrize(
    ("place", "node"),
    [
        ("", True),
        (".type", {}),
        (".type", {"type": "null"}),
        (".type", {"type": ["string", "integer"]}),
        (".title", {**STRING, "title": 1}),
        (".minimum", {**STRING, "minimum": 1}),
        (".minLength", {**STRING, "minLength": -1}),
        (".minLength", {**STRING, "minLength": 1.5}),
        (".minLength", {**STRING, "minLength": True}),
        (".minLength", {**STRING, "minLength": 2, "maxLength": 1}),
        (".minimum", {"type": "number", "minimum": 2, "maximum": 1.5}),
        (".maximum", {"type": "number", "maximum": float("inf")}),
        (".enum", {**STRING, "enum": []}),
        (".enum[1]", {"type": "integer", "enum": [1, True]}),
        (".pattern", {**STRING, "pattern": "("}),
        (".pattern", {**STRING, "pattern": "(?=a)"}),
        (".pattern", {**STRING, "pattern": r"(a)\1"}),
        (".pattern", {**STRING, "pattern": r"(\w{1000}){1000}"}),
        (".items", {"type": "array"}),
        (".items", {"type": "array", "items": [STRING]}),
        (".uniqueItems", {"type": "array", "items": STRING, "uniqueItems": 1}),
        (".additionalProperties", {"type": "object", "additionalProperties": "no"}),
        (".additionalProperties.type", {"type": "object", "additionalProperties": {}}),
        (".required[0]", {"type": "object", "required": ["field"]}),
        (".required[1]", {**holding(STRING), "required": ["field", "field"]}),
    ],
)
def test_a_senseless_node_is_invalid(place, node):
    refused("invalid_schema", FIELD + place, holding(node))


@pytest.mark.parametrize(
    ("place", "schema"),
    [("", []), ("", None), (".type", STRING), (".enum", {"type": "object", "enum": [{}]})],
)
def test_the_root_is_an_object_with_no_enum(place, schema):
    refused("invalid_schema", ROOT + place, schema)


def test_a_schema_has_32768_bytes():
    schema = {"type": "object", "title": "é" * 16_370}
    assert len(dumps(schema)) == 32_768
    check_subset(schema)
    refused("limit_exceeded", ROOT, {**schema, "title": schema["title"] + "a"})


def test_a_schema_has_16_levels():
    schema = STRING
    for _ in range(15):
        schema = holding(schema)
    check_subset(schema)
    refused("limit_exceeded", ROOT + ".properties.field" * 16, holding(schema))


def test_a_pattern_has_1024_bytes():
    check_subset(holding({**STRING, "pattern": "é" * 512}))
    refused("limit_exceeded", f"{FIELD}.pattern", holding({**STRING, "pattern": "é" * 512 + "a"}))


def test_patterns_that_take_too_long_to_compile_are_refused(monkeypatch):
    monkeypatch.setattr(subset, "MAX_CPU_SECONDS", 0)
    refused("limit_exceeded", f"{FIELD}.pattern", holding({**STRING, "pattern": "a"}))


@pytest.mark.parametrize(
    ("node", "good", "bad", "reason"),
    [
        ({"type": "integer"}, 10.0, True, "not of type 'integer'"),
        ({"type": "number", "maximum": 1}, 1, 10**400, "the maximum of 1"),
        ({**STRING, "enum": ["a", "b"]}, "b", "c", "not one of ['a', 'b']"),
        ({**STRING, "maxLength": 1.0}, "😀", "ab", "too long"),
        ({**STRING, "pattern": "b$"}, "ab", "ab\n", "does not match 'b$'"),
        ({**STRING, "pattern": r"^[\w-]{1,500}$"}, "a" * 500, "a" * 501, "does not match"),
        ({**STRING, "pattern": "^(a+)+$"}, "aa", "a" * 100_000 + "!", "does not match"),
        ({"type": "array", "items": STRING, "minItems": 1}, ["a"], [], "non-empty"),
        ({**holding(STRING), "required": ["field"]}, {"field": ""}, {}, "field: 'field' is a required"),
        (
            {**holding(STRING), "additionalProperties": False},
            {},
            {"x": 1},
            "field.x: this property is not allowed",
        ),
    ],
    ids=range(10),
)
def test_the_checker_tells_the_model_what_to_fix(node, good, bad, reason):
    check_subset(holding(node))
    check = output_checker(holding(node))
    assert check({"field": good}) is None
    assert reason in check({"field": bad})


def test_unique_items_copes_with_many_objects():
    check = output_checker(holding({"type": "array", "items": {"type": "object"}, "uniqueItems": True}))
    items = [{"n": number} for number in range(30_000)]
    assert check({"field": [*items, {"n": True}]}) is None
    assert check({"field": [*items, {"n": 1.0}]}).startswith("field[30000]: repeats")


def test_a_reason_stays_short():
    check = output_checker(holding({"type": "array", "items": STRING}))
    assert check({"field": [1] * 10_000}).count("is not of type") == 10


def test_full_json_schema_is_asked_for_by_its_own_name():
    schema = holding({"anyOf": [{"$ref": "#"}, {"const": None}]})
    assert admitted(structured_output={"json_schema": schema}).options.structured_output.json_schema == schema
    assert "json_schema" in refused("unsupported_keyword", f"{FIELD}.anyOf", schema)


@pytest.mark.parametrize(
    ("code", "place", "output"),
    [
        ("missing_field", ".schema", {}),
        ("invalid_value", "", {"schema": holding(STRING), "json_schema": holding(STRING)}),
        ("invalid_value", ".json_schema", {"json_schema": "{}"}),
        ("invalid_schema", ".json_schema", {"json_schema": holding({"type": "text"})}),
        ("invalid_schema", ".json_schema", {"json_schema": holding({"$ref": "other.json"})}),
        ("invalid_schema", ".json_schema", {"json_schema": {"$ref": "#"}}),
        ("invalid_schema", ".json_schema", {"json_schema": {"type": ["object", "null"]}}),
        ("invalid_schema", ".json_schema", {"json_schema": list[int]}),
    ],
)
def test_a_full_schema_is_checked(code, place, output):
    refusal(code, f"structured_output{place}", structured_output=output)


def test_end_on_output_needs_an_output():
    refusal("incompatible_options", "end_on_output", end_on_output=True)


NAMES = st.sampled_from("ab")
SCALARS = st.sampled_from([None, True, False, -1, 0, 1, 1.0, 1.5, 2, "", "a", "ab", "b"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=4
)
TYPES = st.sampled_from(["object", "array", "string", "number", "integer", "boolean"])
JUNK = st.recursive(
    VALUES | st.sampled_from([float("nan"), "\ud800", "(", b"", 10**400]),
    lambda inner: st.builds(
        lambda kind, rest: {"type": kind, **rest},
        TYPES,
        st.dictionaries(st.sampled_from([*subset.KEYWORDS, "a"]), inner, max_size=2),
    ),
    max_leaves=4,
)


@seeded
@given(JUNK, VALUES)
def test_any_schema_is_accepted_or_refused(node, value):
    try:
        check_subset(holding(node))
    except AdmissionError as error:
        assert error.code in ("unsupported_keyword", "invalid_schema", "limit_exceeded")  # noqa: PT017
    else:
        Draft202012Validator.check_schema(holding(node))
        output_checker(holding(node))({"field": value})
