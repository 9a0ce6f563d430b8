"""Arguments as models send them. Where they miss their schema and it leaves one reading, that is taken."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Context, Decimal
from functools import cached_property
from typing import Any

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.drafts import modernized
from turnwheel.schemas.fields import plain_json
from turnwheel.schemas.formats import usual_spelling, would_be_misread
from turnwheel.schemas.jsonvalues import identity, integer_of
from turnwheel.schemas.shapes import Shape, Shapes
from turnwheel.schemas.spellings import exact_number, other_readings

#: Models sometimes put all their arguments under one of these, as the API's own JSON does.
_ENVELOPES = frozenset({"arguments", "args", "input", "parameters", "params", "properties", "kwargs"})
_NOTHING = (None, "null", "None")
_NO_DEFAULT = object()
_PLAIN_TYPES: dict[tuple[str, ...], type] = {("string",): str, ("integer",): int, ("boolean",): bool}
_canonical = json.JSONEncoder(sort_keys=True).encode


def fingerprint(tool: str, input: Any) -> str:
    """The same for the same call, however its keys are ordered."""
    return hashlib.sha256(_canonical([tool, input]).encode()).hexdigest()[:24]


class Arguments:
    """Reads and checks values for one valid schema.

    An output must also have the formats of its strings. It may leave out a required `null`, which a tool's
    input may not: there a forgotten amount could pass for "all of it".
    """

    def __init__(self, schema: JsonObject, *, is_output: bool = False) -> None:
        self._schema = modernized(schema)
        self._is_output = is_output

    @cached_property
    def mistake_in(self) -> Callable[[Any], str | None]:
        """Says what is wrong with a value, in words for the model."""
        from turnwheel.schemas.validator import Validator  # jsonschema is slow to load.

        return Validator(self._schema, formats=self._is_output).mistake_in

    @cached_property
    def _shapes(self) -> list[Shape]:
        return Shapes(self._schema).of([self._schema])

    @cached_property
    def _plain_types(self) -> dict[str, type | None]:
        """For each member, the type of the values that need no reading and have no other spelling."""
        if self._is_output or len(self._shapes) != 1:
            return {}
        [shape] = self._shapes
        return {name: _plain_type(shape.member(name)) for name in shape.properties} if shape.takes({}) else {}

    def _is_plain(self, value: Any) -> bool:
        """Most inputs are, and are spared the walk through their schema."""
        if type(value) is not dict or not value:
            return False
        return [*map(self._plain_types.get, value)] == [*map(type, value.values())]

    def read(self, value: Any) -> Any:
        """The value as it was meant, which may still be invalid. A valid one keeps its meaning."""
        try:
            if self._is_plain(value):
                return value
            meant = self._value(_unwrapped(value, self._shapes), self._shapes)
            if meant is value or identity(meant) == identity(value):
                return meant
            plain_json(meant)  # What was in strings may have made it too deep to store.
        except (RecursionError, ValueError):
            return value
        return meant if self.mistake_in(value) else value

    def essence(self, value: Any) -> Any:
        """The same for values that differ only in spelling, or in giving a default. It is not for use."""
        try:
            return value if self._is_plain(value) else _essence(value, self._shapes)
        except RecursionError:
            return value

    def misread_date(self, value: Any) -> str | None:
        """A text in the value that Pydantic would read as quite another date than was meant."""
        return next(_misread_dates(value, self._shapes), None)

    def _value(self, value: Any, shapes: Sequence[Shape]) -> Any:
        """Gives the very same object if there is nothing to change."""
        fitting = _taking(value, shapes)
        if not fitting:
            readings = (each for each in other_readings(value, shapes) if _taking(each, shapes))
            value = next(readings, value)
            if not (fitting := _taking(value, shapes)):
                return value
        if isinstance(value, dict):
            members = self._members(value, fitting)
            same = members.keys() == value.keys() and all(members[name] is value[name] for name in value)
            return value if same else members
        if isinstance(value, list):
            items = [self._value(item, _items(fitting, index)) for index, item in enumerate(value)]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if isinstance(value, float) and not any(shape.takes(0.5) for shape in fitting) and value.is_integer():
            return integer_of(value)
        return value

    def _members(self, value: JsonObject, shapes: Sequence[Shape]) -> JsonObject:
        shapes = _likeliest(value, shapes)
        members = {}
        for written, member in value.items():
            name = _name_meant(written, value, shapes)
            name = written if name in members else name
            inner = _members_named(shapes, name)
            members[name] = member = self._value(member, inner)
            if member in _NOTHING and not _taking(member, inner) and _is_optional(name, shapes):
                del members[name]
        if self._is_output and len(shapes) == 1:
            for name in sorted(shapes[0].required - members.keys()):
                if any((each.types or each.choices) and each.takes(None) for each in shapes[0].member(name)):
                    members[name] = None
        return members


def _plain_type(shapes: Sequence[Shape]) -> type | None:
    if len(shapes) != 1 or shapes[0].choices is not None:
        return None
    [shape] = shapes
    is_bare = not shape.get("format") and shape.get("default", _NO_DEFAULT) is _NO_DEFAULT
    return _PLAIN_TYPES.get(tuple(shape.types or ())) if is_bare else None


def _taking(value: Any, shapes: Sequence[Shape]) -> list[Shape]:
    return [shape for shape in shapes if shape.takes(value)]


def _items(shapes: Sequence[Shape], index: int) -> list[Shape]:
    return _distinct([shape.item(index) for shape in shapes])


def _members_named(shapes: Sequence[Shape], name: str) -> list[Shape]:
    declaring = [shape for shape in shapes if name in shape.properties]
    return _distinct([shape.member(name) for shape in declaring or shapes])


def _distinct(groups: list[list[Shape]]) -> list[Shape]:
    return groups[0] if len(groups) == 1 else list({shape: None for group in groups for shape in group})


def _is_optional(name: str, shapes: Sequence[Shape]) -> bool:
    return any(name in shape.properties and name not in shape.required for shape in shapes)


def _likeliest(value: JsonObject, shapes: Sequence[Shape]) -> Sequence[Shape]:
    """Of a union's choices, those with the object's tag, room for its members, and none missing."""
    if len(shapes) == 1:
        return shapes
    tagged = [shape for shape in shapes if not any(_is_other_tag(shape, *pair) for pair in value.items())]
    roomy = [shape for shape in tagged if not shape.is_closed or value.keys() <= shape.properties] or tagged
    return [shape for shape in roomy if shape.required <= value.keys()] or roomy or shapes


def _is_other_tag(shape: Shape, name: str, member: Any) -> bool:
    inner = shape.member(name) if name in shape.required else []
    return bool(inner) and all(each.choices and not each.takes(member) for each in inner)


def _name_meant(written: str, value: JsonObject, shapes: Sequence[Shape]) -> str:
    """`orderId` is `order_id`, if that is absent and the object cannot do with `orderId` in its place."""
    if any(written in shape.properties for shape in shapes):
        return written
    wanted = {name for shape in shapes for name in (shape.properties if shape.is_closed else shape.required)}
    alike = [name for name in wanted if _letters(name) == _letters(written)]
    return alike[0] if len(alike) == 1 and alike[0] not in value else written


def _letters(name: str) -> str:
    return re.sub(r"[ _-]", "", name).casefold()


def _unwrapped(value: Any, shapes: Sequence[Shape]) -> Any:
    if not (isinstance(value, dict) and len(value) == 1 and value.keys() <= _ENVELOPES):
        return value
    [(envelope, inner)] = value.items()
    if isinstance(inner, str):
        inner = next(other_readings(inner, ()), None)
    declared = {name for shape in shapes for name in shape.properties}
    return (
        inner if isinstance(inner, dict) and envelope not in declared and inner.keys() <= declared else value
    )


def _essence(value: Any, shapes: Sequence[Shape]) -> Any:
    fitting = _taking(value, shapes)
    if isinstance(value, dict):
        fitting = list(_likeliest(value, fitting))
        members = ((name, member, _members_named(fitting, name)) for name, member in value.items())
        return {
            name: _essence(member, inner) for name, member, inner in members if not _is_default(member, inner)
        }
    if isinstance(value, list):
        return [_essence(item, _items(fitting, index)) for index, item in enumerate(value)]
    if isinstance(value, str):
        return _plainest(value, fitting, shapes)
    return integer_of(value) if isinstance(value, float) and value.is_integer() else value


def _misread_dates(value: Any, shapes: Sequence[Shape]) -> Iterator[str]:
    fitting = _taking(value, shapes)
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _misread_dates(member, _members_named(_likeliest(value, fitting), name))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _misread_dates(item, _items(fitting, index))
    elif isinstance(value, str) and {would_be_misread(each.get("format"), value) for each in fitting} == {
        True
    }:
        yield value


def _is_default(member: Any, shapes: Sequence[Shape]) -> bool:
    defaults = [
        default for shape in shapes if (default := shape.get("default", _NO_DEFAULT)) is not _NO_DEFAULT
    ]
    return any(
        identity(_essence(default, shapes)) == identity(_essence(member, shapes)) for default in defaults
    )


def _plainest(text: str, fitting: Sequence[Shape], shapes: Sequence[Shape]) -> Any:
    for format in filter(None, (shape.get("format") for shape in fitting)):
        with suppress(ValueError, OverflowError):
            return usual_spelling(format, text)
    if any(shape.types and "number" in shape.types for shape in shapes):
        with suppress(ValueError, ArithmeticError):
            # A decimal, which may come either way. One that is too long for a float stays text.
            text = str(Decimal(text).normalize(Context(prec=len(text))))
            return exact_number(text)
    return text
