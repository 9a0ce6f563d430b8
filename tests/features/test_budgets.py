"""A tenant's daily budget."""

from decimal import Decimal

import pytest

from tests.support.features import new_session, waiting
from tests.support.fleets import calls_of
from turnwheel import AdmissionError, Quota, Usage
from turnwheel_worker.testing import Call, Reply

MODEL, UNPRICED = "anthropic/claude-sonnet-5", "anthropic/not-in-the-catalog"
USAGE = Usage(1000, 100)


def refusal(function, *arguments, **options):
    with pytest.raises(AdmissionError) as raised:
        function(*arguments, **options)
    return raised.value.code, raised.value.path


def test_a_quota_is_replaced_whole_and_only_by_the_operator(fleet):
    client = fleet.client
    client.set_quota("acme", usd_per_day="999999999.25", max_running=2)
    assert client.for_tenant("acme").quota("acme") == Quota(
        usd_per_day=Decimal("999999999.25"), max_running=2
    )
    client.set_quota("acme", max_queued=3)
    assert (client.quota("acme"), client.quota("other")) == (Quota(max_queued=3), Quota())

    assert refusal(client.for_tenant("acme").set_quota, "acme") == ("invalid_value", "tenant")
    assert refusal(client.set_quota, "acme", usd_per_day=-1) == ("invalid_value", "usd_per_day")
    assert refusal(client.set_quota, "acme", max_running=True) == ("invalid_value", "max_running")
    assert refusal(client.set_quota, "acme ") == ("invalid_value", "tenant")
    assert client.quota("acme") == Quota(max_queued=3)


def test_a_spent_budget_stops_the_tenants_turns_and_nobody_elses(shop):
    client, session = shop.client.for_tenant(tenant := new_session()), new_session()
    one_response = client.get_model(*MODEL.split("/")).pricing.cost(USAGE)
    shop.client.set_quota(tenant, usd_per_day=one_response)
    shop.model.script = [Reply(calls=[Call("wire", {"key": "k"})], usage=USAGE), "ok"]
    turn = client.submit("Go.", model=MODEL, request_id="first", session=session)
    [call] = waiting(turn)

    assert refusal(client.submit, "More.", model=MODEL)[0] == "quota_exceeded"
    assert client.submit("Go.", model=MODEL, request_id="first", session=session).id == turn.id
    turn.approve(call.id)
    report = turn.wait(timeout=30)
    assert (report.status, report.stop_reason) == ("incomplete", "quota_exceeded")
    assert (calls_of(turn)[0].status, len(shop.model.requests)) == ("completed", 1)
    assert [row.estimated_cost_usd for row in client.spend(tenant)] == [one_response]
    assert refusal(shop.client.turn(turn.id).resume)[0] == "quota_exceeded"
    shop.client.for_tenant(new_session()).submit("Go.", model=MODEL).cancel()

    shop.client.set_quota(tenant, usd_per_day=one_response + Decimal("0.000001"))
    assert turn.resume().result(timeout=30).text == "ok"


def test_a_budget_refuses_a_model_that_it_could_not_count(shop):
    client = shop.client.for_tenant(tenant := new_session())
    shop.model.script = [Reply(calls=[Call("wire", {"key": "k"})]), "ok"]
    earlier = client.submit("Go.", model=UNPRICED)
    [call] = waiting(earlier)
    shop.client.set_quota(tenant, usd_per_day=5)

    assert refusal(client.submit, "Go.", model=UNPRICED) == ("pricing_unavailable", "model")
    assert refusal(client.submit, "Go.", model=MODEL, fallback_models=[UNPRICED])[1] == "fallback_models[0]"
    earlier.approve(call.id)
    assert (earlier.wait(timeout=30).error.code, len(shop.model.requests)) == ("pricing_unavailable", 1)
