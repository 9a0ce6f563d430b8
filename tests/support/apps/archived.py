"""Enough kinds of work to fill an archive: the shop's tools, media, unknown calls and sub-agents."""

from tests.support.apps.shop import big, echo, hold, hold_deaf, refund, wire
from tests.support.apps.studio import lose_connection, show
from turnwheel_worker import Agent, OutcomeUnknownError, Runtime, Tools, tool

MODEL = "anthropic/claude-sonnet-5"


@tool
def lose(key: str) -> None:
    raise OutcomeUnknownError("Nothing came back.")


clerk = Agent("clerk", model=MODEL, instructions="clerk", tools=[echo, lose_connection])
manager = Agent("manager", model=MODEL, instructions="manager", tools=[clerk])
tools = Tools([big, echo, hold, hold_deaf, refund, wire, lose, lose_connection, show])
runtime = Runtime(tools, agents=[manager])
