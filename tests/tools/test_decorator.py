from __future__ import annotations

import asyncio
import functools
import inspect
import socket
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated

import pytest
from pydantic import BaseModel, ConfigDict, Field

from turnwheel.errors import ConfigurationError
from turnwheel_worker.tools import Exposure, ToolContext, ToolError, Tools, ToolSpec, tool

CTX = ToolContext("receipt-1", "turn-1")


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclass
class Address:
    city: str
    title: str = "home"


class Order(BaseModel):
    model_config = ConfigDict(strict=True)

    due: date
    price: Decimal
    speed: Speed


def test_hints_and_docstring_become_a_tidy_spec():
    @tool
    def search(
        query: Annotated[str, Field(description="Words")], ctx: ToolContext, limit: int = 5
    ) -> list[str]:
        """Search the catalog.

        Best match first.
        """

    assert search.spec == ToolSpec(
        "search",
        "Search the catalog.\n\nBest match first.",
        {
            "type": "object",
            "additionalProperties": False,
            "properties": {
                "query": {"type": "string", "description": "Words"},
                "limit": {"type": "integer", "default": 5},
            },
            "required": ["query"],
        },
        returns={"type": "array", "items": {"type": "string"}},
    )


def test_titles_go_but_a_field_named_title_stays():
    @tool
    def ship(to: Address): ...

    assert ship.spec.parameters["$defs"]["Address"] == {
        "type": "object",
        "additionalProperties": False,
        "properties": {"city": {"type": "string"}, "title": {"type": "string", "default": "home"}},
        "required": ["city"],
    }


def test_rich_types_go_in_and_come_out():
    @tool
    def ship(order: Order, to: Address, speed: Speed = Speed.SLOW):
        assert order == Order(due=date(2030, 1, 2), price=Decimal("19.99"), speed=Speed.FAST)
        assert to == Address("Oslo")
        return {"order": order, "to": to, "speed": speed}

    order = {"due": "2030-01-02", "price": "19.99", "speed": "fast"}
    assert ship.invoke({"order": order, "to": {"city": "Oslo"}}, CTX) == {
        "order": order,
        "to": {"city": "Oslo", "title": "home"},
        "speed": "slow",
    }


def test_a_type_defined_inside_a_function_resolves():
    class Node(BaseModel):
        children: list[Node] = []

    @tool(parallel=True)
    def width(node: Node) -> int:
        return len(node.children)

    assert width.invoke({"node": {"children": [{}, {}]}}, CTX) == 2


def test_field_as_a_default_and_aliases():
    @tool
    def page(
        from_: Annotated[int, Field(alias="from")],
        size: int = Field(10, le=50),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
    ):
        return [from_, size, tags]

    assert page.spec.parameters["required"] == ["from"]
    assert page.invoke({"from": 1}, CTX) == [1, 10, []]
    with pytest.raises(ToolError, match="size: Input should be less than or equal to 50"):
        page.invoke({"from": 1, "size": 51}, CTX)


def test_no_parameter_name_is_reserved():
    @tool
    def odd(json: int, schema: int, model_config: int, _x: int, input: int, ctx: int):
        return [json, schema, model_config, _x, input, ctx]

    names = list(odd.spec.parameters["properties"])
    assert names == ["json", "schema", "model_config", "_x", "input", "ctx"]
    assert odd.invoke({name: index for index, name in enumerate(names)}, CTX) == [0, 1, 2, 3, 4, 5]


def test_an_async_tool_gets_its_context_and_gives_a_coroutine():
    @tool
    async def whoami(call: ToolContext, *, again: ToolContext | None = None):
        return (call.receipt_id, again.turn_id)

    assert asyncio.run(whoami.invoke({}, CTX)) == ["receipt-1", "turn-1"]
    with pytest.raises(ToolError, match="call: Unknown argument"):
        whoami.invoke({"call": {"receipt_id": "forged"}}, CTX)


def test_ctx_needs_no_annotation():
    @tool
    def whoami(ctx):
        return ctx.receipt_id

    assert whoami.invoke({}, CTX) == "receipt-1"


def test_it_stays_a_function():
    def add(a: int, b: int = 1) -> int:
        return a + b

    added = tool(parallel=True, name="plus", exposure="hidden")(add)
    assert (added(2, b=3), added.__name__, inspect.signature(added)) == (5, "add", inspect.signature(add))
    assert (added.spec.name, added.spec.description, added.spec.parallel) == ("plus", "", True)
    assert added.spec.exposure is Exposure.HIDDEN


def test_a_class_method_must_be_bound_first():
    class Prices:
        @classmethod
        def quote(cls, item: str) -> str:
            return f"{cls.__name__} {item}"

    assert list(tool(Prices.quote).spec.parameters["properties"]) == ["item"]
    with pytest.raises(ConfigurationError, match=r"quote.*class method"):
        tool(Prices.quote.__func__)


