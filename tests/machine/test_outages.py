"""What the fleet makes of a model's failures. The test is the worker, the provider and the clock."""

import random

import pytest

from tests.machine.test_fair_shares import MODEL, desk, url  # noqa: F401
from turnwheel import Usage
from turnwheel.plumbing.jsontext import dumps
from turnwheel.spend import Spend
from turnwheel.store.keys import turn_of
from turnwheel_worker.store.grants import Attempt, Delta, Failure, Streamed

# ruff: noqa: F811
DOWN = Failure("provider", "provider_unavailable", "", most_attempts=3)
BLIP = DOWN._replace(retry_after=1000)
SPARE = "anthropic/claude-haiku-4-5"
WORDS = [Delta("assistant.delta", 0, b"Well", True)]


def report(desk, turn_id):
    return desk.rig.turns.report(turn_id)[0]


def next_claim(desk, within=20):
    for _ in range(within * 4):
        if claim := desk.start():
            return claim
        desk.pass_time(250)
    return None


def hear(desk, claim, deltas=()):
    desk.work.stream([Streamed(claim, deltas, Spend(Usage(10, 1)))], "inbox")


@pytest.mark.parametrize("deltas", [(), WORDS], ids=["before a word", "after some"])
def test_responses_that_begin_and_then_fail_are_an_outage(desk, deltas):
    turns = [desk.submit("turn") for _ in range(12)]
    began = desk.rig.pass_time(0)
    for _ in range(30):
        hear(desk, claim := next_claim(desk), deltas)
        desk.work.fail_step(claim, Attempt(deltas=deltas), DOWN)
    assert desk.rig.pass_time(0) - began > 20_000
    assert not any(report(desk, turn).status.ended for turn in turns)

    probe = next_claim(desk)
    desk.respond(probe) if deltas else hear(desk, probe, WORDS)
    desk.pass_time(300)
    assert all(desk.started(5))


def test_a_model_that_fails_half_of_all_requests_fails_no_turn(desk):
    chance, turns = random.Random(1), [desk.submit("turn") for _ in range(80)]
    while claim := next_claim(desk):
        desk.work.fail_step(claim, Attempt(), DOWN) if chance.random() < 0.5 else desk.respond(claim)
    assert {report(desk, turn).status for turn in turns} == {"completed"}


def test_requests_that_always_fail_are_no_excuse_for_each_other(desk):
    cursed = [desk.submit("cursed") for _ in range(3)]
    for _ in range(12):
        desk.submit("sound")
        while claim := desk.start():
            is_cursed = desk.name_of(claim) == "cursed"
            desk.work.fail_step(claim, Attempt(), DOWN) if is_cursed else desk.respond(claim)
        desk.pass_time(500)
    assert {report(desk, turn).status for turn in cursed} == {"failed"}


def test_a_short_pause_neither_starts_a_whole_batchs_clocks_nor_puts_it_before_started_turns(desk):
    turns = [desk.submit("new", priority="batch", limits={"timeout_seconds": 60}) for _ in range(60)]
    desk.work.fail_step(desk.start(), Attempt(), BLIP)
    assert desk.start() is None
    probe = next_claim(desk)
    hear(desk, probe)
    for _ in range(10):
        desk.pass_time(300)
    desk.work.commit_step(probe, Attempt(), status="completed")
    assert turn_of(probe.receipt_id) in [turn_of(desk.start().receipt_id) for _ in range(4)]

    for _ in range(10):
        desk.pass_time(7_000)
    assert sum(report(desk, turn).status == "queued" for turn in turns) >= 55


def test_a_turn_that_never_gets_to_ask_ends_when_the_pause_has_lasted_its_time_limit(desk):
    desk.submit("first")
    desk.work.fail_step(desk.start(), Attempt(), DOWN._replace(retry_after=60_000))
    patient, cancelled, hasty = (desk.submit("turn", limits={"timeout_seconds": n}) for n in (50, 50, 5))
    assert desk.start() is None
    desk.rig.turns.cancel(cancelled)
    assert desk.rig.raw.zscore(desk.rig.keys.timers, f"deadline {cancelled}") is None
    desk.pass_time(5_100)
    assert (report(desk, hasty).stop_reason, desk.blocked_by(patient)) == ("timeout_seconds", "provider")
    assert [entry["kind"] for entry in desk.rig.transcript(hasty)] == ["input"]


def test_steps_in_line_for_a_rate_fall_back_when_their_model_goes_down(desk):
    desk.rig.raw.hset(desk.rig.keys.rates, MODEL, dumps({"requests_per_minute": 60}))
    desk.submit("turn", 10, fallback_models=[SPARE])
    first = desk.start()
    assert desk.start() is None
    desk.work.fail_step(first, Attempt(), DOWN._replace(retry_after=60_000))
    for _ in range(8):
        desk.pass_time(250)
    assert all(desk.started(10))


def test_a_new_step_that_is_chosen_as_the_probe_is_not_held_for_the_rate(desk):
    desk.rig.raw.hset(desk.rig.keys.rates, MODEL, dumps({"requests_per_minute": 6000}))
    desk.submit("waiting", 3)
    desk.work.fail_step(desk.start(), Attempt(), BLIP)
    assert desk.start() is None
    desk.rig.pass_time(1100)
    desk.submit("new")
    assert desk.started(2) == ["new", None]


@pytest.mark.parametrize("fallbacks", [[], [SPARE]])
def test_when_an_outage_turns_into_a_spent_quota_all_that_wait_find_out_at_once(desk, fallbacks):
    turns = [desk.submit("turn", fallback_models=fallbacks) for _ in range(12)]
    while claim := desk.start():
        desk.work.fail_step(claim, Attempt(), BLIP)
    began = desk.rig.pass_time(0)
    while not all(report(desk, turn).status.ended for turn in turns):
        desk.work.fail_step(next_claim(desk), Attempt(), Failure("lasting", "provider_quota_exhausted", ""))
    assert desk.rig.pass_time(0) - began < 5000
