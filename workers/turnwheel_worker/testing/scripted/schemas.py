"""What each provider refuses in a tool's schema, as its users have reported it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.schemas.subschemas import every_node, types_of, with_children
from turnwheel_worker.testing.scripted.conversation import RefusedError, require

_MOST_TOOLS = {"xai": 200, "google": 512}

_GOOGLE_MOST_ITEMS = 960


def check_tools(provider: str, schemas: dict[str, Any]) -> None:
    """`schemas` are by the names of their tools."""
    most = _MOST_TOOLS.get(provider, len(schemas))
    require(len(schemas) <= most, f"too many tools: {len(schemas)} were provided, and the maximum is {most}")
    for name, schema in schemas.items():
        if schema and (problem := _problem(provider, dumps(schema))):
            raise RefusedError(f"Invalid schema for function {name!r}: {problem}")


@lru_cache(maxsize=4096)
def _problem(provider: str, encoded: bytes) -> str | None:
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError

    schema = loads(encoded)
    try:
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(formats=()))
    except SchemaError as error:
        return f"it must match JSON Schema draft 2020-12: {error.message}"
    if schema.get("type") != "object":
        return "it must have the type 'object'"
    return next(_RULES[provider](schema), None)


def _anthropic(schema: JsonObject) -> Iterator[str]:
    if schema.keys() & {"oneOf", "anyOf", "allOf"}:
        yield "input_schema does not support oneOf, allOf, or anyOf at the top level"
    if not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in schema.get("properties", ())):
        yield "property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'"


def _openai(schema: JsonObject) -> Iterator[str]:
    if schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
        yield "it must not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level"
    if "properties" not in schema:
        yield "object schema missing properties"
    for node in every_node(schema):
        if "array" in types_of(node) and "items" not in node:
            yield "array schema missing items"
        for pattern in (node.get("pattern", ""), *node.get("patternProperties", ())):
            if re.search(r"\(\?<?[=!]", pattern):
                yield "regex lookaround is not supported"
            try:
                re.compile(pattern)
            except re.error:
                yield f"{pattern!r} is not a 'regex'"


def _xai(schema: JsonObject) -> Iterator[str]:
    for node in every_node(schema):
        if node.get("enum") == []:
            yield "an enum needs a variant"
        if any(isinstance(choice, str) and "/" in choice for choice in node.get("enum", ())):
            yield "an enum's variant cannot hold a slash"
        if any(isinstance(rule, bool) for rule in node.get("properties", {}).values()):
            yield "a property's schema cannot be true or false"
        if node.keys() & {"minContains", "maxContains"}:
            yield "minContains and maxContains are not supported"


def _google(schema: JsonObject) -> Iterator[str]:
    nodes = list(every_node(schema))
    if any(set(node.get("required", ())) - set(node.get("properties", ())) for node in nodes):
        yield "it requires an unspecified property"
    if sum(node.get("maxItems", 0) for node in nodes) > _GOOGLE_MOST_ITEMS:
        yield "it produces a constraint that has too many states for serving"
    named = {
        f"#/{place}/{name}": rule
        for place in ("$defs", "definitions")
        for name, rule in schema.get(place, {}).items()
    }
    needs = {reference: _needed_by(rule) for reference, rule in {"#": schema, **named}.items()}
    while ending := [reference for reference, needed in needs.items() if needed.isdisjoint(needs)]:
        needs = {reference: needed for reference, needed in needs.items() if reference not in ending}
    if needs:
        yield "ref loops are only supported through optional properties or arrays that may be empty"


def _needed_by(node: Any) -> set[str]:
    """The references that a value cannot do without."""
    if not isinstance(node, dict):
        return set()
    properties = {
        name: rule for name, rule in node.get("properties", {}).items() if name in node.get("required", ())
    }
    needed = node | {"properties": properties, "$defs": {}, "definitions": {}}
    children: list[JsonObject] = []
    with_children(needed if node.get("minItems") else needed | {"items": True}, children.append)
    return {node.get("$ref", "")}.union(*map(_needed_by, children))


_RULES = {"anthropic": _anthropic, "openai": _openai, "chat": _openai, "xai": _xai, "google": _google}
