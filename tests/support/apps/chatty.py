"""Tools that log, and an engine that can be made to fail with a prompt in its error."""

import logging

from tests.support.apps import shop
from turnwheel_worker import Runtime, Tools, tool
from turnwheel_worker.core.turn import decide

log = logging.getLogger("chatty")


@tool(parallel=True)
def talk() -> None:
    log.info("from a thread", extra={"receipt_id": 7})


@tool(parallel=True)
async def talk_async() -> None:
    log.info("from the loop")


@tool(parallel=True)
def fail_twice(text: str) -> None:
    try:
        int("twelve")
    except ValueError as error:
        raise LookupError("no such shelf") from error


@tool
def break_the_next_step() -> None:
    original = decide.after_response

    def broken(rules, progress, spend, response, entry):
        decide.after_response = original
        raise RuntimeError(response.message.text)

    decide.after_response = broken


runtime = Runtime(tools=Tools([*shop.TOOLS, talk, talk_async, fail_twice, break_the_next_step]))
app = runtime.celery
