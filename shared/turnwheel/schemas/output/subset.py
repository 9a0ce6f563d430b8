"""The part of JSON Schema that `{"schema": ...}` takes, and the check that a schema keeps to it."""

import time
from collections.abc import Callable
from typing import Any

from pydantic_core import PydanticCustomError

from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.schemas.fields import Location, brief, path_of, plain_json
from turnwheel.schemas.jsonvalues import IS_OF_TYPE, first_repeat, is_integer, is_number
from turnwheel.schemas.patterns import matcher

MAX_SCHEMA_BYTES = 32_768
MAX_LEVELS = 16
MAX_PATTERN_BYTES = 1_024
# A pattern as short as `\w{150}` takes 50 ms to compile, and a schema has room for hundreds.
MAX_CPU_SECONDS = 1.0

ROOT: Location = ("structured_output", "schema")

_Value = tuple[Callable[[Any], bool], str]
_TEXT: _Value = IS_OF_TYPE["string"], "a string"
_SIZE: _Value = lambda value: is_integer(value) and value >= 0, "an integer, 0 or more"
_NUMBER: _Value = is_number, "a number"
_ANY_TYPE = tuple(IS_OF_TYPE)

#: For each keyword, the types that it suits and the value that it holds.
KEYWORDS: dict[str, tuple[tuple[str, ...], _Value]] = {
    "type": (_ANY_TYPE, _TEXT),
    "title": (_ANY_TYPE, _TEXT),
    "description": (_ANY_TYPE, _TEXT),
    "enum": (_ANY_TYPE, (lambda value: isinstance(value, list) and value != [], "a list that is not empty")),
    "properties": (("object",), (IS_OF_TYPE["object"], "an object of schemas")),
    "required": (("object",), (IS_OF_TYPE["array"], "a list of property names")),
    "additionalProperties": (
        ("object",),
        (lambda value: isinstance(value, bool | dict), "a boolean or a schema"),
    ),
    "items": (("array",), (IS_OF_TYPE["object"], "one schema")),
    "minItems": (("array",), _SIZE),
    "maxItems": (("array",), _SIZE),
    "uniqueItems": (("array",), (IS_OF_TYPE["boolean"], "a boolean")),
    "pattern": (("string",), _TEXT),
    "minLength": (("string",), _SIZE),
    "maxLength": (("string",), _SIZE),
    "minimum": (("number", "integer"), _NUMBER),
    "maximum": (("number", "integer"), _NUMBER),
}
_RANGES = (("minItems", "maxItems"), ("minLength", "maxLength"), ("minimum", "maximum"))


def check_subset(schema: Any) -> None:
    """Raise an `AdmissionError` unless the schema is within the subset and its bounds."""
    try:
        schema = plain_json(schema)
    except PydanticCustomError as error:
        problem = error.context or {}
        code = "limit_exceeded" if problem["code"] == "limit_exceeded" else "invalid_schema"
        raise AdmissionError(code, path_of(ROOT + problem["below"]), problem["reason"]) from None
    if (size := len(dumps(schema))) > MAX_SCHEMA_BYTES:
        raise too_large(ROOT, f"is {size:,} bytes as compact JSON; the limit is {MAX_SCHEMA_BYTES:,}")
    _check_node(schema, ROOT, 1, deadline=time.thread_time() + MAX_CPU_SECONDS)
    if schema["type"] != "object":
        raise invalid((*ROOT, "type"), 'the root must have the type "object"')
    if "enum" in schema:
        raise invalid((*ROOT, "enum"), "the root cannot have an `enum`")


def invalid(at: Location, reason: str) -> AdmissionError:
    return AdmissionError("invalid_schema", path_of(at), reason)


def too_large(at: Location, reason: str) -> AdmissionError:
    return AdmissionError("limit_exceeded", path_of(at), reason)


def _check_node(node: Any, at: Location, level: int, deadline: float) -> None:
    if level > MAX_LEVELS:
        raise too_large(at, f"a schema has at most {MAX_LEVELS} levels")
    if not isinstance(node, dict):
        raise invalid(at, "must be a schema: an object with a `type`")
    _check_keywords(node, at)
    _check_values(node, at)
    if "pattern" in node:
        _check_pattern(node["pattern"], (*at, "pattern"), deadline)
    for name, child in node.get("properties", {}).items():
        _check_node(child, (*at, "properties", name), level + 1, deadline)
    for keyword in ("items", "additionalProperties"):
        if isinstance(node.get(keyword), dict):
            _check_node(node[keyword], (*at, keyword), level + 1, deadline)


def _check_keywords(node: JsonObject, at: Location) -> None:
    for keyword in node:
        if keyword not in KEYWORDS:
            reason = f"{brief(keyword)} is not supported; the keywords are {', '.join(KEYWORDS)}"
            reason += '. For full JSON Schema, give it as {"json_schema": ...}'
            raise AdmissionError("unsupported_keyword", path_of((*at, keyword)), reason)
    if node.get("type") not in _ANY_TYPE:
        raise invalid((*at, "type"), f"every schema needs exactly one type of {', '.join(_ANY_TYPE)}")
    for keyword, value in node.items():
        types, (is_sensible, expected) = KEYWORDS[keyword]
        if node["type"] not in types:
            raise invalid((*at, keyword), f"applies to the type {' or '.join(types)}, not {node['type']}")
        if not is_sensible(value):
            raise invalid((*at, keyword), f"must be {expected}")
    if node["type"] == "array" and "items" not in node:
        raise invalid((*at, "items"), "an array needs `items`")


def _check_values(node: JsonObject, at: Location) -> None:
    for low, high in _RANGES:
        if low in node and high in node and node[low] > node[high]:
            raise invalid((*at, low), f"is above `{high}`")
    for index, choice in enumerate(node.get("enum", ())):
        if not IS_OF_TYPE[node["type"]](choice):
            raise invalid((*at, "enum", index), f"must be of the type {node['type']}")
    for index, name in enumerate(node.get("required", ())):
        if not isinstance(name, str) or name not in node.get("properties", ()):
            raise invalid((*at, "required", index), "must be a name declared in `properties`")
    if (repeat := first_repeat(node.get("required", ()))) is not None:
        raise invalid((*at, "required", repeat), "repeats an earlier name")


def _check_pattern(pattern: str, at: Location, deadline: float) -> None:
    if time.thread_time() >= deadline:
        raise too_large(at, "the patterns take too long to compile; use `maxLength` for long repeats")
    if len(pattern.encode()) > MAX_PATTERN_BYTES:
        raise too_large(at, f"a pattern has at most {MAX_PATTERN_BYTES:,} bytes")
    try:
        matcher(pattern)
    except ValueError as error:
        raise invalid(at, f"cannot run on a linear-time engine: {error}") from None
