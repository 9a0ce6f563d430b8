"""Cancelling a turn, and what its session's next turn is told."""

import threading

import pytest

from tests.support.fleets import EVERY_DIALECT, calls_of, events_of, next_event
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply


@pytest.mark.parametrize("model", EVERY_DIALECT)
@pytest.mark.parametrize("finished", [0, 1, 3])
def test_history_is_valid_with_none_some_or_all_results_in(shop, model, finished):
    session, streaming = f"{model} {finished}", threading.Event()
    calls = [Call("hold_async", {"key": "a"}), Call("hold", {"key": "b"}), Call("hold_alone", {"key": "c"})]
    turn = shop.submit(
        "Go.", [Reply(calls=calls), Reply("Well", hold=streaming)], model=model, session=session
    )
    shop.effects.wait_for("start", count=2)
    for key in "abc"[:finished]:
        shop.effects.open(key)
    until(lambda: [receipt.status for receipt in calls_of(turn)].count("completed") == finished)
    if finished == 3:
        shop.model.wait_for_request(2)

    assert turn.cancel().status == "cancelled"
    statuses = {0: ["unknown", "unknown", "cancelled"], 1: ["completed", "unknown", "cancelled"]}
    expected = statuses.get(finished, ["completed"] * 3)
    assert [receipt.status for receipt in calls_of(turn)] == expected
    if finished == 0:
        shop.effects.wait_for("cancelled", "a")
    if finished < 3:
        shop.effects.wait_for("signalled", "b")
    else:
        assert shop.model.requests[1].closed.wait(30)

    shop.submit("And now?", ["ok"], model=model, session=session).result(timeout=30)
    words = {"unknown": "unknown", "cancelled": "not started", "completed": "done"}
    told = shop.model.requests[-1].all_results
    assert [words[status] in result.text for status, result in zip(expected, told, strict=True)] == [True] * 3
    assert events_of(turn, "turn.ended") == [{"status": "cancelled", "stop_reason": "cancelled"}]


@pytest.mark.parametrize("reply", [Reply("ok", delay=600), Reply("So far", hold=threading.Event())])
def test_cancel_closes_the_model_stream(shop, reply):
    turn = shop.submit("Go.", [reply])
    request = shop.model.wait_for_request()
    turn.cancel()
    assert request.closed.wait(30)
    assert [receipt.status for receipt in turn.receipts()] == ["unknown"]


def test_a_cancel_leaves_no_warning_in_the_log(shop):
    before = [len(worker.output) for worker in shop.workers]
    turn = shop.submit("Go.", [Reply(calls=[Call("hold_async", {"key": "k"})])])
    shop.effects.wait_for("start", "k")
    turn.cancel()
    shop.effects.wait_for("cancelled", "k")
    assert not any(
        "celery" in worker.output[start:] for worker, start in zip(shop.workers, before, strict=True)
    )


def test_cancelling_an_ended_turn_changes_nothing(shop):
    turn = shop.submit("Go.", ["ok"])
    report = turn.result(timeout=30)
    assert turn.cancel() == report


def test_a_turn_is_cancelled_with_no_worker_running(fleet):
    turn = fleet.submit("Go.")
    turn.cancel()
    assert turn.wait(timeout=30).status == "cancelled"
    assert next_event(turn, "turn.ended").data["status"] == "cancelled"
    assert [receipt.status for receipt in turn.receipts()] == ["cancelled"]
