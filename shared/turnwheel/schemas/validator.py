"""The check of a value against a schema: jsonschema's, changed so that none can hold a worker for long.

Its own keywords match patterns with `re`, which backtracks while holding the GIL, and compare every pair of
items.
"""

import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.fields import clean_text
from turnwheel.schemas.formats import FORMATS
from turnwheel.schemas.jsonvalues import first_repeat, is_number
from turnwheel.schemas.mistakes import describe
from turnwheel.schemas.patterns import full_matcher
from turnwheel.schemas.subschemas import referred_to

# Branches that refer to each other can take exponential time.
MAX_CPU_SECONDS = 5.0

_REPORTED_MISTAKES = 10

_deadline: ContextVar[float] = ContextVar("deadline")
_root: ContextVar[JsonObject] = ContextVar("root")

_Errors = Iterator[ValidationError]
_Keyword = Callable[[Any, Any, Any, JsonObject], _Errors]


class Validator:
    """`schema` is valid and modernized. With `formats`, a string must also be of its `format`."""

    def __init__(self, schema: JsonObject, *, formats: bool = False) -> None:
        self._schema = schema
        # An empty registry has no way to fetch; the default one would follow a `$ref` to a URL or a file.
        self._validator = (_WithFormats if formats else _Bounded)(schema, registry=Registry())

    def mistake_in(self, value: Any) -> str | None:
        """What is wrong with a value, in words for the model."""
        _deadline.set(time.thread_time() + MAX_CPU_SECONDS)
        _root.set(self._schema)
        try:
            errors = islice(self._validator.iter_errors(value), _REPORTED_MISTAKES)
            return "; ".join(map(describe, errors)) or None
        except RecursionError:
            return "the input is nested too deeply, or the schema refers to itself without end"
        except TimeoutError:
            return "the input took too long to check against the schema"


def _check_time() -> None:
    if time.thread_time() >= _deadline.get():
        raise TimeoutError


def _timed(keyword: _Keyword) -> _Keyword:
    def check(validator: Any, rule: Any, value: Any, schema: JsonObject) -> _Errors:
        _check_time()
        return keyword(validator, rule, value, schema)

    return check


def _matches(pattern: str, text: str) -> bool:
    _check_time()
    return bool(full_matcher(pattern)(clean_text(text)))


def _reference(validator: Any, reference: str, value: Any, schema: JsonObject) -> _Errors:
    yield from validator.descend(value, referred_to(_root.get(), reference))


def _pattern(validator: Any, pattern: str, value: Any, schema: JsonObject) -> _Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _format(validator: Any, name: str, value: Any, schema: JsonObject) -> _Errors:
    if isinstance(value, str) and name in FORMATS:
        try:
            FORMATS[name](value)
        except ValueError:
            yield ValidationError(f"{value!r} is not in the format {name!r}")


def _multiple_of(validator: Any, step: float, value: Any, schema: JsonObject) -> _Errors:
    # As written in decimal. In binary, 19.99 is no multiple of 0.01.
    if is_number(value) and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _unique_items(validator: Any, unique: bool, value: Any, schema: JsonObject) -> _Errors:
    if unique and isinstance(value, list) and (repeat := first_repeat(value)) is not None:
        yield ValidationError("repeats an earlier item; items must be unique", path=[repeat])


def _pattern_properties(validator: Any, rules: JsonObject, value: Any, schema: JsonObject) -> _Errors:
    if isinstance(value, dict):
        for pattern, rule in rules.items():
            yield from _members(validator, rule, value, [name for name in value if _matches(pattern, name)])


def _additional_properties(validator: Any, rule: Any, value: Any, schema: JsonObject) -> _Errors:
    if isinstance(value, dict):
        yield from _members(validator, rule, value, [name for name in value if not _declares(schema, name)])


def _unevaluated_properties(validator: Any, rule: Any, value: Any, schema: JsonObject) -> _Errors:
    if isinstance(value, dict):
        inner = _applied_within(validator, schema, value)
        if "additionalProperties" in schema or any(map(_evaluates_every_property, inner)):
            return
        names = [name for name in value if not any(_declares(each, name) for each in (schema, *inner))]
        yield from _members(validator, rule, value, names)


def _members(validator: Any, rule: Any, value: JsonObject, names: list[str]) -> _Errors:
    for name in names:
        if rule is False:
            yield ValidationError("this property is not allowed", path=[name])
        else:
            yield from validator.descend(value[name], rule, path=name)


def _declares(schema: JsonObject, name: str) -> bool:
    patterns = schema.get("patternProperties", ())
    return name in schema.get("properties", ()) or any(_matches(pattern, name) for pattern in patterns)


def _evaluates_every_property(schema: JsonObject) -> bool:
    return "additionalProperties" in schema or "unevaluatedProperties" in schema


def _applied_within(validator: Any, schema: JsonObject, value: JsonObject) -> list[JsonObject]:
    """The subschemas, at any depth, that apply to the same object as `schema` does."""
    _check_time()

    def fits(rule: Any) -> bool:
        return bool(validator.evolve(schema=rule).is_valid(value))

    rules = [*schema.get("allOf", ()), *filter(fits, (*schema.get("anyOf", ()), *schema.get("oneOf", ())))]
    rules += [rule for name, rule in schema.get("dependentSchemas", {}).items() if name in value]
    if "if" in schema:
        rules += [schema["if"], schema.get("then")] if fits(schema["if"]) else [schema.get("else")]
    if "$ref" in schema:
        rules.append(referred_to(_root.get(), schema["$ref"]))
    rules = [rule for rule in rules if isinstance(rule, dict)]
    return [each for rule in rules for each in (rule, *_applied_within(validator, rule, value))]


_KEYWORDS: dict[str, _Keyword] = {
    **Draft202012Validator.VALIDATORS,
    "$ref": _reference,
    "pattern": _pattern,
    "multipleOf": _multiple_of,
    "uniqueItems": _unique_items,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
}
#: One use of these may cost as much as the schema is long.
_COSTLY = ("$ref", "allOf", "anyOf", "oneOf", "enum", "properties", "required", "items", "contains")
_KEYWORDS |= {keyword: _timed(_KEYWORDS[keyword]) for keyword in _COSTLY}

_Bounded = validators.extend(Draft202012Validator, _KEYWORDS)  # type: ignore[no-untyped-call]
_WithFormats = validators.extend(_Bounded, {"format": _format})  # type: ignore[no-untyped-call]
