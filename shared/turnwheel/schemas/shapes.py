"""A schema seen from a place in a value: the few forms that the value may take there.

A shape knows of types, choices and members only. It guides the reading of a value, and decides nothing.
"""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, TypeAlias

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.jsonvalues import identity, type_of
from turnwheel.schemas.subschemas import referred_to, types_of

_MOST_SHAPES = 256

#: Schemas that all apply to one value.
_Rules: TypeAlias = tuple[JsonObject, ...]


class Shape:
    """One way through a schema's unions."""

    def __init__(self, rules: _Rules, shapes: "Shapes") -> None:
        self._rules = rules
        self._shapes = shapes
        self._inner: dict[str | int | None, list[Shape]] = {}
        typed = [_with_integer(types_of(rule)) for rule in rules if "type" in rule]
        #: `None` if any type will do.
        self.types = set.intersection(*typed) if typed else None
        constants = [rule["const"] for rule in rules if "const" in rule]
        self.choices: list[Any] | None = constants[:1] or self.get("enum")
        self._choice_keys = None if self.choices is None else set(map(identity, self.choices))
        self.properties = {name for rule in rules for name in rule.get("properties", ())}
        self.required = {name for rule in rules for name in rule.get("required", ())}
        self.is_closed = self.get("additionalProperties") is False and not self.get("patternProperties")
        self.positions = len(self.get("prefixItems") or ())

    def get(self, keyword: str, otherwise: Any = None) -> Any:
        return next((rule[keyword] for rule in self._rules if keyword in rule), otherwise)

    def takes(self, value: Any) -> bool:
        """Whether the value itself fits, whatever it holds."""
        if self.types is not None and type_of(value) not in self.types:
            return False
        return self._choice_keys is None or identity(value) in self._choice_keys

    def member(self, name: str) -> "list[Shape]":
        key = name if name in self.properties else None
        if key not in self._inner:
            self._inner[key] = self._shapes.of(_member_rule(rule, key) for rule in self._rules)
        return self._inner[key]

    def item(self, index: int) -> "list[Shape]":
        key = min(index, self.positions)
        if key not in self._inner:
            self._inner[key] = self._shapes.of(_item_rule(rule, key) for rule in self._rules)
        return self._inner[key]


class Shapes:
    """The shapes of a valid, modernized schema. Each is worked out when it is first needed."""

    def __init__(self, schema: JsonObject) -> None:
        self._schema = schema
        self._ways: dict[int, list[_Rules]] = {}
        self._shapes: dict[tuple[int, ...], Shape] = {}

    def of(self, schemas: Iterable[Any]) -> list[Shape]:
        """For a value that must fit all these parts of the schema."""
        return [self._shape(rules) for rules in _combined([self._ways_through(each) for each in schemas])]

    def _shape(self, rules: _Rules) -> Shape:
        """Made once, or a recursive union would have twice as many at each level of a value."""
        key = tuple(map(id, rules))
        if key not in self._shapes:
            self._shapes[key] = Shape(rules, self)
        return self._shapes[key]

    def _ways_through(self, node: Any) -> list[_Rules]:
        if isinstance(node, bool):
            return [()] if node else []
        if id(node) not in self._ways:
            targets = [referred_to(self._schema, node["$ref"])] if "$ref" in node else []
            parts: list[list[_Rules]] = [[(node,)]]
            parts += map(self._ways_through, (*targets, *node.get("allOf", ())))
            for keyword in filter(node.__contains__, ("anyOf", "oneOf")):
                parts.append([way for choice in node[keyword] for way in self._ways_through(choice)])
            self._ways[id(node)] = _combined(parts)
        return self._ways[id(node)]


def _combined(parts: Sequence[list[_Rules]]) -> list[_Rules]:
    """Each way to take one from every part. A part that would make too many ways is passed over."""
    ways: list[_Rules] = [()]
    for part in parts:
        if len(ways) * len(part) <= _MOST_SHAPES:
            ways = [tuple({id(rule): rule for rule in (*a, *b)}.values()) for a, b in product(ways, part)]
    return ways


def _with_integer(types: list[str]) -> set[str]:
    return {*types, "integer"} if "number" in types else set(types)


def _member_rule(rule: JsonObject, name: str | None) -> Any:
    if name in rule.get("properties", ()):
        return rule["properties"][name]
    return True if "patternProperties" in rule else rule.get("additionalProperties", True)


def _item_rule(rule: JsonObject, index: int) -> Any:
    positions = rule.get("prefixItems", ())
    return positions[index] if index < len(positions) else rule.get("items", True)
