"""Providers that are down, or that fail some requests."""

import threading

import pytest

from tests.cli.command import run
from tests.support.features import in_order
from tests.support.fleets import MODELS, SHOP, events_of, next_event
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Failure, Reply
from turnwheel_worker.testing.scripted import playback

TWO_ATTEMPTS = {"TURNWHEEL_MODEL_ATTEMPTS": "2"}


@pytest.mark.parametrize(("kind", "reason"), [("server_error", "provider"), ("rate_limit", "rate")])
def test_turns_wait_out_an_outage_holding_no_slot_and_repeat_nothing(fleet, kind, reason):
    fleet.start_worker(SHOP, environ={**TWO_ATTEMPTS, "TURNWHEEL_MODEL_SLOTS": "2"})
    is_back, failed = threading.Event(), []

    def script(request):
        if request.provider != "anthropic":
            return "elsewhere"
        if fleet.effects.is_open("k") and not is_back.is_set():
            failed.append(request)
            return Failure(kind)
        calls = [Call("refund", {"key": request.prompt}), Call("hold", {"key": "k"})]
        return "ok" if request.step else Reply(calls=calls)

    turns = [fleet.submit(str(number), script) for number in range(20)]
    fleet.effects.wait_for("start", count=20)
    fleet.effects.open("k")
    turns += [fleet.submit(str(number)) for number in range(20, 30)]
    until(lambda: sum(turn.report().blocked_by == reason for turn in turns) >= 29 and len(failed) >= 3)
    assert fleet.submit("Go.", model="openai/gpt-5.5").result(timeout=30).text == "elsewhere"
    assert (
        f"waiting for {'anthropic' if reason == 'provider' else 'a rate'}"
        in run(fleet.environ, "status").stdout
    )
    assert len(failed) < len(turns)

    is_back.set()
    assert {turn.result(timeout=60).text for turn in turns} == {"ok"}
    assert sorted(map(int, fleet.effects.keys("refund"))) == list(range(30))
    assert "Blocked" not in run(fleet.environ, "status").stdout


def test_a_lone_turn_spends_no_attempt_on_a_provider_that_is_unreachable(fleet):
    fleet.start_worker(SHOP, environ=TWO_ATTEMPTS)
    fleet.model.stop()
    turn = fleet.submit("Go.", ["ok"])
    next(
        each
        for each in turn.events(timeout=30)
        if each.type == "model.retrying" and each.data["attempt"] == 3
    )
    fleet.model.start()
    assert turn.result(timeout=30).text == "ok"


@pytest.mark.parametrize("failure", [Failure("server_error"), Failure("rate_limit", retry_after=3600)])
def test_an_outage_ends_a_turn_only_at_its_time_limit_and_it_can_be_resumed(fleet, failure):
    fleet.start_worker(SHOP)
    turn = fleet.submit("Go.", [failure], limits={"timeout_seconds": 1})
    report = turn.wait(timeout=30)
    assert (report.status, report.stop_reason, report.blocked_by) == ("incomplete", "timeout_seconds", None)
    fleet.model.script = ["ok"]
    assert turn.resume("openai/gpt-5.5", {"timeout_seconds": 60}).result(timeout=30).text == "ok"


def test_a_request_that_fails_while_others_are_answered_runs_out_of_attempts(fleet):
    fleet.start_worker(SHOP, environ=TWO_ATTEMPTS)
    turn = fleet.submit(
        "cursed", lambda request: Failure("server_error") if request.prompt == "cursed" else "ok"
    )
    until(lambda: fleet.submit("Go.").result(timeout=30) and turn.report().status.ended)
    assert turn.report().error.code == "provider_unavailable"


def test_billed_failures_are_bounded_and_other_kinds_do_not_use_up_their_attempts(fleet):
    fleet.start_worker(SHOP, environ=TWO_ATTEMPTS)
    cut, throttled = Reply("So f", cut=True), Failure("rate_limit", retry_after=0.01)
    assert fleet.submit("Go.", in_order(throttled, throttled, cut, "ok")).result(timeout=30).text == "ok"

    turn = fleet.submit("Go.", [cut])
    assert turn.wait(timeout=30).status == "failed"
    assert len(events_of(turn, "model.retrying")) == 1


def test_turns_that_wait_for_the_operators_rate_say_so(fleet):
    rates = '{"anthropic/claude-sonnet-5": {"requests_per_minute": 1}}'
    fleet.start_worker(SHOP, environ={"TURNWHEEL_RATE_LIMITS": rates})
    fleet.submit("Go.", ["ok"]).result(timeout=30)
    throttled = fleet.submit("Go.", session="s")
    until(lambda: throttled.report().blocked_by == "rate")
    assert fleet.submit("Go.", session="s").report().blocked_by == "session"
    assert "Blocked: 1 waiting for a rate limit of anthropic" in run(fleet.environ, "status").stdout
    throttled.cancel()
    assert next_event(throttled, "turn.ended").data["status"] == "cancelled"


@pytest.mark.parametrize("model", MODELS)
def test_an_error_that_a_stream_gives_before_any_output_spends_no_attempt(fleet, monkeypatch, model):
    monkeypatch.setattr(playback, "_ABANDONED_REPLY", Reply(""))
    fleet.start_worker(SHOP, environ={"TURNWHEEL_MODEL_ATTEMPTS": "1"})
    script = in_order(Failure("overloaded", mid_stream=True), Failure("server_error", mid_stream=True), "ok")
    assert fleet.submit("Go.", script, model=model).result(timeout=30).text == "ok"

    for cut in (Reply("So f", cut=True), Reply(calls=[Call("echo", {"value": 1})], cut=True)):
        assert fleet.submit("Go.", [cut], model=model).wait(timeout=30).status == "failed"
