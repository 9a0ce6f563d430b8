"""Workers that differ in their keys, their tools or their settings."""

import sys

import pytest

from tests.cli.command import run, run_json
from tests.support.fleets import SHOP, calls_of
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply

OLD, NEW = "tests.support.apps.releases:old", "tests.support.apps.releases:new"
CLAUDE, GPT = "anthropic/claude-sonnet-5", "openai/gpt-5.5"
ECHO = [Reply(calls=[Call("echo", {"value": 1})]), "ok"]


def test_each_step_reaches_a_worker_that_has_its_providers_key(fleet):
    fleet.start_worker(SHOP, environ={"ANTHROPIC_API_KEY": ""})
    fleet.start_worker(SHOP, environ={"OPENAI_API_KEY": ""})
    turns = [fleet.submit("Go.", ECHO, model=model) for model in [CLAUDE, GPT] * 10]
    assert {turn.result(timeout=30).text for turn in turns} == {"ok"}
    assert {receipt.attempts for turn in turns for receipt in turn.receipts()} == {1}


def test_a_stock_celery_worker_takes_what_the_others_cannot_do(fleet):
    fleet.start_worker(SHOP, environ={"ANTHROPIC_API_KEY": ""})
    celery = (sys.executable, "-m", "celery", "-A", "tests.support.apps.shop", "worker", "--pool", "solo")
    stock = fleet.spawn(*celery, "--loglevel", "info", "--without-mingle")
    until(lambda: "ready" in stock.output)
    turns = [fleet.submit("Go.", ECHO) for _ in range(6)]
    assert {turn.result(timeout=60).text for turn in turns} == {"ok"}


def test_a_step_waits_for_the_only_worker_with_its_key_to_come_back(fleet):
    fleet.start_worker(SHOP, environ={"ANTHROPIC_API_KEY": ""})
    only = fleet.start_worker(SHOP)
    turn = fleet.submit("Go.", [Reply(calls=[Call("ask")]), "ok"], client_tools=[{"name": "ask"}])
    until(lambda: turn.report().blocked_by == "answer")
    only.stop()
    turn.answer(calls_of(turn)[0].id, "yes")
    until(lambda: run_json(fleet.environ, "status")["blocked"])
    assert turn.report().blocked_by == "worker"
    fleet.start_worker(SHOP)
    assert turn.result(timeout=30).text == "ok"


@pytest.mark.parametrize("call", [Call("legacy"), Call("exec", {"code": "return tools.legacy({})"})])
def test_in_a_rollout_a_tool_that_only_some_workers_have_is_offered_and_run(fleet, call):
    fleet.start_worker(OLD)
    fleet.start_worker(NEW)
    turns = [fleet.submit("Go.", [Reply(calls=[call]), "ok"], tools=["legacy"]) for _ in range(12)]
    for turn in turns:
        turn.result(timeout=30)
        assert {(call.status, call.result) for call in calls_of(turn)} == {("completed", "old")}


def test_a_call_goes_to_the_version_of_its_tool_that_it_was_made_for(fleet):
    fleet.start_worker(OLD)
    script = [Reply(calls=[Call("hold", {"key": "k"})]), Reply(calls=[Call("refund", {"key": "a"})]), "ok"]
    turns = [fleet.submit("Go.", script) for _ in range(8)]
    fleet.effects.wait_for("start", count=8)
    fleet.start_worker(NEW)
    fleet.effects.open("k")
    for turn in turns:
        turn.result(timeout=30)
        assert calls_of(turn)[1].result == "refunded a"


def test_a_default_never_replaces_a_policy_that_someone_set(fleet):
    chosen = {
        "TURNWHEEL_SESSION_RETENTION_SECONDS": str(365 * 86_400),
        "TURNWHEEL_RATE_LIMITS": '{"openai/gpt-5.5": {"requests_per_minute": 500}}',
    }
    fleet.start_worker(SHOP, environ=chosen).stop()
    fleet.start_worker(SHOP)
    shown = run(fleet.environ, "status").stdout
    assert "turns are kept for 7d, idle sessions for 365d" in shown
    assert "Rate of openai/gpt-5.5: 500 requests per minute" in shown

    thirty_days = {"TURNWHEEL_SESSION_RETENTION_SECONDS": str(30 * 86_400), "TURNWHEEL_RATE_LIMITS": "{}"}
    fleet.start_worker(SHOP, environ=thirty_days)
    policy = run_json(fleet.environ, "status")["policy"]
    assert (policy["session_retention_seconds"], policy["rate_limits"]) == (30 * 86_400, {})


def test_a_worker_takes_the_queues_that_status_prints(fleet):
    fleet.start_worker(SHOP, "--queues", "model")
    names = [queue["name"] for queue in run_json(fleet.environ, "status")["queues"]]
    fleet.start_worker(SHOP, "--queues", ",".join(names))
    assert all(queue["workers"] for queue in run_json(fleet.environ, "status")["queues"])
