"""Too much work, a provider that pushes back, and tools that will not let go."""

import threading
import time

import pytest
import redis

from tests.support.fleets import SHOP, calls_of, events_of, next_event
from turnwheel import OverloadedError, Usage
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Failure, Reply


def test_a_full_backlog_refuses_new_turns_until_it_drains(fleet):
    fleet.start_worker(SHOP, "--queues", "tools", environ={"TURNWHEEL_MAX_BACKLOG": "3"})
    turns = [fleet.submit("Go.", ["ok"], request_id=str(number)) for number in range(3)]
    with pytest.raises(OverloadedError) as refusal:
        fleet.submit("One too many.")
    assert refusal.value.retryable
    assert fleet.submit("Go.", request_id="0").id == turns[0].id

    fleet.start_worker(SHOP, environ={"TURNWHEEL_MAX_BACKLOG": "3"})
    assert {turn.result(timeout=30).text for turn in turns} == {"ok"}
    assert fleet.submit("Room again.").result(timeout=30)


def test_calls_that_wait_for_a_worker_count_toward_the_backlog(fleet):
    bound = {"TURNWHEEL_MAX_BACKLOG": "3"}
    fleet.start_worker(SHOP, "--queues", "model", environ=bound)
    turn = fleet.submit("Go.", [Reply(calls=[Call("hold", {"key": key}) for key in "abc"]), "ok"])
    next_event(turn, "tool.call")
    with pytest.raises(OverloadedError, match="backlog"):
        fleet.submit("One too many.")

    for key in "abc":
        fleet.effects.open(key)
    fleet.start_worker(SHOP, "--queues", "tools", environ=bound)
    assert turn.result(timeout=30).text == "ok"
    assert fleet.submit("Room again.", ["ok"]).result(timeout=30)


@pytest.mark.parametrize("share_in_use", [0.9, 1.1])
def test_near_or_past_the_memory_limit_submit_refuses_and_admitted_turns_finish(
    fleet_on, own_redis, share_in_use
):
    server = own_redis()
    fleet, raw = fleet_on(server.url), redis.Redis(port=server.port)
    fleet.start_worker(SHOP)
    raw.set("ballast", "x" * 20_000_000)
    calls = [
        Call("hold", {"key": "k"}),
        Call("exec", {"code": "return (await tools.big({size: 1e5})).length"}),
    ]
    turn = fleet.submit("Go.", [Reply(calls=calls), "ok"], request_id="admitted")
    fleet.effects.wait_for("start", "k")
    raw.config_set("maxmemory", int(raw.info("memory")["used_memory"] / share_in_use))

    with pytest.raises(OverloadedError, match="memory"):
        fleet.submit("Refused.")
    assert fleet.submit("Go.", request_id="admitted").id == turn.id
    fleet.effects.open("k")
    assert turn.result(timeout=30).text == "ok"
    assert calls_of(turn)[1].result == 100_000


@pytest.mark.parametrize("kind", ["rate_limit", "overloaded"])
def test_a_providers_push_back_pauses_the_fleet_for_that_model_only_and_holds_no_slot(fleet, kind):
    fleet.start_workers(SHOP, 2, environ={"TURNWHEEL_MODEL_SLOTS": "1"})
    asked = []

    def script(request):
        asked.append((request.prompt, time.monotonic()))
        return Failure(kind, retry_after=2) if len(asked) == 1 else "ok"

    first = fleet.submit("first", script)
    assert next_event(first, "model.retrying").data["delay"] >= 2
    same_model = [fleet.submit("same model") for _ in range(3)]
    fleet.submit("other model", model="openai/gpt-5.5").result(timeout=30)
    for turn in (first, *same_model):
        turn.result(timeout=30)

    assert [prompt for prompt, _ in asked[:2]] == ["first", "other model"]
    assert min(at for _, at in asked[2:]) - asked[0][1] >= 2
    assert len(asked) == 6


@pytest.mark.parametrize("limit", ['"requests_per_minute": 300', '"tokens_per_minute": 30000'])
def test_the_operators_rate_holds_across_workers(fleet, limit):
    fleet.start_workers(
        SHOP, 2, environ={"TURNWHEEL_RATE_LIMITS": f'{{"anthropic/claude-sonnet-5": {{{limit}}}}}'}
    )
    fleet.model.script = [Reply("ok", usage=Usage(90, 10))]
    turns = [fleet.submit("x" * 400) for _ in range(6)]
    starts = sorted(turn.result(timeout=30).started_at for turn in turns)
    assert (starts[-1] - starts[0]).total_seconds() >= 5 * 0.2 - 0.05


def test_a_stalled_stream_times_out_and_is_retried(fleet):
    fleet.start_worker(SHOP, environ={"TURNWHEEL_STALL_SECONDS": "1"})
    answers = iter([Reply("And then", hold=threading.Event()), "ok"])
    turn = fleet.submit("Go.", lambda request: next(answers))
    assert turn.result(timeout=30).text == "ok"
    assert events_of(turn, "model.retrying")[0]["code"] == "provider_unavailable"


def test_slow_tools_cannot_starve_model_steps(fleet):
    fleet.start_worker(SHOP, "--concurrency", "2")
    crowd = fleet.submit("Go.", [Reply(calls=[Call("hold", {"key": f"k{number}"}) for number in range(20)])])
    fleet.effects.wait_for("start", count=2)
    assert fleet.submit("Quick.", ["ok"]).result(timeout=30).text == "ok"
    assert [receipt.status for receipt in calls_of(crowd)] == 2 * ["running"] + 18 * ["queued"]


def test_started_turns_go_ahead_of_new_ones(fleet):
    def script(request):
        return (
            Reply(calls=[Call("hold", {"key": "k"})])
            if (request.prompt, request.step) == ("old", 0)
            else "ok"
        )

    planner = fleet.start_worker(SHOP, "--queues", "model")
    fleet.start_worker(SHOP, "--queues", "tools")
    old = fleet.submit("old", script)
    fleet.effects.wait_for("start", "k")
    planner.stop()
    new = fleet.submit("new")
    fleet.effects.open("k")
    until(lambda: len(old.receipts()) == 3)

    fleet.start_worker(SHOP, environ={"TURNWHEEL_MODEL_SLOTS": "1"})
    new.result(timeout=30)
    assert [request.prompt for request in fleet.model.requests] == ["old", "old", "new"]


def test_a_thread_stuck_in_a_tool_is_reported_and_replaced(fleet):
    worker = fleet.start_worker(SHOP, "--concurrency", "1")
    turn = fleet.submit(
        "Go.", [Reply(calls=[Call("overrun", {"key": "k"}), Call("refund", {"key": "a"})]), "ok"]
    )
    turn.result(timeout=30)
    assert [receipt.status for receipt in calls_of(turn)] == ["unknown", "completed"]
    until(lambda: "ignores its signal" in worker.output)
    assert worker.stop() == 0
