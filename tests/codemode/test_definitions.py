import pytest
from jsonschema import Draft202012Validator

from turnwheel_worker.tools.codemode import SEARCH_DEFINITION, exec_definition
from turnwheel_worker.tools.spec import ToolSpec


def described(*specs):
    return exec_definition(specs, [], False).description.split("```ts\n")[1].removesuffix("\n```")


def test_a_signature():
    parameters = {
        "type": "object",
        "properties": {
            "id": {"type": "string", "description": "The order."},
            "limit": {"type": "integer", "default": 5, "minimum": 0},
        },
        "required": ["id"],
    }
    assert described(ToolSpec("lookup", "Look up\n  an order.", parameters, {"type": "string"})) == (
        "declare const tools: {\n"
        "  /** Look up an order. */\n"
        "  lookup(input: { /** The order. */ id: string; /** @default 5 @minimum 0 */ limit?: number })"
        ": Promise<string>;\n"
        "};"
    )


@pytest.mark.parametrize(
    ("schema", "typescript"),
    [
        ({"type": ["integer", "number", "null"]}, "number | null"),
        ({"enum": ["a", 1, None]}, '"a" | 1 | null'),
        ({"const": 'say "hi"'}, r'"say \"hi\""'),
        ({"type": "array", "items": {"type": "string"}}, "string[]"),
        (
            {"type": "array", "items": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
            "Array<string | null>",
        ),
        ({"type": "array", "prefixItems": [{"type": "number"}, True]}, "[number, unknown]"),
        ({"type": "object", "additionalProperties": {"type": "boolean"}}, "Record<string, boolean>"),
        ({"type": "object", "additionalProperties": False}, "{}"),
        ({"allOf": [{"properties": {"a": {}}}, {"enum": [1, 2]}]}, "{ a?: unknown } & (1 | 2)"),
        ({"properties": {"a-b": False, "1": {}, "": {}}}, '{ "a-b"?: never; "1"?: unknown; ""?: unknown }'),
        ({"$ref": "https://example.com/schema"}, "unknown"),
        ({"$ref": "#/$defs/missing"}, "unknown"),
        ({"type": {}, "anyOf": 3, "enum": 4, "$ref": 5}, "unknown"),
    ],
)
def test_types(schema, typescript):
    assert f"t(input?: Record<string, unknown>): Promise<{typescript}>;" in described(
        ToolSpec("t", "", {"type": "object"}, schema)
    )


def test_recursive_definitions_become_aliases_that_do_not_collide():
    def tree(leaf):
        children = {"type": "array", "items": {"$ref": "#/$defs/a~1node"}}
        node = {"properties": {"value": {"type": leaf}, "children": children}}
        return {
            "type": "object",
            "properties": {"root": {"$ref": "#/$defs/a~1node"}},
            "$defs": {"a/node": node},
        }

    text = described(ToolSpec("a", "", tree("string")), ToolSpec("b-c", "", tree("number")))
    assert "type Anode = { value?: string; children?: Anode[] };" in text
    assert "type Anode2 = { value?: number; children?: Anode2[] };" in text
    assert '"b-c"(input?: { root?: Anode2 })' in text


def test_shared_and_deep_schemas_stay_small():
    definitions = {
        f"d{n}": {"properties": {side: {"$ref": f"#/$defs/d{n + 1}"} for side in "lr"}} for n in range(2000)
    }
    deep = {}
    for _ in range(2000):
        deep = {"type": "array", "items": deep}
    assert len(described(ToolSpec("t", "", {"$ref": "#/$defs/d0", "$defs": definitions}, deep))) < 100_000


def test_descriptions_cannot_close_their_comments():
    parameters = {"properties": {"glob": {"description": "*/ x", "default": "**/*.py"}}}
    assert described(ToolSpec("t", "Matches src/**/ */", parameters)).count("*/") == 2


def test_direct_tools_are_only_named_and_search_is_mentioned_when_it_exists():
    direct = ToolSpec("refund", "Refund an order.", {"type": "object"})
    description = exec_definition([], [direct], False).description
    assert "refund" in description
    assert "Refund an order" not in description
    assert "tool_search" not in description
    assert "tool_search" in exec_definition([], [], True).description


@pytest.mark.parametrize(
    ("definition", "name", "valid"),
    [
        (exec_definition([], [], False), "exec", {"code": ""}),
        (SEARCH_DEFINITION, "tool_search", {"query": "a"}),
    ],
)
def test_input_schemas(definition, name, valid):
    Draft202012Validator.check_schema(definition.parameters)
    validator = Draft202012Validator(definition.parameters)
    assert definition.name == name
    assert validator.is_valid(valid)
    assert not validator.is_valid({})