def test_methods_bound_before_or_after_decoration():
    @dataclass
    class Shop:
        stock: int

        def count(self, extra: int) -> int:
            return self.stock + extra

        @tool
        def left(self, sold: int) -> int:
            return self.stock - sold

    assert tool(Shop(3).count).invoke({"extra": 1}, CTX) == 4
    first, second = Shop(3).left, Shop(9).left
    assert (first.invoke({"sold": 1}, CTX), second(1)) == (2, 8)
    with pytest.raises(ConfigurationError, match=r"'left'.*instance"):
        Tools([Shop.left])


def test_what_partial_fixed_is_out_of_the_models_reach():
    def fetch(path: str, key: str) -> str:
        """Fetch."""
        return f"{path} with {key}"

    fetching = tool(functools.partial(fetch, key="secret"))
    assert "secret" not in repr(fetching.spec)
    assert fetching.invoke({"path": "/a"}, CTX) == "/a with secret"
    with pytest.raises(ToolError, match="key: Unknown argument"):
        fetching.invoke({"path": "/a", "key": "mine"}, CTX)


@pytest.mark.parametrize(
    ("input", "message"),
    [
        ({}, "Invalid arguments: stops: Field required"),
        ({"stops": [{"city": 1}]}, "Invalid arguments: stops[0].city: Input should be a valid string"),
        ({"stops": [], "fair": 1}, "Invalid arguments: fair: Unknown argument"),
        ({"stops": [], "fare": "nan"}, "Invalid arguments: fare: Input should be a finite number"),
    ],
)
def test_bad_arguments_say_what_to_change(input, message):
    @tool
    def travel(stops: list[Address], fare: float = 0):
        pytest.fail("The function ran.")

    with pytest.raises(ToolError) as raised:
        travel.invoke(input, CTX)
    assert str(raised.value) == message


def test_the_message_stays_short_however_bad_the_input():
    @tool
    def total(numbers: list[int]): ...

    with pytest.raises(ToolError, match="and 996 more") as raised:
        total.invoke({"k" * 10_000: 1, "numbers": ["x" * 1000] * 1000}, CTX)
    assert len(str(raised.value)) < 1000


def test_the_functions_own_validation_error_is_not_blamed_on_the_model():
    @tool
    def broken():
        Order.model_validate({})

    with pytest.raises(ValueError, match="validation errors for Order"):
        broken.invoke({}, CTX)


def takes_a_socket(connection: socket.socket): ...
def takes_anything(*args, **kwargs): ...
def takes_a_stranger(who: Stranger): ...  # noqa: F821
def takes_a_bad_pattern(code: Annotated[str, Field(pattern="(")]): ...
def yields():
    yield


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (takes_a_socket, "socket.socket"),
        (takes_anything, "functools.wraps"),
        (takes_a_stranger, "'Stranger' is not defined"),
        (takes_a_bad_pattern, "unclosed group"),
        (yields, "generator"),
        (lambda: None, "name"),
    ],
)
def test_an_unusable_function_is_named(function, reason):
    with pytest.raises(ConfigurationError, match=f"Tool '{function.__name__}': .*{reason}"):
        tool(function)


@pytest.mark.parametrize(
    "options",
    [
        {"paralel": True},
        {"parallel": "yes"},
        {"timeout": 0},
        {"timeout": float("nan")},
        {"timeout": None},
        {"queue": "a/b"},
        {"queue": "slow\n"},
        {"queue": "turns"},
        {"queue": "steps"},
        {"queue": "model"},
        {"max_concurrency": 0},
        {"max_concurrency": True},
        {"exposure": "public"},
        {"description": 3},
    ],
    ids=str,
)
def test_a_bad_option_is_named_with_its_tool(options):
    with pytest.raises(ConfigurationError, match=f"Tool 'refund': .*{next(iter(options))}"):
        tool(name="refund", **options)(lambda: None)


def test_a_name_given_by_position_is_explained():
    with pytest.raises(ConfigurationError, match="options by keyword"):
        tool("refund")


def test_a_default_that_json_cannot_hold_is_left_out_of_the_schema():
    @tool
    def cheapest(below: float = float("inf"), most: int = 3) -> str:
        return str(below)

    assert cheapest.spec.parameters["properties"] == {
        "below": {"type": "number"},
        "most": {"type": "integer", "default": 3},
    }
    assert cheapest.invoke({}, CTX) == "inf"


def test_a_pattern_that_pydantic_cannot_run_is_refused_with_the_cause():
    def find(key: Annotated[str, Field(pattern="^(?!x)")]) -> None: ...

    with pytest.raises(ConfigurationError, match=r"Tool 'find': .*look-around"):
        tool(find)


def test_a_decimal_is_found_wherever_a_parameter_holds_it():
    def exact(default: dict[str, list[Decimal | None]]) -> None: ...
    def inexact(amount: float) -> Decimal: ...

    assert (tool(exact).spec.takes_decimals, tool(inexact).spec.takes_decimals) == (True, False)
