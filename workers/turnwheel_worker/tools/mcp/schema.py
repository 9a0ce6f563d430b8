"""A server's input schema, mended where it is not valid JSON Schema.

The server checks its own input, so a rule that cannot be read here is dropped and the tool is kept.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.tool_rules import check_input_schema

_ONE_SCHEMA = (
    *("items", "additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems"),
    *("contains", "propertyNames", "not", "if", "then", "else"),
)
_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
#: Without the keyword on the left, those on the right would refuse input that the server takes.
_RELIANT = {
    "properties": ("additionalProperties", "unevaluatedProperties"),
    "patternProperties": ("additionalProperties", "unevaluatedProperties"),
    "$ref": ("unevaluatedProperties",),
}
_TYPES = {
    **{name: name for name in ("object", "array", "string", "number", "integer", "boolean", "null")},
    "dict": "object",
    "list": "array",
    "str": "string",
    "float": "number",
    "int": "integer",
    "bool": "boolean",
    "double": "number",
}


def usable_schema(listed: Any) -> tuple[JsonObject, list[str]]:
    """The schema to use, and the keywords that were dropped from it. A valid one is left as it is."""
    # Arguments are always an object, whatever the root says.
    schema = {**(listed if isinstance(listed, dict) else {}), "type": "object"}
    if _is_valid(schema):
        return schema, []
    mender = _Mender(schema)
    try:
        return mender.mended(schema), list(mender.dropped)
    except RecursionError:
        return schema, []  # The tool is refused, with the cause.


def _is_valid(schema: JsonObject) -> bool:
    try:
        check_input_schema(schema)
    except ValueError:
        return False
    return True


class _Mender:
    """Gives draft 2020-12."""

    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self.dropped: dict[str, None] = {}

    def mended(self, schema: Any) -> Any:
        if isinstance(schema, str):  # As in `"properties": {"city": "string"}`.
            schema = {"type": schema}
        if not isinstance(schema, dict):
            return schema if isinstance(schema, bool) else {}
        mended, lost = {}, []
        for keyword, value in _modern(schema).items():
            if not self._is_usable(keyword, value):
                lost.append(keyword)
            elif keyword in _ONE_SCHEMA:
                mended[keyword] = self.mended(value)
            elif keyword in _SCHEMA_LISTS:
                mended[keyword] = [self.mended(each) for each in value]
            elif keyword in _SCHEMA_MAPS:
                mended[keyword] = {name: self.mended(each) for name, each in value.items()}
            else:
                mended[keyword] = value
        for keyword in lost:
            self.dropped[keyword] = None
            for reliant in _RELIANT.get(keyword, ()):
                mended.pop(reliant, None)
        return mended

    def _is_usable(self, keyword: str, value: Any) -> bool:
        if keyword == "$ref":
            return isinstance(value, str) and self._points_at_schema(value)
        if keyword in _SCHEMA_LISTS:
            return isinstance(value, list) and bool(value)
        if keyword in _SCHEMA_MAPS and isinstance(value, dict):
            value = {name: {} for name in value}  # Its members are mended in their turn.
        return keyword in _ONE_SCHEMA or _is_valid({"type": "object", "properties": {"a": {keyword: value}}})

    def _points_at_schema(self, reference: str) -> bool:
        start, *steps = unquote(reference).split("/")
        target: Any = self._root
        for step in steps:
            members = dict(enumerate(target)) if isinstance(target, list) else target
            key = int(step) if isinstance(target, list) and step.isdecimal() else _unescaped(step)
            target = members.get(key) if isinstance(members, dict) else None
        return start == "#" and isinstance(target, dict | bool)


def _unescaped(step: str) -> str:
    return step.replace("~1", "/").replace("~0", "~")


def _modern(schema: JsonObject) -> JsonObject:
    """One level of a schema, with the habits of older drafts, OpenAPI and other languages put right."""
    # Go writes `null` for what is unset, and PHP `[]` for an empty object.
    modern: JsonObject = {
        keyword: {} if value == [] and keyword in _SCHEMA_MAPS else value
        for keyword, value in schema.items()
        if (value is not None or keyword in ("default", "const")) and keyword not in ("$schema", "$id", "id")
    }
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(modern.get(exclusive), bool) and modern.pop(exclusive) and bound in modern:
            modern[exclusive] = modern.pop(bound)
    if isinstance(modern.get("items"), list):
        if first := modern.pop("items"):
            modern["prefixItems"] = first
        if "additionalItems" in modern:
            modern["items"] = modern.pop("additionalItems")
    if "type" in modern:
        modern["type"] = _standard_type(modern["type"])
        if modern["type"] == "any":
            del modern["type"]
    modern.pop("required", None)
    if required := list(dict.fromkeys(_required(schema))):
        modern["required"] = required
    return modern


def _standard_type(written: Any) -> Any:
    if isinstance(written, list):
        return list(dict.fromkeys(_standard_type(str(each)) for each in written))
    return _TYPES.get(written.lower(), written) if isinstance(written, str) else written


def _required(schema: JsonObject) -> Iterator[str]:
    listed, properties = schema.get("required"), schema.get("properties")
    yield from (name for name in (listed if isinstance(listed, list) else [listed]) if isinstance(name, str))
    for name, member in properties.items() if isinstance(properties, dict) else ():
        if isinstance(member, dict) and member.get("required") is True:  # As draft 3 has it.
            yield name
