"""JSON's idea of types and equality, where Python's differs: `true` is not 1, and 10.0 is an integer."""

import math
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from types import NoneType
from typing import Any


def is_integer(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def integer_of(whole: float) -> int:
    """A round one is as it was written, where `int(1e23)` is 99999999999999991611392."""
    written = f"{whole:.15g}"
    return int(Decimal(written) if float(written) == whole else whole)


_TYPE_NAMES = {
    dict: "object",
    list: "array",
    str: "string",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}

IS_OF_TYPE: dict[str, Callable[[Any], bool]] = {
    "object": lambda value: isinstance(value, dict),
    "array": lambda value: isinstance(value, list),
    "string": lambda value: isinstance(value, str),
    "number": is_number,
    "integer": is_integer,
    "boolean": lambda value: isinstance(value, bool),
}


def type_of(value: Any) -> str:
    """The narrowest JSON type that a value has."""
    return "integer" if is_integer(value) else _TYPE_NAMES[type(value)]


def identity(value: Any) -> Hashable:
    """A key that two values share exactly when JSON Schema holds them equal."""
    if isinstance(value, dict):
        return frozenset((name, identity(member)) for name, member in value.items())
    if isinstance(value, list):
        return tuple(map(identity, value))
    if isinstance(value, float) and value.is_integer():
        return integer_of(value)
    key: Hashable = (bool, value) if isinstance(value, bool) else value
    return key


def first_repeat(items: Sequence[Any]) -> int | None:
    """The index of the first item that equals an earlier one, found in linear time."""
    seen: dict[Hashable, int] = {}
    return next((at for at, item in enumerate(items) if seen.setdefault(identity(item), at) != at), None)
