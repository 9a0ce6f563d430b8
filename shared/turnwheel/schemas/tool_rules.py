"""What every provider accepts as a tool's name and input schema, and the check of an input against one."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.fields import brief, path_of
from turnwheel.schemas.patterns import full_matcher

if TYPE_CHECKING:
    from jsonschema import SchemaError, ValidationError
    from jsonschema.protocols import Validator

RESERVED_NAMES = frozenset({"exec", "tool_search", "submit_output"})

_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_ROOT_COMBINATORS = ("oneOf", "anyOf", "allOf", "not", "enum")
_REPORTED_ERRORS = 5
_MESSAGE_LENGTH = 300


def check_tool_name(name: str) -> None:
    """Raise `ValueError` unless every provider accepts the name and turnwheel has no use for it."""
    if not _PORTABLE_NAME.fullmatch(name):
        raise ValueError(
            f"{brief(name)} is not a portable tool name: use up to 64 ASCII letters, digits, '_' and '-', "
            "starting with a letter or '_'"
        )
    if name in RESERVED_NAMES:
        raise ValueError(f"{name!r} is reserved; the reserved names are {', '.join(sorted(RESERVED_NAMES))}")


def check_input_schema(schema: JsonObject) -> None:
    """Raise `ValueError` unless this is a valid, self-contained JSON Schema with a plain object root."""
    from jsonschema import SchemaError

    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise ValueError('an input schema needs "type": "object" at its root')
    for keyword in _ROOT_COMBINATORS:
        if keyword in schema:
            raise ValueError(f"providers refuse `{keyword}` at the root of a schema; move it into a property")
    try:
        _check_against_dialect(schema, _dialect(schema))
        _check_references(schema)
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {_describe(error)}") from None
    except (RecursionError, OverflowError):
        raise ValueError("the schema, or a pattern in it, is too large or too deeply nested") from None


def input_checker(schema: JsonObject) -> Callable[[JsonObject], str | None]:
    """Compile a checked schema. The result tells the model what is wrong with an input, or gives `None`."""
    from referencing.exceptions import Unresolvable

    from turnwheel.schemas.validators import BoundedValidator

    validator = BoundedValidator(schema, _dialect(schema))

    def check(value: JsonObject) -> str | None:
        try:
            return "; ".join(map(_describe, validator.errors(value, _REPORTED_ERRORS))) or None
        except RecursionError:
            return "the input is nested too deeply, or the tool's schema refers to itself without end"
        except TimeoutError:
            return "the input took too long to check against the tool's schema"
        except OverflowError:
            return "a number in the input is too large"
        except (Unresolvable, ValueError):
            return "the tool's schema has a reference or a pattern that cannot be used"

    return check


def _dialect(schema: JsonObject) -> type["Validator"]:
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for

    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("`$schema` must be a string")
    return validator_for(schema, default=Draft202012Validator)


def _check_against_dialect(schema: Any, dialect: type["Validator"]) -> None:
    from jsonschema import FormatChecker

    formats = FormatChecker(formats=())
    formats.checks("regex", raises=ValueError)(
        lambda text: not isinstance(text, str) or bool(full_matcher(text))
    )
    dialect.check_schema(schema, format_checker=formats)  # type: ignore[call-arg]


def _check_references(schema: JsonObject) -> None:
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    pending: list[tuple[Any, Any]] = [(root, Registry().resolver_with_root(root))]
    seen = set()
    while pending:
        resource, resolver = pending.pop()
        if id(resource.contents) in seen:
            continue
        seen.add(id(resource.contents))
        if resource is not root and isinstance(resource.contents, dict) and "$schema" in resource.contents:
            _check_against_dialect(resource.contents, _dialect(resource.contents))
        pending.extend((child, resolver.in_subresource(child)) for child in resource.subresources())
        for reference in _references(resource.contents):
            if not reference.startswith("#"):
                raise ValueError(f"the reference {brief(reference)} is not local; it must start with '#'")
            try:
                target = resolver.lookup(reference)
            except (Unresolvable, TypeError, ValueError):
                raise ValueError(f"the reference {brief(reference)} points at nothing") from None
            # A target may lie outside the keywords that hold schemas, where nothing has checked it yet.
            if id(target.contents) not in seen:
                _check_against_dialect(target.contents, _dialect(schema))
                pending.append((Resource.from_contents(target.contents, DRAFT202012), target.resolver))


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from (str(schema[keyword]) for keyword in ("$ref", "$dynamicRef") if keyword in schema)


def _describe(error: "ValidationError | SchemaError") -> str:
    message = f"{error.message}: {error.cause}" if error.cause else error.message
    if len(message) > _MESSAGE_LENGTH:
        # The message starts with the value and ends with the rule that it breaks.
        message = f"{message[: _MESSAGE_LENGTH // 2]} … {message[-_MESSAGE_LENGTH // 2 :]}"
    return f"{path_of(tuple(error.absolute_path))}: {message}" if error.absolute_path else str(message)
