"""Another worker finishes what a killed one began."""

import os
import signal
import threading

from tests.support.fleets import SHOP, calls_of, events_of, next_event
from turnwheel_worker.testing import Call, Reply


def kill_the_one_in(fleet, key, count=1):
    """A worker or, for a call that has lost one already, a worker's child."""
    os.kill(fleet.effects.wait_for("start", key, count)["pid"], signal.SIGKILL)


def test_a_tool_killed_midway_is_unknown_and_never_runs_again(fleet):
    fleet.start_workers(SHOP, 2)
    first, again, other = (
        Call("hold", {"key": "pay"}),
        Call("hold", '{ "key" : "pay" }'),
        Call("refund", {"key": "b"}),
    )
    script = [Reply(calls=[Call("refund", {"key": "a"}), first]), Reply(calls=[again, other]), "ok"]
    turn = fleet.submit("Go.", script)
    kill_the_one_in(fleet, "pay")

    assert turn.result(timeout=30).text == "ok"
    assert fleet.effects.keys("start") == ["pay"]
    assert fleet.effects.keys("refund") == ["a", "b"]
    assert [receipt.status for receipt in calls_of(turn)] == ["completed", "unknown", "failed", "completed"]
    _, crashed, repeated, _ = fleet.model.requests[-1].results
    assert "outcome of this call is unknown" in crashed.text
    assert "identical call" in repeated.text
    assert len(fleet.model.requests) == 3


def test_an_idempotent_tool_runs_again_a_bounded_number_of_times(fleet):
    fleet.start_workers(SHOP, 2)
    turn = fleet.submit("Go.", [Reply(calls=[Call("hold_idempotent", {"key": "k"})]), "ok"])
    for attempt in (1, 2, 3):
        kill_the_one_in(fleet, "k", attempt)
    turn.result(timeout=30)
    assert [(receipt.status, receipt.attempts) for receipt in calls_of(turn)] == [("unknown", 3)]


def test_a_step_killed_midstream_is_retried_and_its_text_can_be_dropped(fleet):
    doomed = fleet.start_worker(SHOP)
    answers = iter([Reply("Abandoned", hold=threading.Event()), "Kept."])
    turn = fleet.submit("Go.", lambda request: next(answers))
    next_event(turn, "assistant.delta")
    fleet.start_worker(SHOP)
    doomed.kill()

    assert turn.result(timeout=30).text == "Kept."
    [retry] = events_of(turn, "model.retrying")
    assert (retry["attempt"], retry["code"]) == (1, "worker_lost")
    deltas = [(delta["attempt"], delta["text"]) for delta in events_of(turn, "assistant.delta")]
    assert deltas == [(1, "Abandoned"), (2, "Kept.")]
