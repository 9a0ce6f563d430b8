"""Mistakes that mypy must catch, each with the error that its comment names. It is never run."""

from sqlite3 import Connection

from pydantic import BaseModel

from turnwheel import AsyncClient, Client, Event, EventType, Limits, Turn
from turnwheel_worker import ToolContext, tool

MODEL = "anthropic/claude-sonnet-5"


class Ticket(BaseModel):
    category: str


def outputs(client: Client) -> Turn[str]:
    turn = client.submit("Sort it.", model=MODEL, structured_output=Ticket)
    print(turn.result().output.categry)  # error: attr-defined
    print(turn.resume().result().output["category"])  # error: index
    print(turn.wait().output.category)  # error: union-attr
    several = client.submit("Sort them.", model=MODEL, structured_output=list[Ticket])
    print(several.result().output.category)  # error: attr-defined
    return turn  # error: return-value


async def awaited(client: AsyncClient) -> None:
    turn = await client.submit("Sort it.", model=MODEL, structured_output=Ticket)
    print((await turn.result()).output.categry)  # error: attr-defined
    async for event in turn.events():
        if event.type == "tool.call":
            print(event.data["result"])  # error: typeddict-item
    await client.submit("Go.", model=MODEL, limits={"max_iteration": 3})  # error: dict-item


def events(turn: Turn) -> None:
    for event in turn.events():
        if event.type == "assistant.detla":  # error: comparison-overlap
            pass
        if event.type == "assistant.delta":
            print(event.data["txet"])  # error: typeddict-item


def handle(event: Event) -> None:
    print(EventType.TOOL_CAL)  # error: attr-defined
    match event.type:
        case EventType.MODEL_RETRYING:
            print(event.data["attempt"].upper())  # error: attr-defined
        case "turn.waiting":
            print(event.data["calls"][0]["id"])  # error: typeddict-item


def options(client: Client, turn: Turn) -> None:
    client.submit("Go.", model=MODEL, limits={"max_iteration": 3})  # error: dict-item
    client.submit("Go.", model=MODEL, limits={"max_iterations": "3"})  # error: dict-item
    turn.resume(limits={"timeout": 3})  # error: dict-item
    Limits(max_iteration=3)  # error: call-arg
    client.submit("Go.", model=MODEL, tools="refund")  # error: arg-type
    client.submit("Go.", model=MODEL, tools={"refund"})  # error: arg-type
    client.submit("Go.", model=MODEL, fallback_models=MODEL)  # error: arg-type
    client.submit("Go.", model=MODEL, reasoning={"effort": "hihg"})  # error: dict-item
    client.submit("Go.", model=MODEL, web_search={"max_use": 1})  # error: dict-item
    client.submit("Go.", model=MODEL, tool_choice={"tool": "refund"})  # error: dict-item
    client.submit("Go.", model=MODEL, outcome={"description": "A"})  # error: dict-item
    client.submit("Go.", model=MODEL, structured_output=Ticket(category="a"))  # error: arg-type
    client.submit("Go.", model=MODEL, sesion="chat-7")  # error: call-arg


@tool
def count(table: str, ctx: ToolContext[Connection]) -> None:
    ctx.deps.exceute(table)  # error: attr-defined


def tools() -> None:
    count("orders", ToolContext("receipt", "turn", deps="a URL"))  # error: arg-type
    tool(count, idempotnet=True)  # error: call-overload
