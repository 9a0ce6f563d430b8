"""An output schema as the parameters of the tool through which a model submits."""

from typing import Any

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.arguments import Arguments
from turnwheel.schemas.drafts import modernized
from turnwheel.schemas.shapes import Shape, Shapes
from turnwheel.schemas.tool_rules import check_json_schema

#: A tool's input is an object, so any other output is this property of one.
_WRAPPER = "output"


class OutputForm:
    def __init__(self, schema: JsonObject) -> None:
        modern = modernized(schema)
        self._is_wrapped = not all(map(_is_an_object, Shapes(modern).of([modern])))
        self.parameters = _wrapped(modern) if self._is_wrapped else schema
        #: Reads and checks a submission.
        self.arguments = Arguments(self.parameters, is_output=True)

    def output_in(self, submission: JsonObject) -> Any:
        return submission[_WRAPPER] if self._is_wrapped else submission


def check_output_schema(schema: JsonObject) -> None:
    """Raise `ValueError` unless the schema is valid, and its values can be told from no output at all."""
    check_json_schema(schema)
    modern = modernized(schema)
    try:
        shapes = Shapes(modern).of([modern])
    except RecursionError:
        raise ValueError("the schema refers to itself without end") from None
    if not all(map(_is_an_object, shapes)) and any(shape.takes(None) for shape in shapes):
        raise ValueError("the output itself cannot be null; make it a property of an object")


def _is_an_object(shape: Shape) -> bool:
    """One that names no type is taken for an object, as a tool's schema is."""
    if shape.types is None:
        return shape.choices is None and shape.get("items") is None and not shape.positions
    return shape.types <= {"object"}


def _wrapped(modern: JsonObject) -> JsonObject:
    inner = {keyword: rule for keyword, rule in modern.items() if keyword != "$defs"}
    wrapper = {"type": "object", "properties": {_WRAPPER: inner}, "required": [_WRAPPER]}
    return wrapper | {"$defs": modern["$defs"]} if "$defs" in modern else wrapper
