"""Checking a model's submission against a schema of the subset, in time linear in the submission."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from turnwheel.plumbing.jsontext import JsonObject, dumps, loads, well_formed
from turnwheel.schemas.fields import Location, path_of
from turnwheel.schemas.jsonvalues import IS_OF_TYPE, first_repeat, identity
from turnwheel.schemas.patterns import matcher

_REPORTED_PROBLEMS = 10
_QUOTED_LENGTH = 500

_Problems = Iterator[tuple[Location, str]]


def output_checker(schema: JsonObject) -> Callable[[Any], str | None]:
    """Compile a checked schema. The result tells the model what is wrong with a value, or gives `None`."""
    return _checker(dumps(schema))


@lru_cache(maxsize=256)
def _checker(schema_json: bytes) -> Callable[[Any], str | None]:
    root = _Node(loads(schema_json))

    def check(value: Any) -> str | None:
        problems = islice(root.problems(value, ()), _REPORTED_PROBLEMS)
        return "; ".join(f"{path_of(at) or 'the output'} {reason}" for at, reason in problems) or None

    return check


class _Node:
    def __init__(self, schema: JsonObject) -> None:
        self._schema = schema
        self._type: str = schema["type"]
        self._choices = frozenset(map(identity, schema.get("enum", ())))
        self._properties = {name: _Node(child) for name, child in schema.get("properties", {}).items()}
        members = schema.get("items") or schema.get("additionalProperties")
        self._members = _Node(members) if isinstance(members, dict) else None

    def problems(self, value: Any, at: Location) -> _Problems:
        if not IS_OF_TYPE[self._type](value):
            yield at, f"must be of the type {self._type}"
        elif self._choices and identity(value) not in self._choices:
            yield at, f"must be one of {_quoted(self._schema['enum'])}"
        elif self._type == "object":
            yield from self._object_problems(value, at)
        elif self._type == "array":
            yield from self._array_problems(value, at)
        elif self._type == "string":
            yield from self._outside(len(value), "minLength", "maxLength", at, "must be {} characters long")
            if "pattern" in self._schema and not matcher(self._schema["pattern"])(well_formed(value)):
                yield at, f"must match the pattern {self._schema['pattern']}"
        else:
            yield from self._outside(value, "minimum", "maximum", at, "must be {}")

    def _object_problems(self, value: JsonObject, at: Location) -> _Problems:
        required = self._schema.get("required", ())
        yield from (((*at, name), "is required") for name in required if name not in value)
        for name, member in value.items():
            node = self._properties.get(name, self._members)
            if node is None:
                if self._schema.get("additionalProperties") is False:
                    yield (*at, name), f"is not allowed; the properties are {_quoted(list(self._properties))}"
            elif member is None and name not in required:
                yield (*at, name), "cannot be null; leave it out instead"
            else:
                yield from node.problems(member, (*at, name))

    def _array_problems(self, value: list[Any], at: Location) -> _Problems:
        yield from self._outside(len(value), "minItems", "maxItems", at, "must have {} items")
        if self._schema.get("uniqueItems") and (repeat := first_repeat(value)) is not None:
            yield (*at, repeat), "repeats an earlier item; items must be unique"
        if self._members:
            for index, item in enumerate(value):
                yield from self._members.problems(item, (*at, index))

    def _outside(self, amount: float, low: str, high: str, at: Location, rule: str) -> _Problems:
        if amount < self._schema.get(low, amount):
            yield at, rule.format(f"at least {self._schema[low]}")
        if amount > self._schema.get(high, amount):
            yield at, rule.format(f"at most {self._schema[high]}")


def _quoted(value: Any) -> str:
    text = dumps(value).decode()
    return text if len(text) <= _QUOTED_LENGTH else f"{text[:_QUOTED_LENGTH]}… (see the schema)"
