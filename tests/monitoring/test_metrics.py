"""What a scrape says, against what the fleet did."""

import pytest

from tests.support.fleets import next_event
from tests.support.monitoring import Watched
from turnwheel.usage import Usage
from turnwheel_worker.testing import Call, Failure, Reply

USAGE = Usage(input_tokens=1000, output_tokens=100)


def test_counters_match_what_happened(fleet):
    worker = Watched(fleet)
    calls = [Call("echo", {"value": 1}), Call("fail", {"message": "no"}), Call("overrun_async", {"key": "k"})]
    answers = iter(
        [Failure("rate_limit", retry_after=0.01), Reply("Hm.", calls, usage=USAGE), Reply("ok", usage=USAGE)]
    )
    report = fleet.submit("Go.", lambda request: next(answers)).result(timeout=30)

    seen = worker.scrape_when(lambda seen: seen("calls_total") == 3 and seen("busy_slots") == 0)
    assert seen("turns_total") == seen("turns_total", status="completed") == 1
    assert seen("steps_total", provider="anthropic", model="claude-sonnet-5", outcome="completed") == 2
    assert seen("retries_total") == seen("provider_errors_total", code="provider_rate_limited") == 1
    for tool, outcome in (("echo", "completed"), ("fail", "failed"), ("overrun_async", "unknown")):
        assert seen("calls_total", tool=tool, outcome=outcome) == 1
    assert (seen("tokens_total", kind="input"), seen("tokens_total", kind="output")) == (2000, 200)
    assert seen("estimated_cost_usd_total") == pytest.approx(float(report.estimated_cost_usd))
    assert seen("step_duration_seconds_count") == seen("queue_wait_seconds_count", kind="model") == 3
    assert seen("time_to_first_token_seconds_count") == seen("call_duration_seconds_count") == 2
    assert all(sample.name.startswith("turnwheel_") for sample in seen.all)


def test_gauges_show_the_fleet_and_a_sum_over_workers_counts_each_event_once(fleet, raw_redis):
    models = Watched(fleet, "--queues", "model")
    calls = [Call("hold", {"key": key}) for key in "abc"]
    held = fleet.submit("Go.", [Reply(calls=calls), "ok"], session="s")
    next_event(held, "tool.call")
    behind = fleet.submit("Go.", session="s")
    next_event(fleet.submit("Go.", [Reply(calls=[Call("wire", {"key": "w"})]), "ok"]), "turn.waiting")

    seen = models.scrape_when(lambda seen: seen("queue_oldest_message_age_seconds", queue="tools") > 0)
    assert (seen("queue_depth", queue="tools"), seen("queue_workers", queue="tools")) == (3, 0)
    assert (seen("queue_depth", queue="turns"), seen("queue_workers", queue="turns")) == (0, 1)
    assert [seen("turns_in_flight", status=each) for each in ("queued", "running", "waiting")] == [1, 1, 1]
    behind.cancel()

    tools = Watched(fleet, "--queues", "tools", "--concurrency", "2")
    fleet.effects.wait_for("start", count=2)
    seen = tools.scrape()
    assert (seen("busy_slots", lane="tools"), seen("slots", lane="tools")) == (2, 2)
    assert (seen("queue_depth", queue="tools"), seen("workers")) == (1, 2)
    assert [each.scrape()("turns_total", status="cancelled") for each in (tools, models)] == [1, 0]

    tools.process.kill()
    seen = models.scrape_when(lambda seen: seen("takeovers_total") == 2)
    assert (seen("workers"), seen("calls_total", tool="hold", outcome="unknown")) == (1, 2)

    held.cancel()
    raw_redis.hset(f"{fleet.prefix}:{{0}}:tally", mapping={"webhook delivered": 5, "from a newer release": 1})
    raw_redis.zadd(f"{fleet.prefix}:{{0}}:outbox", {"turn_0 1-0": 0})
    seen = models.scrape()
    assert (seen("queue_depth"), seen("webhooks_total"), seen("webhook_backlog")) == (0, 5, 1)


def test_invented_names_never_become_labels(fleet):
    worker = Watched(fleet)
    calls = [
        Call("invented_tool"),
        Call("invented_client_tool"),
        Call("exec", {"code": "await tools.invented_nested()"}),
    ]
    client_tool = {"name": "invented_client_tool", "description": "Ask.", "parameters": {"type": "object"}}
    script = [Reply("Hm.", calls, model="invented-answerer"), "ok"]
    turn = fleet.submit("Go.", script, model="openai/invented-model", client_tools=[client_tool])
    turn.answer(next_event(turn, "turn.waiting").data["calls"][0]["receipt_id"], "yes")
    turn.result(timeout=30)

    seen = worker.scrape()
    assert seen("steps_total", provider="openai", model="other") == 2
    assert seen("calls_total", tool="other", outcome="completed") == 1
    assert seen("calls_total", tool="other", outcome="failed") >= 1
    assert "invented" not in seen.text
