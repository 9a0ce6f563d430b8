"""jsonschema's validators, changed so that no schema or input can hold a worker for long.

Its own match patterns with `re`, which backtracks while holding the GIL, and compare every pair of items.
"""

import time
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import Any

from jsonschema import ValidationError, validators
from jsonschema.protocols import Validator
from referencing import Registry
from referencing.jsonschema import lookup_recursive_ref

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.fields import clean_text
from turnwheel.schemas.jsonvalues import first_repeat
from turnwheel.schemas.patterns import full_matcher

# Branches that refer to each other can take exponential time.
MAX_CPU_SECONDS = 5.0

_deadline: ContextVar[float] = ContextVar("deadline")

_Errors = Iterator[ValidationError]


class BoundedValidator:
    def __init__(self, schema: JsonObject, dialect: type[Validator]) -> None:
        # An empty registry has no way to fetch; the default one would follow a `$ref` to a URL or a file.
        self._validator: Validator = _bounded(dialect)(schema, registry=Registry())

    def errors(self, value: Any, most: int) -> list[ValidationError]:
        """Raises `TimeoutError` if finding them takes too long."""
        _deadline.set(time.thread_time() + MAX_CPU_SECONDS)
        return list(islice(self._validator.iter_errors(value), most))


@cache
def _bounded(dialect: type[Validator]) -> Any:
    ours = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "unevaluatedProperties": _unevaluated_properties,
        "uniqueItems": _unique_items,
    }
    keywords = {keyword: check for keyword, check in ours.items() if keyword in dialect.VALIDATORS}
    bounded = validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]
    stock_evolve = bounded.evolve

    def evolve(self: Any, **changes: Any) -> Any:
        """Every subschema is entered through this."""
        _check_time()
        inner = stock_evolve(self, **changes)
        if type(inner) is bounded:
            return inner
        # A subschema with a `$schema` was given that dialect's stock validator.
        other: type = type(inner)
        return _bounded(other)(inner.schema, registry=Registry(), _resolver=inner._resolver)

    bounded.evolve = evolve
    return bounded


def _check_time() -> None:
    if time.thread_time() >= _deadline.get():
        raise TimeoutError


def _matches(pattern: str, text: str) -> bool:
    _check_time()
    return bool(full_matcher(pattern)(clean_text(text)))


def _pattern(validator: Any, pattern: str, value: Any, schema: JsonObject) -> _Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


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
        inner = _applied_within(validator, value)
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


def _applied_within(validator: Any, value: JsonObject) -> list[JsonObject]:
    """The subschemas, at any depth, that apply to the same object as the validator's own schema."""
    schema, resolver = validator.schema, validator._resolver

    def fits(rule: Any) -> bool:
        return bool(validator.evolve(schema=rule).is_valid(value))

    rules = [*schema.get("allOf", ()), *filter(fits, (*schema.get("anyOf", ()), *schema.get("oneOf", ())))]
    rules += [rule for name, rule in schema.get("dependentSchemas", {}).items() if name in value]
    if "if" in schema:
        rules += [schema["if"], schema.get("then")] if fits(schema["if"]) else [schema.get("else")]
    targets = [resolver.lookup(schema[keyword]) for keyword in ("$ref", "$dynamicRef") if keyword in schema]
    targets += [lookup_recursive_ref(resolver)] if "$recursiveRef" in schema else []

    applied = []
    for rule, scope in [(rule, resolver) for rule in rules] + [(to.contents, to.resolver) for to in targets]:
        if isinstance(rule, dict):
            applied += [rule, *_applied_within(validator.evolve(schema=rule, _resolver=scope), value)]
    return applied
