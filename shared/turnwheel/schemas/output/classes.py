"""Pydantic classes as structured output: a schema on the way out, an instance on the way back."""

from copy import deepcopy
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from turnwheel.errors import TurnwheelError
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.schemas.fields import Location, path_of
from turnwheel.schemas.jsonvalues import is_integer
from turnwheel.schemas.output.subset import ROOT
from turnwheel.schemas.output.translation import Translation

Output = TypeVar("Output", bound=BaseModel)


def schema_for(pydantic_class: type[BaseModel]) -> JsonObject:
    """The class in the schema subset. What cannot be expressed is an `AdmissionError` naming the field."""
    return deepcopy(_translation(pydantic_class).schema)


def parse_output(pydantic_class: type[Output], value: Any) -> Output:
    """Make an instance from a value that the class's schema accepts.

    No schema can speak for the class's own validators, so these may still refuse it, as `invalid_output`.
    """
    translation = _translation(pydantic_class)

    def completed(value: Any, node: Any, at: Location) -> Any:
        if not isinstance(node, dict):
            return value
        if isinstance(value, list):
            return [completed(item, node.get("items"), (*at, "items")) for item in value]
        if not isinstance(value, dict):
            return int(value) if node["type"] == "integer" and is_integer(value) else value
        declared, others = node.get("properties", {}), node.get("additionalProperties")
        return dict.fromkeys(translation.none_if_absent.get(at, ())) | {
            name: completed(member, declared[name], (*at, "properties", name))
            if name in declared
            else completed(member, others, (*at, "additionalProperties"))
            for name, member in value.items()
        }

    try:
        # As JSON, where even a strict class takes a string for a date and a list for a tuple.
        return pydantic_class.model_validate_json(dumps(completed(value, translation.schema, ROOT)))
    except ValidationError as error:
        problem = error.errors()[0]
        field = path_of((pydantic_class.__name__, *problem["loc"]))
        raise TurnwheelError(
            f"the output does not fit {field}: {problem['msg']}", code="invalid_output"
        ) from error


@lru_cache(maxsize=256)
def _translation(pydantic_class: type[BaseModel]) -> Translation:
    return Translation(pydantic_class)
