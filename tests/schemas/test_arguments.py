"""Arguments are read as they were meant, where the schema leaves one reading."""

import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field, create_model

from turnwheel.schemas.arguments import Arguments

AN_ID = "123e4567-e89b-42d3-a456-426614174000"


class Address(BaseModel):
    model_config = ConfigDict(extra="forbid")
    zip_code: str
    floor: int = 0


class ByNumber(BaseModel):
    kind: Literal["number"]
    id: int


class ByName(BaseModel):
    kind: Literal["name"]
    id: str


class Tree(BaseModel):
    size: int
    parts: list["Tree"] = []


def taking(annotation):
    return Arguments(create_model("Input", x=(annotation, ...)).model_json_schema())


@pytest.mark.parametrize(
    ("annotation", "sent", "meant"),
    [
        (list[str], '["a", "b"]', ["a", "b"]),
        (list[str] | None, "\n['a', 'b']\n", ["a", "b"]),
        (list[Address], ['{"zip_code": "1", "floor": "2"}'], [{"zip_code": "1", "floor": 2}]),
        (dict[str, Any], '{"a": "line\nbreak", "b": "[1]"}', {"a": "line\nbreak", "b": "[1]"}),
        (dict[str, int], {"a": "1"}, {"a": 1}),
        (tuple[int, str], '["1", 2]', [1, "2"]),
        (Tree, {"size": 1, "parts": '[{"size": "2"}]'}, {"size": 1, "parts": [{"size": 2}]}),
        (int, " 12345678901234567890123 ", 12345678901234567890123),
        (int, 10.0, 10),
        (int, 1e23, 10**23),
        (list[int], "[3.0, 9007199254740993.0]", [3, 9007199254740993]),
        (float, "-2.5", -2.5),
        (bool, "False", False),
        (bool, 1, True),
        (int | bool, "1", 1),
        (int | None, "null", None),
        (str, 42, "42"),
        (Literal["billing", "other"], "Billing", "billing"),
        (Literal[1, 2], "2", 2),
        (Literal["all"] | list[int], "[1]", [1]),
        (list[str], "A-1", ["A-1"]),
        (list[Address], {"zip_code": "1"}, [{"zip_code": "1"}]),
        (Address, {"zipCode": "1", "floor": None}, {"zip_code": "1"}),
        (ByNumber | ByName, {"kind": "number", "id": "7"}, {"kind": "number", "id": 7}),
        (ByNumber | ByName, {"kind": "name", "id": 7}, {"kind": "name", "id": "7"}),
        (list[Decimal], "[1.000000000000000001]", ["1.000000000000000001"]),
    ],
)
def test_the_one_reading_is_taken(annotation, sent, meant):
    arguments = taking(annotation)
    assert json.dumps(arguments.read({"x": sent})) == json.dumps({"x": meant})
    assert arguments.mistake_in({"x": meant}) is None


@pytest.mark.parametrize(
    ("annotation", "sent"),
    [(str | list[str], '["a"]'), (str | None, "null"), (int | str, "5"), (Any, "{}"), (float, 10.0)],
)
def test_a_valid_value_is_never_changed(annotation, sent):
    input = {"x": sent}
    assert taking(annotation).read(input) is input


