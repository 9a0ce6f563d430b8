"""Pydantic classes as structured output: a schema on the way out, an instance on the way back."""

from contextlib import suppress
from copy import deepcopy
from functools import lru_cache, reduce
from operator import getitem
from typing import Any, get_origin

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from turnwheel.errors import AdmissionError, TurnwheelError
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.schemas.fields import path_of
from turnwheel.schemas.output.form import check_output_schema
from turnwheel.schemas.output.generator import ExactGenerator


def is_a_type(output: object) -> bool:
    """As a class is, and `list[Class]` or a union of classes."""
    return isinstance(output, type) or get_origin(output) is not None


def schema_for(output_type: Any) -> JsonObject:
    """What no model could write is an `AdmissionError` that names the field."""
    try:
        schema: JsonObject = loads(_checked_schema(output_type))
    except (PydanticUserError, ValueError, TypeError, AttributeError) as error:
        cause = str(error).partition("\n")[0]
        reason = f"{_name_of(output_type)} cannot be an output: {cause}"
        raise AdmissionError("invalid_schema", "structured_output", reason) from None
    return schema


def parse_output(output_type: Any, value: Any) -> Any:
    """Make an instance from a value that the class's schema accepts.

    No schema can speak for the class's own validators, so these may still refuse it, as `invalid_output`.
    """
    try:
        # As JSON, where even a strict class takes a string for a date and a list for a tuple.
        return _adapter(output_type).validate_json(dumps(value))
    except ValidationError as error:
        # A turn from 0.1 left out a required field whose value is null.
        with suppress(ValidationError, LookupError, TypeError):
            if all(each["type"] == "missing" for each in error.errors()):
                return _adapter(output_type).validate_json(_with_nulls(value, error))
        problem = error.errors()[0]
        field = _name_of(output_type) + path_of(("_", *problem["loc"]))[1:]
        raise TurnwheelError(
            f"the output does not fit {field}: {problem['msg']}", code="invalid_output"
        ) from error


def _with_nulls(value: Any, error: ValidationError) -> bytes:
    value = deepcopy(value)
    for *parents, name in (problem["loc"] for problem in error.errors()):
        reduce(getitem, parents, value)[name] = None
    return dumps(value)


def _name_of(output_type: Any) -> str:
    return output_type.__name__ if isinstance(output_type, type) else str(output_type)


@lru_cache(maxsize=256)
def _adapter(output_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(output_type)


@lru_cache(maxsize=256)
def _checked_schema(output_type: Any) -> bytes:
    if output_type is BaseModel:
        raise ValueError("give a subclass of it")
    schema = _adapter(output_type).json_schema(schema_generator=ExactGenerator)
    check_output_schema(schema)
    return dumps(schema)
