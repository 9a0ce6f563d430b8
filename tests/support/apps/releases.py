"""Two releases of one application. The newer has lost a tool and its queue, and guards another."""

from tests.support.apps.shop import echo, effects, hold, refund
from turnwheel_worker import Runtime, Tools, tool


@tool(queue="reports", parallel=True)
def report() -> str:
    effects.note("report")
    return "a report"


@tool(parallel=True)
def legacy() -> str:
    effects.note("legacy")
    return "old"


old = Runtime(tools=Tools([echo, hold, refund, legacy, report]))
new = Runtime(tools=Tools([echo, hold, tool(refund.__wrapped__, approval=True)]))
