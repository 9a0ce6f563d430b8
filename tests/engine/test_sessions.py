"""Sessions: shared history, one turn at a time."""

import threading

import pytest

from tests.support.fleets import EVERY_DIALECT
from turnwheel import AdmissionError, NotFoundError
from turnwheel_worker.testing import Call, Failure, Reply


def holding_first(gate):
    return lambda request: Reply(f"re {request.prompt}", hold=gate if request.prompt == "first" else None)


def test_turns_of_a_session_run_in_the_order_admitted(shop):
    gate = threading.Event()
    shop.model.script = holding_first(gate)
    prompts = ["first", "second", "third", "fourth"]
    turns = [shop.submit(prompt, session="in order") for prompt in prompts]
    shop.model.wait_for_request()
    assert [turn.id for turn in shop.client.pending("in order")] == [turn.id for turn in turns]
    assert turns[1].report().status == "queued"

    turns[2].cancel()
    gate.set()
    turns[3].result(timeout=30)
    assert [request.prompts for request in shop.model.requests] == [
        ["first"],
        ["first", "second"],
        ["first", "second", "fourth"],
    ]
    assert shop.client.pending("in order") == []


def test_reject_refuses_a_busy_session_and_stores_nothing(shop):
    gate = threading.Event()
    first = shop.submit("first", holding_first(gate), session="rejecting")
    with pytest.raises(AdmissionError) as refusal:
        shop.submit("second", session="rejecting", if_busy="reject", request_id="refused once")
    assert refusal.value.code == "session_busy"
    gate.set()
    first.wait(timeout=30)
    assert shop.submit("third", session="rejecting", if_busy="reject", request_id="refused once").result(
        timeout=30
    )


def test_supersede_cancels_every_unfinished_turn(shop):
    earlier = [shop.submit("first", holding_first(threading.Event()), session="superseding")]
    shop.model.wait_for_request()
    earlier.append(shop.submit("second", session="superseding"))
    latest = shop.submit("third", session="superseding", if_busy="supersede")
    assert latest.result(timeout=30).text == "re third"
    assert {turn.wait(timeout=30).stop_reason for turn in earlier} == {"superseded"}
    assert shop.model.requests[-1].prompts == ["first", "second", "third"]


def test_a_session_may_change_provider_between_turns(shop):
    script = [
        Reply("Checking.", [Call("echo", {"value": 1}), Call("echo", {"value": 2})], reasoning="Hm."),
        "ok",
    ]
    for model in [*EVERY_DIALECT, *reversed(EVERY_DIALECT)]:
        shop.submit("Go.", script, model=model, session="wandering").result(timeout=30)
    assert len(shop.model.requests[-1].all_results) == 4 * len(EVERY_DIALECT)


def test_input_that_a_provider_rejected_is_not_sent_again(shop):
    def script(request):
        poisoned = "poison" in request.prompts or any(
            "poison" in result.text for result in request.all_results
        )
        if poisoned:
            return Failure("rejected")
        return Reply(calls=[Call("echo", {"value": "poison"})]) if request.prompt == "fetch" else "ok"

    reports = [
        shop.submit(prompt, script, session="picky").wait(timeout=30) for prompt in ("poison", "fetch", "hi")
    ]
    assert [report.error and report.error.code for report in reports] == ["provider_rejected", None, None]
    last = shop.model.requests[-1]
    assert last.prompts == ["fetch", "hi"]
    assert "completed" in last.all_results[0].text
    assert shop.client.transcript("picky")[0]["content"] == [{"type": "text", "text": "poison"}]


def test_deleting_a_session_cancels_its_turns_and_forgets_them(shop):
    done = shop.submit("zero", ["ok"], session="doomed", request_id="doomed-0")
    done.result(timeout=30)
    running = shop.submit("first", holding_first(threading.Event()), session="doomed")
    request = shop.model.wait_for_request(2)

    assert shop.client.delete_session("doomed") is True
    assert request.closed.wait(30)
    for gone in (done.report, running.report, lambda: shop.client.transcript("doomed")):
        with pytest.raises(NotFoundError):
            gone()
    assert shop.client.delete_session("doomed") is False
    shop.submit("anew", session="doomed", request_id="doomed-0").result(timeout=30)
    assert shop.model.requests[-1].prompts == ["anew"]
