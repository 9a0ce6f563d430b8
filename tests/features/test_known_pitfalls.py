"""Ways in which agent loops are known to break a conversation, or to pass a failure off as success."""

import pytest

from tests.providers import synthetic
from tests.support.features import in_order, run_calls, submit_calls
from tests.support.fleets import EVERY_DIALECT, MODELS, SHOP, calls_of, events_of, next_event
from tests.support.replay import ReplayServer
from turnwheel_worker.testing import Call, Failure, Reply


def test_after_a_crash_each_provider_hears_what_finished_what_is_unknown_and_what_never_began(fleet):
    doomed = fleet.start_worker(SHOP)
    turns = []
    for model in MODELS:
        calls = Call("refund", {"key": model}), Call("hold", {"key": model}), Call("refund", {"key": "late"})
        turns.append(submit_calls(fleet, *calls, model=model, session=model))
        fleet.effects.wait_for("start", model)
    doomed.kill()
    for turn in turns:
        turn.cancel()

    fleet.start_worker(SHOP)
    for model in MODELS:
        fleet.submit("And?", ["ok"], model=model, session=model).result(timeout=30)
        finished, interrupted, unstarted = (each.text for each in fleet.model.requests[-1].all_results)
        assert finished == f"refunded {model}"
        assert "may or may not have taken effect" in interrupted
        assert "not started" in unstarted
    assert (fleet.effects.keys("refund"), fleet.model.refusals) == (MODELS, [])


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_a_turn_cancelled_before_any_call_began_leaves_a_valid_history(shop, model):
    session = f"unbegun {model}"
    turn = submit_calls(
        shop, Call("wire", {"key": "a"}), Call("refund", {"key": "b"}), model=model, session=session
    )
    next_event(turn, "turn.waiting")
    turn.cancel()
    shop.submit("And?", ["ok"], model=model, session=session).result(timeout=30)
    assert ["not started" in result.text for result in shop.model.requests[-1].all_results] == [True, True]


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_an_error_inside_a_200_is_retried_and_its_text_is_not_kept(shop, model):
    script = in_order(Failure("server_error", mid_stream=True), "Whole.")
    turn = shop.submit("Go.", script, model=model, session=f"mid-stream {model}")
    assert turn.result(timeout=30).text == "Whole."
    assert len(events_of(turn, "model.retrying")) == 1
    assert [entry.get("text") for entry in shop.client.transcript(f"mid-stream {model}")] == [None, "Whole."]


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_a_spent_quota_fails_at_once(shop, model):
    report = shop.submit("Go.", [Failure("quota")], model=model).wait(timeout=30)
    assert (report.error.code, len(shop.model.requests)) == ("provider_quota_exhausted", 1)


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_unicode_line_separators_survive_the_whole_way(shop, model):
    odd = "a\u2028b\u2029c\x85d"
    turn = shop.submit("Go.", [Reply(calls=[Call("echo", {"value": odd})]), odd], model=model)
    assert turn.result(timeout=30).text == shop.model.requests[-1].results[0].text == odd


def test_google_calls_of_one_name_are_paired_with_their_results_at_anthropic(shop):
    calls = [Call("echo", {"value": value}) for value in (1, 2)]
    run_calls(shop, *calls, model=MODELS[3], session="from google")
    shop.submit("And?", ["ok"], session="from google").result(timeout=30)
    pairs = [(result.input["value"], result.json) for result in shop.model.requests[-1].all_results]
    assert pairs == [(1, 1), (2, 2)]


def test_a_malformed_gemini_call_is_retried_a_bounded_number_of_times_and_then_fails(fleet):
    malformed = synthetic.stream(synthetic.google(finish="MALFORMED_FUNCTION_CALL"))
    with ReplayServer([malformed] * 3) as server:
        fleet.start_worker(SHOP, environ={**server.environ, "TURNWHEEL_MODEL_ATTEMPTS": "2"})
        turn = fleet.submit("Go.", model=MODELS[3])
        assert turn.wait(timeout=30).error.code == "provider_bad_response"
        assert (len(server.requests), calls_of(turn)) == (2, [])
