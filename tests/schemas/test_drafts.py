"""Older drafts mean what they meant, whether or not a schema names its own."""

import pytest

from tests.admission.helpers import holding
from turnwheel.schemas.arguments import Arguments
from turnwheel.schemas.tool_rules import check_input_schema

NUMBER = {"type": "integer"}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (holding({"minimum": 0, "exclusiveMinimum": True}), 1, 0),
        (holding({"maximum": 0, "exclusiveMaximum": False}), 0, 1),
        (holding({"items": [NUMBER], "additionalItems": False}), [1], [1, 2]),
        (holding({"dependencies": {"a": ["b"], "c": {"required": ["d"]}}}), {"a": 1, "b": 1}, {"c": 1}),
        (holding({**NUMBER, "nullable": True}), None, "a"),
        (holding({"enum": [1], "nullable": True}), None, 2),
        (holding({"$ref": "#n"}) | {"$defs": {"a": {"$anchor": "n", **NUMBER}}}, 1, "a"),
        (holding({"$ref": "#/components/a~1b%20c"}) | {"components": {"a/b c": NUMBER}}, 1, "a"),
        (holding({"$id": "inner", "items": {"$ref": "#/$defs/a"}, "$defs": {"a": NUMBER}}), [1], ["a"]),
        (holding({"$dynamicRef": "#self"}) | {"$dynamicAnchor": "self"}, {}, 1),
        (
            holding({"properties": {"id": NUMBER, "$ref": NUMBER, "nullable": NUMBER}}),
            {"id": 1},
            {"$ref": ""},
        ),
        (holding({"multipleOf": 0.01}), 19.99, 19.995),
        ({"anyOf": [holding(NUMBER)]}, 1, "a"),
    ],
)
def test_a_schema_is_read_as_its_author_meant(schema, good, bad):
    check_input_schema(schema)
    check = Arguments(schema).mistake_in
    assert check({"field": good}) is None
    assert check({"field": bad}).startswith("field")
