"""What a tool's name and input schema must be."""

import re

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.drafts import modernized
from turnwheel.schemas.fields import brief
from turnwheel.schemas.patterns import full_matcher
from turnwheel.schemas.subschemas import types_of

RESERVED_NAMES = frozenset({"exec", "tool_search", "submit_output"})

_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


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
    """Raise `ValueError` unless this is a valid, self-contained JSON Schema of an object."""
    if not isinstance(schema, dict) or not _describes_an_object(schema):
        raise ValueError('an input schema needs "type": "object" at its root')
    check_json_schema(schema)


def check_json_schema(schema: JsonObject) -> None:
    """Raise `ValueError` unless this is a valid, self-contained JSON Schema, of any draft."""
    # jsonschema is slow to load, and most requests have no schema.
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError

    from turnwheel.schemas.mistakes import describe

    formats = FormatChecker(formats=())
    formats.checks("regex", raises=ValueError)(
        lambda text: not isinstance(text, str) or bool(full_matcher(text))
    )
    try:
        Draft202012Validator.check_schema(modernized(schema), format_checker=formats)
    except SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {describe(error)}") from None
    except (RecursionError, OverflowError):
        raise ValueError("the schema, or a pattern in it, is too large or too deeply nested") from None


def _describes_an_object(schema: JsonObject) -> bool:
    if "type" in schema:
        return "object" in types_of(schema)
    # Anything else is more likely the properties alone, without the schema around them.
    return not schema or not schema.keys().isdisjoint({"properties", "$ref", "allOf", "anyOf", "oneOf"})
