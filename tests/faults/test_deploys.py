"""Workers that are stopped and replaced."""

import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.fleets import SHOP, calls_of, events_of, next_event
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply

OLD, NEW = "tests.support.apps.releases:old", "tests.support.apps.releases:new"


def begin_stopping(worker):
    worker.signal(signal.SIGTERM)
    until(lambda: "Stopping" in worker.output)


def test_a_stopping_worker_takes_nothing_new_and_finishes_its_tools(fleet):
    worker = fleet.start_worker(SHOP)
    turn = fleet.submit("Go.", [Reply(calls=[Call("hold", {"key": "k"})]), "ok"])
    fleet.effects.wait_for("start", "k")
    begin_stopping(worker)
    later = fleet.submit("Later.")
    fleet.effects.open("k")
    assert worker.wait() == 0
    assert (calls_of(turn)[0].status, later.report().status) == ("completed", "queued")

    fleet.start_worker(SHOP)
    assert turn.result(timeout=30).text == later.result(timeout=30).text == "ok"


def test_a_stopping_worker_still_hears_of_a_cancel(fleet):
    worker = fleet.start_worker(SHOP)
    turn = fleet.submit("Go.", [Reply(calls=[Call("hold_async", {"key": "k"})])])
    fleet.effects.wait_for("start", "k")
    begin_stopping(worker)
    turn.cancel()
    fleet.effects.wait_for("cancelled", "k")
    assert worker.wait() == 0


def test_when_the_grace_ends_what_can_run_again_is_handed_back(fleet):
    worker = fleet.start_worker(SHOP, environ={"TURNWHEEL_GRACE_SECONDS": "0.2"})
    calls = [
        Call("hold", {"key": "a"}),
        Call("hold_deaf", {"key": "b"}),
        Call("hold_idempotent", {"key": "c"}),
    ]
    tools = fleet.submit("Tools.", [Reply(calls=calls), "ok"])
    fleet.effects.wait_for("start", count=3)
    streaming = fleet.submit("Stream.", [Reply("So far", hold=threading.Event()), "ok"])
    next_event(streaming, "assistant.delta")

    assert worker.stop() == 0
    assert sorted(fleet.effects.keys("signalled")) == ["a", "c"]
    fleet.effects.open("c")
    fleet.model.script = ["ok", "ok"]
    fleet.start_worker(SHOP)
    assert tools.result(timeout=30).text == streaming.result(timeout=30).text == "ok"
    assert [receipt.status for receipt in calls_of(tools)] == ["unknown", "unknown", "completed"]
    assert len(events_of(streaming, "model.retrying")) == 1


def test_threads_that_async_tools_left_stuck_hold_up_neither_others_nor_the_exit(fleet):
    worker = fleet.start_worker(SHOP)
    calls = [Call("overrun_in_thread", {"key": f"k{number}"}) for number in range(40)]
    fleet.submit("Go.", [Reply(calls=calls), "ok"]).result(timeout=30)
    fleet.effects.wait_for("start", count=40)
    assert worker.stop() == 0


def test_a_rolling_restart_under_load_leaves_nothing_unknown(fleet):
    def script(request):
        calls = [
            Call("refund", {"key": request.prompt}),
            Call("echo", {"value": 1}),
            Call("echo", {"value": 2}),
        ]
        return "ok" if request.step else Reply(calls=calls)

    fleet.model.script = script
    numbers, restarted = itertools.count(), threading.Event()

    def user():
        turns = []
        while not restarted.is_set() and len(turns) < 2000:
            turns.append(fleet.submit(str(next(numbers))))
            turns[-1].result(timeout=60)
        return turns

    old = fleet.start_workers(SHOP, 2)
    with ThreadPoolExecutor(4) as threads:
        users = [threads.submit(user) for _ in range(4)]
        try:
            for worker in old:
                fleet.start_worker(SHOP)
                assert worker.stop() == 0
        finally:
            restarted.set()
    turns = [turn for each in users for turn in each.result()]
    assert {receipt.status for turn in turns for receipt in turn.receipts()} == {"completed"}
    assert sorted(map(int, fleet.effects.keys("refund"))) == list(range(len(turns)))


def test_a_turn_keeps_its_tool_list_through_a_deploy_and_what_the_new_code_lacks_is_an_error(fleet):
    old = fleet.start_worker(OLD)
    later_calls = [Call("legacy"), Call("report"), Call("refund", {"key": "a"})]
    script = [Reply(calls=[Call("hold", {"key": "k"})], reasoning="Hm."), Reply(calls=later_calls), "ok"]
    turn = fleet.submit("Go.", script, session="s", instructions="Be brief.")
    fleet.effects.wait_for("start", "k")
    begin_stopping(old)
    fleet.effects.open("k")
    old.wait()
    fleet.start_worker(NEW)

    turn.result(timeout=60)
    first, _, last = fleet.model.requests
    assert last.body["tools"] == first.body["tools"]
    assert [result.is_error for result in last.results] == [False, True, True, True]
    assert ["no longer available" in result.text for result in last.results[1:3]] == [True, True]
    assert "needs approval" in last.results[3].text
    assert {row["event"] for row in fleet.effects.rows()} == {"start", "end"}

    fleet.submit("Next.", ["ok"], session="s", instructions="Be kind.").result(timeout=30)
    assert "legacy" not in fleet.model.requests[-1].tools
    assert len(fleet.model.requests[-1].all_results) == 4


def test_a_turn_is_admitted_while_only_a_pool_without_keys_is_up(fleet):
    fleet.start_worker(SHOP, "--queues", "tools", environ={"ANTHROPIC_API_KEY": ""})
    turn = fleet.submit("Go.", ["ok"])
    fleet.start_worker(SHOP, "--queues", "model")
    assert turn.result(timeout=30).text == "ok"
