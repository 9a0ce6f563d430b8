import asyncio

import pytest

from turnwheel.errors import ConfigurationError
from turnwheel_worker.tools import FunctionTool, HostTools, ToolContext, ToolError, Tools

CTX = ToolContext("receipt-1", "turn-1")
SCHEMA = {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]}
DEFINITION = {"name": "stock", "description": "Count.", "parameters": SCHEMA}


def handle(name, input, ctx):
    return (name, input["sku"], ctx.receipt_id)


async def handle_async(name, input, ctx):
    return handle(name, input, ctx)


def test_handlers_may_be_sync_or_async():
    expected = ["stock", "a", "receipt-1"]
    assert FunctionTool("stock", "Count.", SCHEMA, handle).invoke({"sku": "a"}, CTX) == expected
    assert (
        asyncio.run(FunctionTool("stock", "Count.", SCHEMA, handle_async).invoke({"sku": "a"}, CTX))
        == expected
    )


def test_input_is_checked_before_the_handler_runs():
    for stock in (FunctionTool("stock", "Count.", SCHEMA, handle), *HostTools([DEFINITION], handle).tools):
        with pytest.raises(ToolError, match=r"Invalid arguments: .*sku"):
            stock.invoke({"sku": 1}, CTX)


def test_a_later_change_to_the_schema_changes_nothing():
    schema = {"type": "object", "required": []}
    stock = FunctionTool("stock", "Count.", schema, handle)
    schema["required"].append("other")
    assert stock.spec.parameters["required"] == []


@pytest.mark.parametrize(
    ("name", "description", "schema", "handler"),
    [
        ("in stock", "Count.", SCHEMA, handle),
        ("exec", "Count.", SCHEMA, handle),
        (None, "Count.", SCHEMA, handle),
        ("stock", "", SCHEMA, handle),
        ("stock", "Count.", {"type": "array"}, handle),
        ("stock", "Count.", {"type": "object", "properties": {"a": {"type": "text"}}}, handle),
        ("stock", "Count.", {"type": "object", "default": object()}, handle),
        ("stock", "Count.", None, handle),
        ("stock", "Count.", SCHEMA, None),
    ],
)
def test_an_unusable_declaration_names_the_tool(name, description, schema, handler):
    with pytest.raises(ConfigurationError, match=f"Tool {name!r}: "):
        FunctionTool(name, description, schema, handler)


def test_host_tools_share_one_function_and_are_parallel():
    tools = Tools([HostTools([DEFINITION, DEFINITION | {"name": "price"}], handle, timeout=5)])
    assert [(spec.name, spec.parallel, spec.timeout) for spec in tools.specs] == [
        ("stock", True, 5),
        ("price", True, 5),
    ]
    assert tools.get("price").invoke({"sku": "a"}, CTX) == ["price", "a", "receipt-1"]


def test_host_tools_without_a_function_fail_each_call():
    with pytest.raises(ToolError, match="no function"):
        Tools([HostTools([DEFINITION])]).get("stock").invoke({"sku": "a"}, CTX)


@pytest.mark.parametrize(
    ("definitions", "message"),
    [
        ([{"name": "stock", "parameters": SCHEMA}], "'stock'.*lacks 'description'"),
        ([DEFINITION | {"idempotent": True}], "'stock'.*unknown key 'idempotent'"),
        (DEFINITION, "takes a list"),
    ],
)
def test_bad_host_definitions(definitions, message):
    with pytest.raises(ConfigurationError, match=message):
        HostTools(definitions, handle)
