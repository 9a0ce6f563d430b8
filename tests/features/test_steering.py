"""Adding a message to a running turn, and what stays of a response that was cut off."""

import threading

import pytest

from tests.admission.helpers import block, picture, text
from tests.support.features import cell, in_order, new_session, waiting
from tests.support.fleets import SHOP, calls_of
from turnwheel import AdmissionError
from turnwheel_worker.testing import Call, Reply


def steer(fleet, session, message="No, wait.", **options):
    return fleet.submit(message, session=session, if_busy="steer", **options)


def streaming(fleet, *replies, **options):
    """A turn whose first reply has shown its text, with its session."""
    session = new_session()
    turn = fleet.submit("Go.", in_order(*replies), session=session, **options)
    next(event for event in turn.events(timeout=30) if event.type == "assistant.delta")
    return turn, session


def statuses(turn):
    return [call.status for call in calls_of(turn)]


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-5", "openai/gpt-5.5", "google/gemini-3.8-flash"])
def test_a_turn_that_was_finishing_reads_its_messages_once_and_in_order(shop, model):
    turn, session = streaming(shop, Reply("Done.", hold=(hold := threading.Event())), "Redone.", model=model)
    for number in (1, 2, 1):
        assert (
            steer(shop, session, f"And {number}.", request_id=f"{session}{number}", model=model).id == turn.id
        )
    hold.set()
    assert turn.result(timeout=30).text == "Redone."
    assert shop.model.requests[-1].prompts == ["Go.", "And 1.", "And 2."]
    assert steer(shop, session, "And 2.", request_id=f"{session}2", model=model).id == turn.id
    with pytest.raises(AdmissionError, match="different request"):
        steer(shop, session, "And 3.", request_id=f"{session}2", model=model)

    said = [(entry["role"], entry.get("steering")) for entry in shop.client.transcript(session)]
    assert said == [("user", None), ("assistant", None), *2 * [("user", True)], ("assistant", None)]
    assert [event.data for event in turn.events() if event.type == "turn.steered"] == [
        {"request_id": f"{session}{number}", "content": [text(f"And {number}.")]} for number in (1, 2)
    ]


def test_running_calls_finish_and_the_others_are_cancelled(shop):
    calls = [Call("hold", {"key": "k"}), Call("wire", {"key": "w"}), Call("refund", {"key": "r"})]
    turn = shop.submit("Go.", in_order(Reply(calls=calls), "ok"), session=(session := new_session()))
    shop.effects.wait_for("start", "k")
    steer(shop, session, [text("See this."), block(picture())])
    assert (statuses(turn), turn.report().status) == (["running", "cancelled", "cancelled"], "running")
    shop.effects.open("k")
    turn.result(timeout=30)
    request = shop.model.requests[-1]
    assert [result.text for result in request.all_results] == [
        "done k",
        *2 * ["This call was not started: the user sent a new message."],
    ]
    assert request.body["messages"][-1]["content"][-1]["type"] == "image"


def test_the_calls_of_a_response_that_had_not_seen_the_message_never_run(shop):
    hold = threading.Event()
    turn, session = streaming(shop, Reply("On it.", [Call("refund", {"key": "a"})], hold=hold), "Stopped.")
    steer(shop, session)
    hold.set()
    assert (turn.result(timeout=30).text, statuses(turn)) == ("Stopped.", ["cancelled"])
    assert not shop.effects.rows()


def test_a_cell_starts_no_more_calls(shop):
    code = 'try { await tools.wire({key: "a"}) } catch {}; await tools.refund({key: "b"})'
    turn = shop.submit("Go.", in_order(Reply(calls=[cell(code)]), "ok"), session=(session := new_session()))
    waiting(turn)
    steer(shop, session)
    turn.result(timeout=30)
    assert (statuses(turn), shop.effects.rows()) == (["failed", "cancelled", "cancelled"], [])


def submitting(number, **more):
    return Reply("Here.", [Call("submit_output", {"number": number})], **more)


OUTPUT = {"structured_output": {"json_schema": {"type": "object", "required": ["number"]}}}


def test_an_output_that_had_not_seen_the_message_is_not_accepted(shop):
    options, hold = OUTPUT | {"end_on_output": True}, threading.Event()
    turn, session = streaming(shop, submitting(1, hold=hold), submitting(2), **options)
    assert steer(shop, session, **options).id == turn.id
    hold.set()
    assert (turn.result(timeout=30).output, statuses(turn)) == ({"number": 2}, ["cancelled", "completed"])


def test_a_turn_with_an_accepted_output_is_not_steered(shop):
    turn, session = streaming(shop, submitting(1), Reply("Bye.", hold=threading.Event()), **OUTPUT)
    next(event for event in turn.events(timeout=30) if event.type == "tool.result")
    assert steer(shop, session, **OUTPUT).id != turn.id
    shop.client.delete_session(session)


def test_only_a_sole_turn_with_the_same_options_is_steered(fleet):
    first = steer(fleet, "s", metadata={"a": 1, "b": 2}, labels={"n": "1"})
    assert steer(fleet, "s", metadata={"b": 2, "a": 1}, labels={"n": "2"}).id == first.id
    second = steer(fleet, "s", metadata={"a": 2})
    third = steer(fleet, "s", metadata={"a": 2})
    assert [turn.id for turn in fleet.client.pending("s")] == [first.id, second.id, third.id]


def test_a_message_to_a_turn_that_never_started_is_kept_with_its_input(fleet):
    turn = fleet.submit("Hello.", lambda request: "ok", session="s")
    steer(fleet, "s")
    turn.cancel()
    fleet.start_worker(SHOP)
    turn.resume().result(timeout=30)
    assert fleet.model.requests[-1].prompts == ["Hello.", "No, wait."]


def test_a_message_outlives_the_refusal_of_what_came_before_it(shop):
    turn, session = streaming(shop, Reply("I cannot", stop="refusal", hold=(hold := threading.Event())), "ok")
    steer(shop, session)
    hold.set()
    assert turn.wait(timeout=30).stop_reason == "refusal"
    shop.submit("Well?", session=session).result(timeout=30)
    assert shop.model.requests[-1].prompts == ["No, wait.", "Well?"]


def test_the_text_that_was_seen_of_an_interrupted_response_stays(shop):
    said = ['Step "one"\n', "and two"]
    turn, session = streaming(shop, Reply(said, reasoning="Hm.", hold=threading.Event(), pace=0.05), "ok")
    next(event for event in turn.events(timeout=30) if event.data.get("text", "").endswith("two"))
    steer(shop, session)
    shop.submit("Skip two.", session=session, if_busy="supersede").result(timeout=30)
    assert shop.client.transcript(session)[1]["stop"] == "interrupted"
    messages = shop.model.requests[-1].body["messages"]
    assert [each["content"][0]["text"] for each in messages] == [
        "Go.",
        "".join(said),
        "No, wait.",
        "Skip two.",
    ]
