"""Two releases of some agents. Each one's instructions begin with its name."""

from tests.support.apps.shop import echo, hold, refund
from turnwheel_worker import Agent, Runtime

MODEL = "anthropic/claude-sonnet-5"


def release(number, *tools, **options):
    leaf = Agent("leaf", model=MODEL, instructions=f"leaf {number}", tools=[hold, refund, *tools])
    middle = Agent("middle", model=MODEL, instructions=f"middle {number}", tools=[leaf])
    return Agent(
        "boss", model=MODEL, instructions=f"boss {number}", tools=[middle, leaf, hold, *tools], **options
    )


runtime = Runtime(agents=[release(1), Agent("retired", model=MODEL, instructions=lambda ctx: "retired 1")])
new = Runtime(agents=[release(2, echo, limits={"max_iterations": 9})])
