"""Nothing that was said breaks a session, and the session loses as little as it can."""

import json
import threading

import pytest

from tests.admission.helpers import picture, text
from tests.support.features import in_order, new_session
from tests.support.fleets import EVERY_DIALECT, events_of
from turnwheel.media import image_block
from turnwheel_worker.testing import Call, Failure, Reply

ANN = "My name is Ann."


@pytest.fixture
def say(shop):
    session = new_session()

    def submit(input, script=None, **options):
        return shop.submit(input, script, session=session, **options)

    submit(ANN, ["Hello."]).result(timeout=30)
    submit.session = session
    return submit


def refusing(words, answer=Failure("rejected"), otherwise="ok"):  # noqa: B008
    return lambda request: answer if words in json.dumps(request.body) else otherwise


def left_out(turn):
    return [
        (each["cause"], part["part"])
        for each in events_of(turn, "history.compacted")
        for part in each["left_out"]
    ]


def test_input_that_was_superseded_before_it_could_be_rejected(shop, say):
    say("poison", [Reply(hold=threading.Event())])  # Any text that it had shown would stay in the history.
    shop.model.wait_for_request(2)
    turn = say("Hi.", refusing("poison"), if_busy="supersede")
    turn.result(timeout=30)
    assert left_out(turn) == [("provider_rejected", "text")]
    asked = len(shop.model.requests)
    say("Again.").result(timeout=30)
    assert [request.prompts for request in shop.model.requests[asked:]] == [[ANN, "Hi.", "Again."]]


def test_a_giant_input_that_was_cancelled_does_not_take_older_turns_with_it(shop, say):
    turn = say("word " * 780_000, [Reply("...", hold=threading.Event())], model="anthropic/claude-haiku-4-5")
    shop.model.wait_for_request(2)
    turn.cancel()
    turn = say("Who am I?", ["Ann."], model="anthropic/claude-haiku-4-5")
    assert events_of(turn, "history.trimmed") == [{"first_entry": 0, "turns_kept": 2}]
    first, giant, _ = shop.model.requests[-1].prompts
    assert (first, len(giant) < 100_000) == (ANN, True)


def test_after_a_turn_overflows_the_next_knows_the_past_and_what_ran(shop, say):
    def script(request):
        return (
            Failure("context")
            if len(shop.model.requests) > 2
            else Reply(calls=[Call("refund", {"key": "a"})])
        )

    assert say("Refund a.", script).wait(timeout=30).error.code == "context_exceeded"
    say("Continue.", ["ok"]).result(timeout=30)
    last = shop.model.requests[-1]
    assert (last.prompts, last.all_results[0].text) == ([ANN, "Refund a.", "Continue."], "refunded a")


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_reasoning_that_can_no_longer_be_verified(shop, say, model):
    say(
        "Think.", [Reply(calls=[Call("echo", {"value": 1})], reasoning="Musing."), "Done."], model=model
    ).result(timeout=30)
    turn = say("Go on.", refusing("Musing."), model=model)
    turn.result(timeout=30)
    last = shop.model.requests[-1]
    assert (last.prompts, last.all_results[0].json) == ([ANN, "Think.", "Go on."], 1)
    assert left_out(turn) == [("provider_rejected", "reasoning")]


def test_one_file_that_the_provider_has_come_to_refuse(shop, say):
    bad, good = (image_block(picture(size=(side, side))) for side in (9, 10))
    for number, image in enumerate((bad, good)):
        say([text(f"Picture {number}."), image], ["Nice."]).result(timeout=30)
    turn = say("Compare.", refusing(bad.source.data))
    turn.result(timeout=30)
    sent = json.dumps(shop.model.requests[-1].body)
    assert (good.source.data in sent, "Picture 0." in sent) == (True, True)
    assert left_out(turn) == [("provider_rejected", "media")]

    say("And you?", ["ok"], model="openai/gpt-5.5").result(timeout=30)
    assert bad.source.data in json.dumps(shop.model.requests[-1].body)


def test_an_old_turn_that_the_provider_has_come_to_refuse_keeps_its_calls(shop, say):
    say("poison", [Reply(calls=[Call("refund", {"key": "poison"})]), "Done."]).result(timeout=30)
    say("Thanks.", ["ok"]).result(timeout=30)
    say("Hi.", refusing("poison")).result(timeout=30)
    last = shop.model.requests[-1]
    assert (last.prompts[0], last.prompts[2:]) == (ANN, ["Thanks.", "Hi."])
    assert (last.all_results[0].name, "completed" in last.all_results[0].text) == ("refund", True)


def test_input_that_is_itself_refused_fails_its_turn_and_costs_the_session_nothing(shop, say):
    for answer, code in (
        (Failure("rejected"), "provider_rejected"),
        (Reply(stop="refusal"), "model_refused"),
    ):
        turn = say("poison", refusing("poison", answer))
        assert (turn.wait(timeout=30).error.code, left_out(turn)) == (code, [(code, "text")])
    say("Hi.").result(timeout=30)
    assert shop.model.requests[-1].prompts == [ANN, "Hi."]
    assert "Hello." in json.dumps(shop.model.requests[-1].body)


@pytest.mark.parametrize("words", ["", "I cannot help with that."])
def test_older_text_that_draws_safety_refusals_is_found_at_the_second(shop, say, words):
    say("flagged", ["ok"]).result(timeout=30)
    script = refusing("flagged", Reply(words, stop="refusal"))
    assert say("Hi.", script).wait(timeout=30).error.code == "model_refused"
    assert say("Hi again.").result(timeout=30).text == "ok"
    assert shop.model.requests[-1].prompts[::2] == [ANN, "Hi again."]


@pytest.mark.parametrize("words", ["", "I cannot help with that."])
def test_a_second_input_that_is_declined_for_itself_is_not_paid_for_once_for_each_suspect(shop, say, words):
    for number in range(6):
        say(f"Small talk {number}.", ["ok"]).result(timeout=30)
    say("flagged", refusing("flagged", Reply(words, stop="refusal"))).wait(timeout=30)
    asked = len(shop.model.requests)
    assert say("flagged again").wait(timeout=30).error.code == "model_refused"
    assert len(shop.model.requests) - asked == 2
    say("Hi.").result(timeout=30)
    assert len(shop.model.requests[-1].prompts) == 8


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_an_empty_response_is_asked_for_again(shop, model):
    preamble = Reply("One moment.", [Call("echo", {"value": 1})])
    turn = shop.submit("Go.", in_order(preamble, "", Reply(" ", reasoning="Hm."), "It is 1."), model=model)
    assert turn.result(timeout=30).text == "It is 1."
    _, first, second, third = shop.model.requests
    assert (second.body, "was empty" in third.prompts[-1]) == (first.body, True)

    report = shop.submit("Go.", in_order(preamble, "", "", ""), model=model).wait(timeout=30)
    assert (report.error.code, report.text) == ("empty_response", "")


def test_a_transcript_can_be_read_with_a_limit_of_none_at_all(shop, say):
    assert shop.client.transcript(say.session, limit=0) == []
