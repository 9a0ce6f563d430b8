"""Clients that act for one tenant, and what is counted for each."""

import json
import threading
from datetime import UTC, datetime

import pytest

from tests.support.features import new_session, waiting
from tests.support.fleets import calls_of, next_event
from turnwheel import NotFoundError, Usage
from turnwheel_worker.testing import Call, Failure, Reply

MODEL = "anthropic/claude-sonnet-5"


def test_each_tenant_has_its_own_session_names_and_request_ids(shop):
    shop.model.script, name = ["ok"], new_session()
    clients = {"": shop.client, **{each: shop.client.for_tenant(each) for each in ("a", "a:b")}}
    for tenant, client in clients.items():
        report = client.submit(f"I am {tenant}.", model=MODEL, session=name, request_id=name).result(
            timeout=30
        )
        assert (report.tenant, report.parent_id) == (tenant or None, None)
        assert shop.model.requests[-1].prompts == [f"I am {tenant}."]
    assert clients["a"].delete_session(name)
    assert [len(clients[each].transcript(name)) for each in ("", "a:b")] == [2, 2]


def test_a_tenant_finds_only_its_own_turns_and_the_operator_any(shop):
    shop.model.script = [Reply(calls=[Call("wire", {"key": "k"})]), "ok"]
    turn = shop.client.for_tenant("ours").submit("Go.", model=MODEL)
    [call] = waiting(turn)
    with pytest.raises(NotFoundError) as refusal:
        shop.client.for_tenant("theirs").turn(turn.id)
    assert refusal.value.code == "turn_not_found"
    assert shop.client.for_tenant("ours").turn(turn.id).report().blocked_by == "approval"
    shop.client.turn(turn.id).approve(call.id)
    turn.result(timeout=30)
    assert calls_of(turn)[0].status == "completed"


def test_spend_is_exact_for_what_was_reported_and_keeps_an_estimate_apart(shop):
    client, usage = shop.client.for_tenant(tenant := new_session()), Usage(1234, 567, cache_read_tokens=89)
    shop.model.script = [Reply("ok", usage=usage)]
    exact = client.submit("Go.", model=MODEL).result(timeout=30)
    assert exact.estimated_cost_usd == client.get_model(*MODEL.split("/")).pricing.cost(usage)

    shop.model.script = [Reply("word " * 400, hold=threading.Event())]
    turn = client.submit("Go.", model=MODEL)
    next_event(turn, "assistant.delta")
    cut = turn.cancel()
    assert cut.usage == cut.interrupted_usage
    assert (cut.usage.input_tokens > 0, cut.usage.output_tokens, cut.estimated_cost_usd > 0) == (
        True,
        500,
        True,
    )

    rows = shop.client.spend(tenant)
    assert (rows[-1].day, rows[-1].model) == (datetime.now(UTC).date(), MODEL)
    assert sum((row.usage for row in rows), Usage()) == usage + cut.usage
    assert sum(row.estimated_cost_usd for row in rows) == exact.estimated_cost_usd + cut.estimated_cost_usd


def test_tenants_with_one_session_name_share_no_store_and_no_prompt_cache(shop):
    name, keys = new_session(), set()
    code = "const before = load('k'); store('k', 1); return before ?? 'nothing'"
    for tenant in ("a", "b"):
        script = [Reply(calls=[Call("exec", {"code": code})]), "ok"]
        turn = shop.submit("Go.", script, tenant=tenant, session=name, model="openai/gpt-5.5")
        turn.result(timeout=30)
        assert calls_of(turn)[0].result == "nothing"
        keys.add(shop.model.requests[-1].body["prompt_cache_key"])
    assert len(keys) == 2


def test_a_workers_log_names_the_tenant(shop):
    for tenant in (name := new_session(), None):
        turn = shop.submit("Go.", [Failure("quota")], tenant=tenant)
        turn.wait(timeout=30)
        lines = [line for worker in shop.workers for line in worker.output.splitlines() if turn.id in line]
        assert {json.loads(line).get("tenant") for line in lines} == {tenant and name}
