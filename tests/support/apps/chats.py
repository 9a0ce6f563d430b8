"""Agents for chat front ends."""

from pydantic import BaseModel

from tests.admission.helpers import picture
from tests.support.apps import shop
from turnwheel import ImageBlock, image_block
from turnwheel_worker import Agent, Deferred, Runtime, ToolContext, tool

MODEL = "anthropic/claude-sonnet-5"


class Ticket(BaseModel):
    team: str


@tool(approval=True)
def close(key: str) -> str:
    """Needs approval, and runs alone."""
    shop.effects.note("close", key)
    return f"closed {key}"


@tool
def export(ctx: ToolContext) -> Deferred:
    ctx.progress({"stage": "queued"})
    return Deferred(timeout=60)


@tool(approval=True)
def ship() -> Deferred:
    return Deferred(timeout=60)


@tool
def photograph() -> ImageBlock:
    return image_block(picture())


banker = Agent("banker", model=MODEL, instructions="You are the banker.", tools=[shop.wire])
desk = Agent(
    "desk",
    model=MODEL,
    instructions="You are the desk.",
    tools=[shop.echo, shop.refund, shop.hold, shop.wire, close, export, ship, photograph, banker],
    client_tools=[{"name": "locate"}],
    limits={"max_iterations": 5},
)
runtime = Runtime(agents=[desk, Agent("sorter", model=MODEL, structured_output=Ticket)])
