"""Pydantic's JSON Schema generator, made to accept no value that the class would then refuse.

The class stays with the caller, so only what its schema says can go back to the model to be put right.
"""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import CoreSchema, core_schema

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.schemas.fields import plain_json
from turnwheel.schemas.subschemas import every_node, referred_to

#: Marks a schema that no model could fit. Its value completes a sentence that starts with the field.
_IMPOSSIBLE = "x-impossible"

_BOUNDS = {"le": "maximum", "lt": "exclusiveMaximum", "ge": "minimum", "gt": "exclusiveMinimum"}
_TIME_BOUNDS = {"le": "No later than", "lt": "Before", "ge": "No earlier than", "gt": "After"}
_ZONE = "([Zz]|[+-][0-9]{2}:?[0-9]{2})$"
_ZONE_RULES = {"aware": {"pattern": _ZONE}, "naive": {"pattern": "(^|[Tt ])[0-9:.]+$"}}
_FLOAT_DIGITS = 15
_DIGITS = r"^-?[0-9]+(\.[0-9]+)?$"
_KEY_PATTERNS = {"integer": "^-?[0-9]+$", "number": _DIGITS, "boolean": "^(true|false)$"}


class ExactGenerator(GenerateJsonSchema):
    """Raises `ValueError`, naming the field, for a class that no JSON could make."""

    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def generate(self, schema: CoreSchema, mode: JsonSchemaMode = "validation") -> JsonObject:
        root = super().generate(schema, mode)
        _refuse_the_impossible(root)
        for node in every_node(root):
            _tighten(node, root)
        return root

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonObject:
        return {_IMPOSSIBLE: "has a type that JSON cannot hold"}

    def model_field_schema(self, schema: core_schema.ModelField) -> JsonObject:
        alias = schema.get("validation_alias")
        if isinstance(alias, list) and not any(isinstance(path, list) and len(path) == 1 for path in alias):
            return {_IMPOSSIBLE: "is read through an AliasPath"}
        return super().model_field_schema(schema)

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonObject:
        mapping = super().dict_schema({**schema, "keys_schema": core_schema.any_schema()})
        keys = self.resolve_ref_schema(self.generate_inner(schema.get("keys_schema", {"type": "any"})))
        if "enum" in keys:
            names = [key if isinstance(key, str) else dumps(key).decode() for key in keys["enum"]]
            mapping["propertyNames"] = {"enum": names}
        elif keys.get("type") in _KEY_PATTERNS:
            mapping["propertyNames"] = {"pattern": _KEY_PATTERNS[keys["type"]]}
        elif keys.get("type") == "string" and len(keys) > 1:
            mapping["propertyNames"] = dict(keys)
        return mapping

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonObject:
        rules: Mapping[str, Any] = schema
        number = {
            keyword: float(rules[name]) for name, keyword in _BOUNDS.items() if rules.get(name) is not None
        }
        digits, places = rules.get("max_digits"), rules.get("decimal_places")
        if step := rules.get("multiple_of") or (places is not None and Decimal(1).scaleb(-places)):
            number["multipleOf"] = float(step)
        if digits is not None:
            # Without `decimal_places`, the point may stand anywhere among the digits.
            points = range(min(digits, _FLOAT_DIGITS) + 1) if places is None else [places]
            return {"type": "number", **number, "anyOf": [_with_digits(digits, each) for each in points]}
        if number:
            return {"type": "number", **number}
        # A string can carry more digits than a number, but cannot be bounded.
        return {"anyOf": [{"type": "number"}, {"type": "string", "pattern": _DIGITS}]}

    def date_schema(self, schema: core_schema.DateSchema) -> JsonObject:
        return _moment(super().date_schema(schema), schema)

    def time_schema(self, schema: core_schema.TimeSchema) -> JsonObject:
        return _moment(super().time_schema(schema), schema)

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonObject:
        return _moment(super().datetime_schema(schema), schema)

    def uuid_schema(self, schema: core_schema.UuidSchema) -> JsonObject:
        return {"type": "string", "format": f"uuid{schema.get('version') or ''}"}

    def url_schema(self, schema: core_schema.UrlSchema) -> JsonObject:
        url = super().url_schema(schema)
        if schemes := schema.get("allowed_schemes"):
            url["pattern"] = f"^({'|'.join(map(re.escape, schemes))}):"
        return url


def _with_digits(digits: int, places: int) -> JsonObject:
    size = 10 ** (digits - places)
    return {"exclusiveMinimum": -size, "exclusiveMaximum": size, "multipleOf": float(f"1e-{places}")}


def _moment(node: JsonObject, schema: Mapping[str, Any]) -> JsonObject:
    """JSON Schema cannot bound a date, so the model is told in words."""
    bounds = [f"{words} {schema[name]}." for name, words in _TIME_BOUNDS.items() if schema.get(name)]
    if side := schema.get("now_op"):
        bounds.append(f"In the {side}.")
    zone = _ZONE_RULES.get(schema.get("tz_constraint", ""), {})
    return node | zone | ({"description": " ".join(bounds)} if bounds else {})


def _refuse_the_impossible(root: JsonObject) -> None:
    fields = [
        (f"{owner.get('title', 'the field ')}.{name}", rule)
        for owner in every_node(root)
        for name, rule in owner.get("properties", {}).items()
    ]
    for field, rule in (*fields, ("it", root)):
        if reason := next((node[_IMPOSSIBLE] for node in every_node(rule) if _IMPOSSIBLE in node), None):
            raise ValueError(f"{field} {reason}")


def _tighten(node: JsonObject, root: JsonObject) -> None:
    if node.get("type") == "object" and "properties" in node:
        # Pydantic would drop a misspelt field in silence.
        node.setdefault("additionalProperties", False)
    # Pydantic leaves a bound under its own name when it comes after a validator.
    for name, keyword in (*_BOUNDS.items(), ("multiple_of", "multipleOf")):
        if isinstance(bound := node.pop(name, None), int | float | Decimal):
            node[keyword] = bound if isinstance(bound, int) else float(bound)
    try:
        plain_json(node.get("default"))
    except ValueError:  # As `math.inf` is.
        del node["default"]
    if "oneOf" in node:
        # The class tries one choice, whether or not the others would fit.
        node["anyOf"] = node.pop("oneOf")
    if tag := node.pop("discriminator", {}).get("propertyName"):
        _require_tag(tag, node, root)


def _require_tag(tag: str, union: JsonObject, root: JsonObject) -> None:
    """A union cannot do without its tag, even where each class has a default for it."""
    for node in every_node(union):
        choice = referred_to(root, node["$ref"]) if "$ref" in node else node
        if tag in choice.get("properties", ()) and tag not in choice.setdefault("required", []):
            choice["required"].insert(0, tag)