@pytest.mark.parametrize(
    ("annotation", "sent", "reason"),
    [
        (list[str], "a, b", "x: 'a, b' is not of type 'array'"),
        (list[str], '["a", "b"', "not of type 'array'"),
        (list[str], '["a" "b"]', "not of type 'array'"),
        (list[str], "[" * 100_000, "not of type 'array'"),
        (list[float], "[NaN]", "not of type 'array'"),
        (int, "1,500", "not of type 'integer'"),
        (int, "2.5", "not of type 'integer'"),
        (int, True, "not of type 'integer'"),
        (int, None, "not of type 'integer'"),
        (float | None, "", "x: '' is not of type 'number', or x: '' is not of type 'null'"),
        (float, "1.000000000000000001", "not of type 'number'"),
        (float, "inf", "not of type 'number'"),
        (str, 1234567890123456800, "not of type 'string'"),
        (str, 1.1, "not of type 'string'"),
        (str | bool, 1, "not of type 'string'"),
        (bool, "maybe", "not of type 'boolean'"),
        (Literal["mb", "MB"], "Mb", "is not one of"),
        (Address, {"zip_code": "1", "zipCode": "2"}, "x.zipCode: this property is not allowed"),
        (Address | None, {}, "x: 'zip_code' is a required property"),
        (ByNumber | ByName, {"kind": "number", "id": "a"}, "x.id: 'a' is not of type 'integer'"),
        (Annotated[float, Field(multiple_of=0.01)], 19.999, "not a multiple"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_anything_else_is_left_and_its_mistake_named(annotation, sent, reason):
    arguments = taking(annotation)
    assert arguments.read({"x": sent}) == {"x": sent}
    assert reason in arguments.mistake_in({"x": sent})


def test_a_fraction_inside_a_string_is_not_made_into_other_text():
    arguments = taking(list[str])
    assert "3.0 is not of type 'string'" in arguments.mistake_in(arguments.read({"x": "[3.0]"}))


def test_an_envelope_is_taken_off_unless_it_is_a_parameter():
    assert taking(int).read({"arguments": {"x": "1"}}) == {"x": 1}
    assert taking(int).read({"input": '{"x": 1}'}) == {"x": 1}
    declared = Arguments({"properties": {"input": {"type": "integer"}, "x": {}}})
    assert declared.read({"input": {"x": 1}}) == {"input": {"x": 1}}


def test_a_deep_value_of_a_recursive_union_is_read_level_by_level():
    choice = {"type": "object", "properties": {"inner": {"$ref": "#"}, "size": {"type": "integer"}}}
    value = {"size": 1}
    for _ in range(40):
        value = {"inner": value}
    arguments = Arguments({"anyOf": [choice, choice | {"title": "Another"}]})
    assert arguments.essence(arguments.read(value)) == value


@pytest.mark.parametrize("place", [{"allOf": [{"$ref": "#"}]}, {"properties": {"x": {"$ref": "#/$defs/x"}}}])
def test_a_schema_that_refers_to_itself_without_end_costs_only_the_call(place):
    arguments = Arguments({**place, "$defs": {"x": {"anyOf": [{"$ref": "#/$defs/x"}, {"type": "string"}]}}})
    assert arguments.essence(arguments.read({"x": "a"})) == {"x": "a"}
    assert "without end" in arguments.mistake_in({"x": "a"})


def test_a_tool_is_never_given_a_null_that_the_model_left_out():
    assert taking(float | None).read({}) == {}


@pytest.mark.parametrize(
    ("annotation", "one", "same", "other"),
    [
        (float, 5, 5.0, 5.5),
        (Decimal, "5.00", 5, "5.000000000000000001"),
        (Address, {"zip_code": "1"}, {"zip_code": "1", "floor": 0}, {"zip_code": "1", "floor": 1}),
        (datetime, "2027-01-02T03:00:00Z", "2027-01-02T04:00:00+01:00", "2027-01-02T03:00:00"),
        (Decimal, "0.1000000000000000010", " .100000000000000001", "0.1000000000000000011"),
        (Decimal, 1e23, "1e23", "1e22"),
        (datetime, "2027-01-02", "2027-01-02T00:00:00", "2027-01-02T00:00:00Z"),
        (date, "2027-01-02", "2027-01-02T00:00:00", "2027-01-03"),
        (time, "10:00", "10:00:00", "10:00:01"),
        (timedelta, "PT1H", "PT60M", "PT61M"),
        (UUID, AN_ID, AN_ID.upper(), AN_ID.replace("1", "2")),
        (str, "5", "5", "5.0"),
    ],
)
def test_inputs_that_run_alike_have_one_essence(annotation, one, same, other):
    one, same, other = (json.dumps(taking(annotation).essence({"x": each})) for each in (one, same, other))
    assert one == same != other
