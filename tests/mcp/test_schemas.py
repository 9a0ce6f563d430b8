"""No tool is dropped for its schema, and what can be read of the schema still holds."""

import pytest

from tests.support.mcp_servers import lab_command
from turnwheel_worker.mcp import McpServer
from turnwheel_worker.tools import ToolContext, ToolError
from turnwheel_worker.tools.mcp.endpoints import StdioEndpoint
from turnwheel_worker.tools.mcp.settings import Settings
from turnwheel_worker.tools.mcp.tool import McpTool

SETTINGS = Settings("lab", StdioEndpoint(["node"], None, None))
ID = {"id": {"type": "integer"}}


def holding(field, **more):
    return {"type": "object", "properties": {"a": field, **ID}, **more}


#: The schema, an input that it takes, one that it refuses, and the keywords that are ignored.
LISTED = {
    "none": (None, {"a": 1}, None, []),
    "empty": ({"$schema": "http://json-schema.org/draft-07/schema#"}, {"a": 1}, None, []),
    "no root type": ({"properties": ID}, {"id": 1}, {"id": "x"}, []),
    "root anyOf": ({"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"b": 1}, {"c": 1}, []),
    "root $ref": ({"$ref": "#/definitions/A", "definitions": {"A": holding({})}}, {"id": 1}, {"id": "x"}, []),
    "draft 4": (holding({"minimum": 0, "exclusiveMinimum": True}), {"a": 1}, {"a": 0}, []),
    "draft 7 tuple": (
        holding({"items": [{"type": "str"}], "additionalItems": False}),
        {"a": ["x"]},
        {"a": ["x", "y"]},
        [],
    ),
    "draft 3": (holding({"type": "any", "required": True}), {"a": 1}, {}, []),
    "Go's nulls": (holding({"enum": None, "const": None}, required=None), {"a": None}, {"a": 1}, []),
    "PHP's empty object": ({"type": "object", "properties": []}, {"a": 1}, None, []),
    "other names for types": (holding({"type": ["STRING", "int"]}), {"a": 1}, {"a": []}, []),
    "a type for a schema": (holding("string"), {"a": "x"}, {"a": []}, []),
    "required twice": (holding({}, required=["a", "a"]), {"a": 1}, {}, []),
    "unknown type": (holding({"type": "file"}), {"a": 1}, {"id": "x"}, ["type"]),
    "bad pattern": (holding({"pattern": "(", "maxLength": 1}), {"a": "x"}, {"a": "xx"}, ["pattern"]),
    "dead $ref": (holding({"$ref": "#/components/schemas/A"}), {"a": 1}, {"id": "x"}, ["$ref"]),
    "remote $ref": (holding({"$ref": "other.json"}), {"a": 1}, {"id": "x"}, ["$ref"]),
    "live $ref": (holding({"$ref": "#/properties/id"}, required=None), {"a": 1}, {"a": "x"}, []),
    "$ref to a flaw": (
        holding({"$ref": "#/components/A"}, components={"A": {"type": "file"}}),
        {"a": 1},
        {"id": "x"},
        ["type"],
    ),
    "flaw under not": (holding({"not": {"pattern": "("}}), {"a": "x"}, {"id": "x"}, ["pattern"]),
    "flaws under oneOf": (
        holding({"oneOf": [{"type": "file"}, {"type": "link"}]}),
        {"a": 1},
        {"id": "x"},
        ["type"],
    ),
    "endless $ref": (holding({"$ref": "#"}, required=None), {"a": {"a": {}}}, {"a": {"id": "x"}}, []),
    "bad pattern of names": (
        {"patternProperties": {"(": {}}, "additionalProperties": False},
        {"a": 1},
        None,
        ["patternProperties"],
    ),
}


@pytest.mark.parametrize("kind", LISTED)
def test_a_tool_is_kept(kind):
    schema, taken, refused, ignored = LISTED[kind]
    tool = McpTool({"name": "t", "description": 7, "inputSchema": schema}, SETTINGS, lambda *_: "sent")
    assert (tool.invoke(taken, ToolContext("r", "t")), tool.unchecked) == ("sent", ignored)
    if refused is not None:
        with pytest.raises(ToolError, match="Invalid arguments"):
            tool.invoke(refused, ToolContext("r", "t"))


def test_the_operator_hears_of_what_is_ignored(opened, journal, until):
    host = opened(McpServer.stdio("lab", lab_command(journal)))
    host.call(
        "offer", {"tools": [{"name": "typo", "inputSchema": holding({"type": "text"})}, {"name": "bare"}]}
    )
    until(host.tools.problems)
    assert host.tools.problems() == [
        "MCP server 'lab': 'typo' has an unusable type in its schema, which is ignored."
    ]
    assert (host.call("typo", {"a": 1}), host.call("bare")) == ("This is typo.", "This is bare.")
