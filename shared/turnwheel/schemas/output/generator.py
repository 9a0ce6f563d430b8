"""Pydantic's JSON Schema generator, made to accept no value that the class would then refuse."""

from collections.abc import Mapping
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from turnwheel.plumbing.jsontext import JsonObject

#: Marks a schema that the subset cannot express. Its value completes a sentence that starts with the field.
INEXPRESSIBLE = "x-inexpressible"

# The subset has no `format`, so these patterns do its work, down to the length of February.
_FOURTH = "0[48]|[2468][048]|[13579][26]"
_DATE = (
    "([12][0-9]{3}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    f"|([12][0-9]({_FOURTH})|(12|16|20|24|28)00)-02-29)"
)
_TIME = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?"
_ZONE = "(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])"
_ZONES = {None: f"{_ZONE}?", "aware": _ZONE, "naive": ""}
_BOUNDS = ("le", "lt", "ge", "gt", "now_op")


def _inexpressible(reason: str) -> JsonObject:
    return {INEXPRESSIBLE: reason}


def _moment(schema: Mapping[str, Any], pattern: str, example: str, *, zoned: bool) -> JsonObject:
    zone = schema.get("tz_constraint")
    if zone not in _ZONES or any(schema.get(bound) is not None for bound in _BOUNDS):
        return _inexpressible("bounds a date or a time")
    if zoned:
        pattern += _ZONES[zone]
        example += "" if zone == "naive" else "Z"
    return {"type": "string", "pattern": f"^{pattern}$", "examples": [example]}


class ExactGenerator(GenerateJsonSchema):
    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonObject:
        return _inexpressible("has a type that JSON cannot hold")

    def model_field_schema(self, schema: core_schema.ModelField) -> JsonObject:
        alias = schema.get("validation_alias")
        if isinstance(alias, list) and not any(isinstance(path, list) and len(path) == 1 for path in alias):
            return _inexpressible("is read through an AliasPath")
        return super().model_field_schema(schema)

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonObject:
        if self.generate_inner(schema.get("keys_schema", {"type": "any"})) not in ({}, {"type": "string"}):
            return _inexpressible("is a mapping whose keys are not plain strings")
        return super().dict_schema(schema)

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonObject:
        if any(schema.get(rule) is not None for rule in ("max_digits", "decimal_places", "multiple_of")):
            return _inexpressible("limits the digits of a Decimal")
        bounds: JsonObject = {
            name: float(value) for name, value in dict[str, Any](schema).items() if name in _BOUNDS
        }
        return self.float_schema(core_schema.float_schema(**bounds))

    def date_schema(self, schema: core_schema.DateSchema) -> JsonObject:
        return _moment(schema, _DATE, "2030-12-31", zoned=False)

    def time_schema(self, schema: core_schema.TimeSchema) -> JsonObject:
        return _moment(schema, _TIME, "23:59:00", zoned=True)

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonObject:
        return _moment(schema, f"{_DATE}T{_TIME}", "2030-12-31T23:59:00", zoned=True)

    def uuid_schema(self, schema: core_schema.UuidSchema) -> JsonObject:
        digit = "[0-9a-fA-F]"
        version, variant = (str(schema["version"]), "[89abAB]") if schema.get("version") else (digit, digit)
        groups = f"{digit}{{8}}-{digit}{{4}}-{version}{digit}{{3}}-{variant}{digit}{{3}}-{digit}{{12}}"
        return {"type": "string", "pattern": f"^{groups}$"}
