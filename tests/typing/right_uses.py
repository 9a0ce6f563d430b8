"""Code that a type checker must pass. It is never run."""

import json
from collections.abc import Sequence
from decimal import Decimal
from sqlite3 import Connection
from typing import Any, assert_type

from pydantic import BaseModel

from turnwheel import (
    AsyncClient,
    AsyncTurn,
    Client,
    Event,
    EventType,
    Limits,
    Reasoning,
    Turn,
    TurnReport,
    TurnStatus,
    image_block,
)
from turnwheel_worker import Runtime, ToolContext, Tools, tool

MODEL = "anthropic/claude-sonnet-5"


class Ticket(BaseModel):
    category: str


def outputs(client: Client) -> None:
    turn = client.for_tenant("acme").submit("Sort it.", model=MODEL, structured_output=Ticket)
    assert_type(turn, Turn[Ticket])
    assert_type(turn.result().output.category, str)
    assert_type(turn.resume().result(), TurnReport[Ticket])
    assert_type(turn.wait().output, Ticket | None)
    assert_type(turn.report().output, Ticket | None)
    assert_type(turn.cancel().output, Ticket | None)
    assert_type(client.submit("Sort them.", model=MODEL, structured_output=list[Ticket]), Turn[list[Ticket]])
    assert_type(client.submit("Sort it.", model=MODEL, structured_output={"schema": {}}), Turn[Any])
    assert_type(client.submit("Hello.", model=MODEL), Turn[Any])
    assert_type(client.turn(turn.id).result().output, Any)
    without_type_arguments(turn, turn.wait())


def without_type_arguments(turn: Turn, report: TurnReport) -> None:
    print(turn.result().output["category"], report.output.category)


async def awaited(client: AsyncClient) -> None:
    turn = await client.submit("Sort it.", model=MODEL, structured_output=Ticket)
    assert_type(turn, AsyncTurn[Ticket])
    assert_type((await turn.result()).output, Ticket)
    assert_type((await turn.wait()).output, Ticket | None)
    assert_type(
        [event.data["text"] async for event in turn.events() if event.type == "assistant.delta"], list[str]
    )


def events(event: Event) -> None:
    print(event.cursor, event.type.upper(), json.dumps(event.data), event.data.get("receipt_id"), *EventType)
    if event.type == "assistant.delta":
        assert_type(event.data["text"], str)
    elif event.type == EventType.MODEL_RETRYING:
        assert_type(event.data["delay"], float)
    match event.type:
        case "assistant.message" | "reasoning.delta":
            assert_type(event.data["text"], str)
        case EventType.TURN_WAITING:
            assert_type(event.data["calls"][0]["receipt_id"], str)
        case "turn.ended" if event.data["status"] == TurnStatus.FAILED and "error" in event.data:
            assert_type(event.data["error"]["code"], str)
        case _:
            pass


def options(client: Client, names: Sequence[str], passed_on: dict[str, Any]) -> None:
    client.submit("Go.", model=MODEL, limits={"max_iterations": 3, "max_estimated_cost_usd": "0.50"})
    client.submit("Go.", model=MODEL, limits={"max_estimated_cost_usd": 1, "timeout_seconds": None})
    client.submit("Go.", model=MODEL, limits=passed_on, reasoning=passed_on).resume(limits=passed_on)
    for cap in ("0.50", 0.5, Decimal("0.50")):
        assert_type(Limits(max_estimated_cost_usd=cap).max_estimated_cost_usd, Decimal | None)
    client.submit("Go.", model=MODEL, limits=Limits(max_iterations=3)).resume(limits={"max_iterations": 9})
    client.submit("Go.", model=MODEL, tools=["refund"], fallback_models=(MODEL,))
    client.submit("Go.", model=MODEL, tools=names, reasoning=Reasoning(effort="low"), tool_choice="none")
    client.submit("Go.", model=MODEL, tools=[], reasoning={"effort": "high"}, web_search={})
    client.submit(
        "Go.", model=MODEL, tool_choice={"name": "refund"}, outcome={"description": "A", "rubric": "B"}
    )
    client.submit([{"type": "text", "text": "Read."}, image_block("a.heic")], model=MODEL, **passed_on)


@tool(idempotent=True)
def count(table: str, ctx: ToolContext[Connection]) -> int:
    assert_type(ctx.deps, Connection)
    return len(table)


@tool
async def anything(ctx: ToolContext) -> None:
    assert_type(ctx.deps, Any)


def tools(database: Connection) -> Runtime:
    assert_type(count("orders", ToolContext("receipt", "turn", deps=database)), int)
    count.invoke({"table": "orders"}, ToolContext("receipt", "turn"))
    return Runtime(tools=Tools([count, anything]))
