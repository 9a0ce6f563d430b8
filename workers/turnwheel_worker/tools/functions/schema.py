"""The JSON Schemas of a function's parameters and result, as a model should read them."""

from typing import Any, get_args

from pydantic import BaseModel, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import CoreSchema, PydanticSerializationError, SchemaError

from turnwheel.blocks import DocumentBlock, ImageBlock, TextBlock
from turnwheel.plumbing.jsontext import JsonObject, check_readable, dumps
from turnwheel_worker.tools.base import WithMedia
from turnwheel_worker.tools.functions.descriptions import description_in
from turnwheel_worker.tools.functions.hints import admit_typed_dicts, field_hints


class TidySchema(GenerateJsonSchema):
    """Adds the texts in fields' hints, and leaves out titles that only repeat a name."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def get_default_value(self, schema: Any) -> Any:
        """With an empty one in the schema, a call that spells it out is known for the same call."""
        factory = schema.get("default_factory")
        return (
            factory() if factory in (list, dict, set, frozenset, tuple) else super().get_default_value(schema)
        )

    def encode_default(self, dft: Any) -> Any:
        default = super().encode_default(dft)
        try:
            check_readable(dumps(default))
        except ValueError as error:  # As `math.inf` is. The schema then does without it.
            raise PydanticSerializationError(str(error)) from None
        return default

    def model_schema(self, schema: Any) -> JsonObject:
        cls: type[BaseModel] = schema["cls"]
        if self.mode == "serialization" and issubclass(cls, ImageBlock | DocumentBlock | TextBlock):
            return {"type": "string"}  # Its text, or the label that stands for its file.
        fields = cls.model_fields.items()
        hints = {field.alias or name: field.rebuild_annotation() for name, field in fields}
        return _described(super().model_schema(schema), hints)

    def dataclass_schema(self, schema: Any) -> JsonObject:
        return _described(super().dataclass_schema(schema), field_hints(schema["cls"]))

    def typed_dict_schema(self, schema: Any) -> JsonObject:
        hints = field_hints(schema["cls"]) if "cls" in schema else {}
        return _described(super().typed_dict_schema(schema), hints)

    def generate(self, schema: CoreSchema, mode: JsonSchemaMode = "validation") -> JsonObject:
        generated = super().generate(schema, mode)
        for named in (generated, *generated.get("$defs", {}).values()):
            named.pop("title", None)
        return generated


def _described(schema: JsonObject, hints: dict[str, Any]) -> JsonObject:
    for name, property in schema.get("properties", {}).items():
        if text := description_in(hints.get(name)):
            property.setdefault("description", text)
    return schema


def result_schema(hint: Any) -> JsonObject | None:
    """`None` where there is none. It only documents the result, so no tool is refused for it."""
    if WithMedia in (hint, *get_args(hint)):
        return None
    admit_typed_dicts(hint)
    try:
        return TypeAdapter(hint).json_schema(mode="serialization", schema_generator=TidySchema) or None
    except (PydanticUserError, SchemaError):
        return None
