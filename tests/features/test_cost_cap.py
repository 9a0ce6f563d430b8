from decimal import Decimal

import pytest

from tests.support.features import in_order
from tests.support.fleets import calls_of
from turnwheel import AdmissionError
from turnwheel.usage import Usage
from turnwheel_worker.testing import Call, Reply

USAGE = Usage(input_tokens=9000, output_tokens=700, cache_read_tokens=4000, cache_write_tokens=1000)
CALL = [Call("refund", {"key": "a"})]


def price(fleet, model, usage):
    return fleet.client.get_model(*model.split("/")).pricing.cost(usage)


def capped(fleet, script, cap, **options):
    return fleet.submit("Go.", script, limits={"max_estimated_cost_usd": cap}, **options)


@pytest.mark.parametrize(("margin", "steps"), [(0, 2), (Decimal("1e-9"), 3)])
def test_no_model_call_starts_once_the_cap_is_reached(shop, margin, steps):
    each = price(shop, "anthropic/claude-sonnet-5", USAGE)
    turn = capped(shop, lambda request: Reply(calls=CALL, usage=USAGE), 2 * each + margin)
    report = turn.wait(timeout=30)
    assert (report.status, report.stop_reason) == ("incomplete", "max_estimated_cost_usd")
    assert (len(shop.model.requests), report.estimated_cost_usd) == (steps, steps * each)
    assert [call.status for call in calls_of(turn)] == ["completed"] * (steps - 1) + ["cancelled"]


def test_a_long_context_tier_applies_to_each_request_and_not_to_their_sum(shop):
    pricing = shop.client.get_model("xai", "grok-4.3").pricing
    [tier] = pricing.tiers
    edge = tier.above_input_tokens
    script = [
        Reply(calls=CALL, usage=Usage(input_tokens=edge)),
        Reply("ok", usage=Usage(input_tokens=edge + 1)),
    ]
    report = capped(shop, script, 100, model="xai/grok-4.3").result(timeout=30)
    assert report.estimated_cost_usd == (edge * pricing.rates.input + (edge + 1) * tier.input) / 1_000_000


def test_a_failed_attempt_that_reported_usage_is_charged_and_can_reach_the_cap(shop):
    broken = Reply("So f", usage=Usage(input_tokens=50_000), cut=True)
    cost = price(shop, "anthropic/claude-sonnet-5", broken.usage)

    report = capped(shop, in_order(broken, Reply("ok", usage=USAGE)), 100).result(timeout=30)
    assert report.usage.input_tokens == 59_000
    assert report.interrupted_usage == Usage(output_tokens=1)
    rest = price(shop, "anthropic/claude-sonnet-5", USAGE + report.interrupted_usage)
    assert report.estimated_cost_usd == cost + rest

    report = capped(shop, in_order(broken, "ok"), cost).wait(timeout=30)
    assert (report.stop_reason, len(shop.model.requests)) == ("max_estimated_cost_usd", 3)


def test_the_model_that_answered_sets_the_price(shop):
    usage = Usage(input_tokens=1000, output_tokens=1000)
    turn = capped(shop, [Reply("ok", usage=usage, model="grok-4.3")], 1, model="xai/grok-4-0709")
    cost = turn.result(timeout=30).estimated_cost_usd
    assert price(shop, "xai/grok-4-0709", usage) != cost == price(shop, "xai/grok-4.3", usage)


def test_searches_count_in_the_estimate(shop):
    turn = capped(shop, [Reply("ok", usage=Usage(web_searches=50))], "0.01", web_search={})
    report = turn.result(timeout=30)
    a_thousand = shop.client.get_model("anthropic", "claude-sonnet-5").pricing.web_searches
    assert (report.usage.web_searches, report.estimated_cost_usd) == (50, a_thousand / 20)


def test_a_capped_turn_fails_closed_without_a_price(shop):
    with pytest.raises(AdmissionError) as refusal:
        capped(shop, ["ok"], 1, model="anthropic/unheard-of")
    assert refusal.value.code == "pricing_unavailable"

    script = [Reply(calls=CALL, model="unheard-of"), "ok"]
    report = capped(shop, script, 1).wait(timeout=30)
    assert (report.status, report.error.code) == ("failed", "pricing_unavailable")
    assert not shop.effects.rows()
    assert shop.submit("Go.", script).result(timeout=30).estimated_cost_usd is None


def test_a_cap_holds_where_the_server_reports_no_usage(shop):
    report = capped(shop, lambda request: Reply(calls=CALL, usage=Usage()), "0.0001").wait(timeout=30)
    assert (report.stop_reason, len(shop.model.requests)) == ("max_estimated_cost_usd", 1)
    assert report.usage == report.interrupted_usage != Usage()
