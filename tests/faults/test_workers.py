"""Workers that are killed, frozen or busy."""

import signal

import pytest

from tests.support.fleets import SHOP, calls_of, events_of
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply

FRAGILE = "tests.support.apps.fragile:runtime"
REFUND = [Reply(calls=[Call("refund", {"key": "a"})]), "ok"]


@pytest.mark.parametrize(
    ("point", "status", "refunds", "model_requests"),
    [
        ("before claim_step", "completed", 1, 2),
        ("after claim_step", "completed", 1, 2),
        ("before commit_step", "completed", 1, 3),
        # That commit also claimed the call, for the same worker.
        ("after commit_step", "unknown", 0, 2),
        ("before claim_calls", "completed", 1, 2),
        ("after claim_calls", "unknown", 0, 2),
        ("before commit_calls", "unknown", 1, 2),
        ("after commit_calls", "completed", 1, 2),
    ],
)
def test_the_only_worker_dies_at_each_point_and_a_new_one_finishes(
    fleet, point, status, refunds, model_requests
):
    doomed = fleet.start_worker(FRAGILE, environ={"CRASH_AT": point})
    turn = fleet.submit("Go.", REFUND)
    assert doomed.wait() == -signal.SIGKILL
    fleet.start_worker(FRAGILE)

    assert turn.result(timeout=30).text == "ok"
    [call] = calls_of(turn)
    assert (call.status, len(fleet.effects.rows("refund"))) == (status, refunds)
    assert len(fleet.model.requests) == model_requests or point == "after commit_calls"
    assert len(events_of(turn, "turn.ended")) == 1


def test_a_step_that_kills_every_worker_ends_its_turn(fleet):
    fleet.start_workers(FRAGILE, 4, environ={"CRASH_AT": "before commit_step"})
    report = fleet.submit("Go.", ["poison"]).wait(timeout=60)
    assert (report.status, report.error.code) == ("failed", "worker_lost")
    assert len(fleet.model.requests) == 3
    assert [worker.exit_code for worker in fleet.workers].count(None) == 1


def test_a_frozen_worker_is_taken_over_and_its_late_result_rewrites_nothing(fleet):
    quick = {"TURNWHEEL_FREEZE_SECONDS": "2"}
    frozen = fleet.start_worker(SHOP, environ=quick)
    turn = fleet.submit("Go.", [Reply(calls=[Call("hold_deaf", {"key": "k"})]), "ok"], session="s")
    fleet.effects.wait_for("start", "k")
    other = fleet.start_worker(SHOP)
    frozen.signal(signal.SIGSTOP)
    turn.result(timeout=30)
    events, transcript = list(turn.events()), fleet.client.transcript("s")

    fleet.effects.open("k")
    frozen.signal(signal.SIGCONT)
    assert until(lambda: calls_of(turn)[0].late_result) == {"status": "completed", "result": "done k"}
    assert calls_of(turn)[0].status == "unknown"
    assert (list(turn.events()), fleet.client.transcript("s")) == (events, transcript)

    other.stop()
    assert fleet.submit("Go.", REFUND).result(timeout=30), "the woken worker is back in the fleet"


def test_a_tool_that_holds_the_gil_is_not_reaped_even_if_a_connection_drops(fleet_on, proxy, redis_server):
    fleet = fleet_on(proxy.url)
    fleet.start_worker(FRAGILE, "--queues", "tools")
    fleet.start_worker(FRAGILE, "--queues", "model", environ={"TURNWHEEL_REDIS_URL": redis_server.url})
    turn = fleet.submit("Go.", [Reply(calls=[Call("hog", {"key": "k", "seconds": 5})]), "ok"])
    fleet.effects.wait_for("start", "k")
    proxy.flows("presence")[0].cut()
    turn.result(timeout=30)
    assert calls_of(turn)[0].result == "done k"


def test_a_slow_tool_outlives_the_takeover_of_other_work(fleet):
    """A claim has no lease of its own: it lives for as long as its worker does."""
    quick = {"TURNWHEEL_FREEZE_SECONDS": "2"}
    fleet.start_worker(SHOP, "--concurrency", "1", environ=quick)
    script = lambda request: "ok" if request.step else Reply(calls=[Call("hold", {"key": request.prompt})])  # noqa: E731
    slow = fleet.submit("slow", script)
    fleet.effects.wait_for("start", "slow")
    frozen = fleet.start_worker(SHOP, "--queues", "tools", environ=quick)
    lost = fleet.submit("lost")
    fleet.effects.wait_for("start", "lost")
    frozen.signal(signal.SIGSTOP)

    lost.result(timeout=30)
    fleet.effects.open("slow")
    slow.result(timeout=30)
    assert [calls_of(turn)[0].status for turn in (lost, slow)] == ["unknown", "completed"]


def test_a_forked_child_does_not_hide_its_parents_death(fleet):
    worker = fleet.start_worker(FRAGILE, environ={"TURNWHEEL_FREEZE_SECONDS": "600"})
    turn = fleet.submit("Go.", [Reply(calls=[Call("hold_in_child", {"key": "k"})]), "ok"])
    try:
        fleet.effects.wait_for("start", "k")
        worker.kill()
        fleet.start_worker(FRAGILE)
        assert turn.result(timeout=30)
    finally:
        fleet.effects.open("k")


def test_a_tools_forked_child_can_be_terminated(fleet):
    worker = fleet.start_worker(FRAGILE)
    turn = fleet.submit("Go.", [Reply(calls=[Call("terminate_child", {"key": "k"})]), "ok"])
    turn.result(timeout=30)
    assert calls_of(turn)[0].result == -signal.SIGTERM
    assert "Stopping" not in worker.output
