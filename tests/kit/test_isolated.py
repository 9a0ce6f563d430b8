"""Isolated tools under the testing kit."""

import os

from turnwheel_worker import Runtime, Tools, tool
from turnwheel_worker.testing import Call, Reply


def test_a_tool_that_no_module_holds_runs_isolated(turnwheel):
    greeting = "hello"

    @tool(isolated=True, idempotent=True)
    def greet(crash: bool) -> list:
        if crash:
            os._exit(7)
        return [greeting, os.getpid()]

    turnwheel.start(Runtime(Tools([greet])))
    turnwheel.crash_in("greet")
    calls = [Call("greet", {"crash": crash}) for crash in (True, False)]
    crashed, retried = turnwheel.run("Go.", [Reply(calls=calls), "ok"]).calls
    assert (crashed.status, "exit code 7" in crashed.result) == ("unknown", True)
    assert (retried.attempts, retried.result[0]) == (2, greeting)
    assert retried.result[1] != os.getpid()
