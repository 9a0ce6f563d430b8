"""A call that kills its worker does so once."""

import threading

import psutil
import pytest

from tests.support.fleets import calls_of
from tests.support.hasty import PLAIN, ask, outcome
from turnwheel_worker.testing import Call, Reply


def deaths(fleet):
    return sum(worker.exit_code is not None for worker in fleet.workers)


@pytest.mark.parametrize(("name", "runs"), [("poison", 9), ("poison_once", 3)])
def test_retries_and_the_models_repeats_cost_no_second_worker(fleet, name, runs):
    fleet.start_workers(PLAIN, 2)
    assert [len(psutil.Process(each.pid).children()) for each in fleet.workers] == [1, 1], "only witnesses"

    def script(keys):
        return [*(Reply(calls=[Call(name, {"key": key})]) for key in keys), "ok"]

    turns = []
    for keys in ("ab", "c"):
        turns.append(fleet.submit("Go.", script(keys), session="s"))
        turns[-1].result(timeout=60)
    assert [call.status for turn in turns for call in calls_of(turn)] == ["unknown"] * 3
    assert (deaths(fleet), len(fleet.effects.rows("start"))) == (1, runs)


def test_a_retry_runs_in_the_worker_if_the_lifespan_allows_no_second_process(fleet):
    first = fleet.start_worker(PLAIN)
    turn = ask(fleet, "read", key="k")
    fleet.effects.wait_for("start", "k")
    second = fleet.start_worker(PLAIN)
    fleet.effects.open("no more lifespans")
    first.kill()
    fleet.effects.open("k")
    assert outcome(turn).status == "completed"
    assert fleet.effects.rows("start")[-1]["pid"] == second.pid


def test_a_step_outlives_three_workers_that_others_calls_killed(fleet):
    answer, steps = threading.Event(), []

    def script(request):
        if request.prompt == "Chat.":
            steps.append(request)
            return Reply("ok", hold=answer)
        return "ok" if request.step else Reply(calls=[Call("poison_once", {"key": "k"})])

    chat = fleet.submit("Chat.", script)
    for count in (1, 2, 3):
        worker = fleet.start_worker(PLAIN)
        worker.wait_until(lambda count=count: len(steps) == count, "the step")
        fleet.submit("Crash.")
        worker.wait()
    answer.set()
    fleet.start_worker(PLAIN)
    assert chat.result(timeout=30).text == "ok"
