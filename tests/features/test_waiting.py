"""Calls that wait for an approval, or for the client's answer."""

import time

import pytest

from tests.support.features import cell, run_calls, submit_calls, told, waiting
from tests.support.fleets import SHOP, calls_of, events_of, make_fleet, next_event
from turnwheel import AdmissionError, ConflictError, NotFoundError
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call

WIRE = Call("wire", {"key": "a"})
ASK = Call("ask", {"question": "Which?"})
ASKING = {
    "client_tools": [
        {"name": "ask", "parameters": {"type": "object", "properties": {"question": {"type": "string"}}}}
    ]
}


def from_a_cell(call):
    return cell(f"return tools.{call.name}({call.arguments})")


either_way = pytest.mark.parametrize("made", [lambda call: call, from_a_cell], ids=["direct", "nested"])


@either_way
def test_a_call_runs_once_it_is_approved(shop, made):
    turn = submit_calls(shop, made(WIRE))
    [call] = next_event(turn, "turn.waiting").data["calls"]
    assert (call["name"], call["input"], call["waits_for"]) == ("wire", {"key": "a"}, "approval")
    assert (turn.report().status, shop.effects.rows()) == ("waiting", [])

    turn.approve(call["receipt_id"], by="desk-1")
    assert told(shop, turn)[0].text == "wired a"
    decision = calls_of(turn)[-1].decision
    assert (decision.verdict, decision.by, shop.effects.keys("wire")) == ("approved", "desk-1", ["a"])


@either_way
def test_a_client_tool_gives_the_clients_answer(shop, made):
    turn = submit_calls(shop, made(ASK), **ASKING)
    [call] = waiting(turn)
    assert (call.waits_for, call.input) == ("answer", ASK.input)
    turn.answer(call.id, {"choices": [], "note": "café"})
    assert told(shop, turn)[0].json == {"choices": [], "note": "café"}


@either_way
def test_a_denial_is_a_tool_error_with_its_reason(shop, made):
    turn = submit_calls(shop, made(WIRE))
    turn.deny(waiting(turn)[0].id, "Too much.")
    [result] = told(shop, turn)
    assert (result.is_error, shop.effects.rows()) == (True, [])
    assert "denied and did not run: Too much." in result.text


@pytest.mark.parametrize(("reason", "ending"), [('Card "A" declined', ': Card "A" declined'), (None, ".")])
def test_a_client_tool_that_fails_is_not_said_never_to_have_run(shop, reason, ending):
    turn = submit_calls(shop, ASK, **ASKING)
    turn.deny(waiting(turn)[0].id, reason)
    [result] = told(shop, turn)
    assert (result.is_error, result.text) == (True, f"This call failed{ending}")


@either_way
@pytest.mark.parametrize("call", [WIRE, ASK], ids=["approval", "answer"])
def test_a_wait_past_its_deadline_is_a_tool_error_and_cannot_be_settled_later(shop, made, call):
    turn = submit_calls(shop, made(call), limits={"waiting_timeout_seconds": 0.05}, **ASKING)
    [result] = told(shop, turn)
    assert result.is_error
    assert "came in time" in result.text
    assert ("may or may not have taken effect" in result.text) == (call is ASK)
    with pytest.raises(ConflictError):
        turn.approve(calls_of(turn)[-1].id)


def test_parallel_siblings_run_meanwhile_and_later_calls_do_not(shop):
    turn = submit_calls(shop, WIRE, Call("echo", {"value": 1}), Call("refund", {"key": "b"}))
    until(lambda: [call.status for call in calls_of(turn)] == ["waiting", "completed", "queued"])
    turn.approve(calls_of(turn)[0].id)
    assert [result.text for result in told(shop, turn)] == ["wired a", "1", "refunded b"]


def test_a_repeated_decision_is_harmless_and_a_contradiction_is_refused(shop):
    turn = submit_calls(shop, WIRE, Call("wire", {"key": "b"}), ASK, **ASKING)
    approved, denied, answered = (call.id for call in waiting(turn, 3))
    for wrong_kind in (lambda: turn.answer(approved, 1), lambda: turn.approve(answered)):
        with pytest.raises(ConflictError):
            wrong_kind()
    with pytest.raises(NotFoundError):
        turn.approve(f"{turn.id}-9-9")

    for _ in ("while it runs", "after it has ended"):
        for _ in range(2):
            turn.approve(approved)
            turn.deny(denied, "No.")
            turn.answer(answered, {"a": 1})
        for contradiction in (
            lambda: turn.deny(approved),
            lambda: turn.approve(denied),
            lambda: turn.answer(answered, {"a": 2}),
        ):
            with pytest.raises(ConflictError):
                contradiction()
        turn.result(timeout=30)
    assert (shop.effects.keys("wire"), len(events_of(turn, "tool.result"))) == (["a"], 3)


def test_waiting_does_not_count_against_the_time_limit(shop):
    turn = submit_calls(shop, WIRE, limits={"timeout_seconds": 3})
    [call] = waiting(turn)
    time.sleep(3.5)  # The passing of the limit is what is tested.
    turn.approve(call.id)
    assert told(shop, turn)[0].text == "wired a"


@either_way
def test_nobody_is_asked_about_invalid_arguments(studio, made):
    calls = Call("schedule"), Call("schedule", {"day": "next week"}), Call("ask", {"question": []})
    turn = submit_calls(studio, *map(made, calls), limits={"waiting_timeout_seconds": 0.05}, **ASKING)
    assert ["Invalid arguments" in result.text for result in told(studio, turn)] == [True] * 3
    assert not events_of(turn, "turn.waiting")


def test_a_cancelled_wait_leaves_a_valid_history(shop):
    turn = submit_calls(shop, WIRE, ASK, session="cancelled while waiting", **ASKING)
    call, _ = waiting(turn, 2)
    turn.cancel()
    with pytest.raises(ConflictError):
        turn.approve(call.id)
    run_calls(shop, Call("echo", {"value": 1}), session="cancelled while waiting")
    unapproved, unanswered, _ = shop.model.requests[-1].all_results
    assert "not started" in unapproved.text
    assert "may or may not have taken effect" in unanswered.text


@pytest.mark.parametrize("name", ["refund", "hidden"])
def test_a_client_tool_cannot_take_a_registered_name(shop, name):
    with pytest.raises(AdmissionError) as refusal:
        shop.submit("Go.", tools=["echo"], client_tools=[{"name": name}])
    assert (refusal.value.code, refusal.value.path) == ("tool_name_taken", "client_tools[0].name")


def test_approvals_decided_in_reverse_across_a_restart_of_everything_reach_the_right_calls(
    real_redis, tmp_path
):
    with LocalRedis(tmp_path / "redis") as server, make_fleet(server.url, tmp_path) as fleet:
        # With no worker to ask, admission cannot know that the name is taken.
        usurper = fleet.submit("Go.", client_tools=[{"name": "refund"}])
        worker = fleet.start_worker(SHOP)
        assert usurper.wait(timeout=30).error.code == "tool_name_taken"

        turn = submit_calls(fleet, WIRE, Call("wire", {"key": "b"}))
        for call in reversed(waiting(turn, 2)):
            worker.kill()
            server.process.kill()
            server.start()
            fleet.client.turn(turn.id).approve(call.id)
            worker = fleet.start_worker(SHOP)
            until(lambda call=call: any(each.id == call.id and each.ended_at for each in calls_of(turn)))
        assert [result.text for result in told(fleet, turn)] == ["wired a", "wired b"]
        assert fleet.effects.keys("wire") == ["b", "a"]
