"""Rewriting a Pydantic class's JSON Schema in the subset."""

import math

from pydantic import BaseModel, PydanticUserError

from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.schemas.fields import Location
from turnwheel.schemas.jsonvalues import IS_OF_TYPE
from turnwheel.schemas.output.generator import INEXPRESSIBLE, ExactGenerator
from turnwheel.schemas.output.subset import (
    KEYWORDS,
    MAX_LEVELS,
    MAX_SCHEMA_BYTES,
    ROOT,
    check_schema,
    invalid,
    too_large,
)

# Leaving out one of these would let through values that the class refuses. Pydantic emits the last five as
# they are when it cannot tell which keyword they mean.
_LOST_CONSTRAINTS = (
    *("format", "multipleOf", "minProperties", "maxProperties", "patternProperties", "propertyNames"),
    *("contentMediaType", "contains", "allOf", "not", "if", "dependentRequired"),
    *("gt", "ge", "lt", "le", "multiple_of"),
)
_NARROWEST_FIRST = ("integer", *IS_OF_TYPE)
_MAX_NODES = MAX_SCHEMA_BYTES // len('{"type":"array"}')


class Translation:
    """A class as a schema. The subset has no null, so a field that may be `None` becomes optional."""

    def __init__(self, output_type: type[BaseModel]) -> None:
        try:
            source = output_type.model_json_schema(schema_generator=ExactGenerator)
        except (PydanticUserError, AttributeError) as error:
            raise invalid(ROOT, f"{output_type.__name__} has no schema: {error}") from None
        self._definitions: JsonObject = source.pop("$defs", {})
        self._nodes = 0
        #: By the location of an object, the fields that its class requires and the schema does not.
        self.none_if_absent: dict[Location, list[str]] = {}
        self.schema = self._value(source, ROOT, output_type.__name__, ())
        check_schema(self.schema)

    def _value(
        self, source: JsonObject, at: Location, field: str, parents: tuple[str | None, ...]
    ) -> JsonObject:
        node, nullable = self._node(source, at, field, parents)
        if nullable:
            raise _refusal(at, field, "may be None, which only a field can be, by being left out")
        return node

    def _node(
        self, source: JsonObject, at: Location, field: str, parents: tuple[str | None, ...]
    ) -> tuple[JsonObject, bool]:
        """`parents` has an entry for each level above: the definition that it came from, if any."""
        self._nodes += 1
        source, nullable, definition = self._resolved(source, at, field)
        if definition and definition in parents:
            raise _refusal(at, field, "is recursive")
        if len(parents) == MAX_LEVELS:
            raise too_large(at, f"{field} lies deeper than the {MAX_LEVELS} levels that a schema may have")
        if self._nodes > _MAX_NODES:
            raise too_large(ROOT, f"with its nested classes written out, is over {MAX_SCHEMA_BYTES:,} bytes")
        node = _own_keywords(source, at, field)
        parents = (*parents, definition)
        if node["type"] == "array":
            node["items"] = self._value(_item(source, at, field), (*at, "items"), f"{field}[]", parents)
        if node["type"] == "object":
            self._add_members(node, at, field, parents)
        return node, nullable

    def _add_members(
        self, node: JsonObject, at: Location, field: str, parents: tuple[str | None, ...]
    ) -> None:
        others = node.setdefault("additionalProperties", "properties" not in node)
        if isinstance(others, dict):
            node["additionalProperties"] = self._value(
                others, (*at, "additionalProperties"), f"{field}[]", parents
            )
        properties, required = {}, list(node.get("required", ()))
        for name, source in node.get("properties", {}).items():
            properties[name], nullable = self._node(
                source, (*at, "properties", name), f"{field}.{name}", parents
            )
            if nullable and name in required:
                required.remove(name)
                self.none_if_absent.setdefault(at, []).append(name)
        if properties:
            node |= {"properties": properties, "required": required}

    def _resolved(self, source: JsonObject, at: Location, field: str) -> tuple[JsonObject, bool, str | None]:
        """Follow references and take null out: what is left, whether null was in it, and its definition."""
        nullable, followed = False, []
        while keyword := next((each for each in ("$ref", "anyOf", "oneOf") if each in source), None):
            source = dict(source)
            target = source.pop(keyword)
            if keyword == "$ref":
                name = target.removeprefix("#/$defs/")
                if name in followed or name not in self._definitions:
                    raise _refusal(at, field, "is recursive, or refers to another schema")
                followed.append(name)
                source = self._definitions[name] | source
            else:
                choices = [choice for choice in target if choice != {"type": "null"}]
                nullable |= len(choices) < len(target)
                source = _single(choices, at, field) | source
        if (values := _literals(source)) is not None:
            nullable |= None in values
            values = [value for value in values if value is not None]
            types = (name for name in _NARROWEST_FIRST if values and all(map(IS_OF_TYPE[name], values)))
            if (shared_type := next(types, None)) is None:
                raise _refusal(at, field, "has choices that are not all of one type")
            source = {**source, "type": shared_type, "enum": values}
        return source, nullable, followed[-1] if followed else None


def _literals(source: JsonObject) -> list[object] | None:
    return [source["const"]] if "const" in source else source.get("enum")


def _single(choices: list[JsonObject], at: Location, field: str) -> JsonObject:
    if len(choices) == 1:
        return choices[0]
    if all(map(_literals, choices)):
        return {"enum": [value for choice in choices for value in _literals(choice) or ()]}
    if all(choice in ({"type": "integer"}, {"type": "number"}) for choice in choices):
        return {"type": "number"}
    raise _refusal(at, field, "is a union, and a schema has one type")


def _item(source: JsonObject, at: Location, field: str) -> JsonObject:
    items: list[JsonObject] = [
        *source.get("prefixItems", ()),
        *([source["items"]] if "items" in source else ()),
    ]
    if any(item != items[0] for item in items):
        raise _refusal(at, field, "is a tuple of different types")
    return items[0] if items and isinstance(items[0], dict) else {}


def _own_keywords(source: JsonObject, at: Location, field: str) -> JsonObject:
    if INEXPRESSIBLE in source:
        raise _refusal(at, field, source[INEXPRESSIBLE])
    if source.get("type") not in tuple(IS_OF_TYPE):
        raise _refusal(at, field, "needs one type, other than Any or None")
    if lost := next((keyword for keyword in _LOST_CONSTRAINTS if keyword in source), None):
        raise _refusal(at, field, f"needs `{lost}: {dumps(source[lost]).decode()}`")
    node = {"type": source["type"]} | {key: value for key, value in source.items() if key in KEYWORDS}
    integer = node["type"] == "integer"
    if "exclusiveMinimum" in source:
        low: float = source["exclusiveMinimum"]
        low = math.floor(low) + 1 if integer else math.nextafter(low, math.inf)
        node["minimum"] = max(low, node.get("minimum", low))
    if "exclusiveMaximum" in source:
        high: float = source["exclusiveMaximum"]
        high = math.ceil(high) - 1 if integer else math.nextafter(high, -math.inf)
        node["maximum"] = min(high, node.get("maximum", high))
    notes = [
        f"{keyword.capitalize()}: {dumps(source[keyword]).decode()}."
        for keyword in ("default", "examples")
        if source.get(keyword) is not None
    ]
    if notes:
        node["description"] = " ".join([node.get("description", ""), *notes]).strip()
    return node


def _refusal(at: Location, field: str, reason: str) -> AdmissionError:
    return invalid(at, f"{field} {reason}; the structured-output subset cannot express that")
