"""The times and the counts that the console draws."""

from decimal import Decimal
from itertools import pairwise

import pytest

from tests.support.features import in_order, new_session, waiting
from tests.support.fleets import SHOP, calls_of
from turnwheel import AdmissionError
from turnwheel_worker.testing import Call, Failure, Reply


def total(activity, name):
    return sum(getattr(period, name) for period in activity.periods)


@pytest.mark.parametrize("every", ["minute", "hour"])
def test_periods_add_up_to_a_tenants_turns(shop, every):
    tenant = new_session()
    ours, theirs = shop.client.for_tenant(tenant), shop.client.for_tenant(new_session())
    before = shop.client.activity(every)
    reports = [
        shop.submit("Go.", script, tenant=tenant).wait(timeout=30)
        for script in (["One."], ["Two."], [Failure("authentication")])
    ]
    turn = shop.submit("Go.", [Reply(calls=[Call("wire", {"key": "k"})])], tenant=tenant)
    waiting(turn)
    now = ours.activity(every, 0)
    assert (now.queued, now.running, now.waiting, now.waiting_calls, now.periods) == (0, 0, 1, 1, [])
    reports.append(turn.cancel())

    activity = ours.activity(every, 120)
    endings = [total(activity, name) for name in ("completed", "incomplete", "failed", "cancelled")]
    assert (endings, activity.waiting_calls) == ([2, 0, 1, 1], 0)
    assert total(activity, "tokens") == sum(r.usage.input_tokens + r.usage.output_tokens for r in reports)
    cost = sum(report.estimated_cost_usd or 0 for report in reports)
    assert cost > 0
    assert abs(total(activity, "estimated_cost_usd") - cost) <= Decimal("0.000001")
    longest = max((report.started_at - report.created_at).total_seconds() for report in reports)
    assert max(period.longest_wait_seconds or 0 for period in activity.periods) == pytest.approx(longest)
    steps = {(b.start - a.start).total_seconds() for a, b in pairwise(activity.periods)}
    assert (len(activity.periods), steps) == (120, {60 if every == "minute" else 3600})
    assert total(shop.client.activity(every), "completed") == total(before, "completed") + 2
    assert total(theirs.activity(every), "completed") == 0

    shop.client.delete_tenant(tenant)
    assert total(ours.activity(every), "completed") == 0


@pytest.mark.parametrize(
    "arguments", [("day", 1), ("minute", 121), ("hour", 745), ("hour", -1), ("hour", "1")]
)
def test_periods_that_are_not_kept_are_refused(shop, arguments):
    with pytest.raises(AdmissionError):
        shop.client.activity(*arguments)


def test_a_call_queues_only_once_it_is_approved(shop):
    turn = shop.submit("Go.", [Reply(calls=[Call("wire", {"key": "k"}), Call("refund", {"key": "k"})]), "ok"])
    [call] = waiting(turn)
    assert [each.queued_at for each in calls_of(turn)] == [None, None]
    turn.approve(call.id)
    turn.result(timeout=30)
    wire, refund = calls_of(turn)
    assert wire.created_at <= wire.waiting_at <= wire.decision.at
    assert (wire.queued_at, refund.queued_at) == (wire.decision.at, wire.ended_at)
    assert (refund.attempt_started_at, refund.abandoned_attempts) == (refund.started_at, ())
    assert turn.receipt(wire.id) == wire
    assert [(each.id, each.input, each.result) for each in turn.receipts(brief=True)] == [
        (each.id, None, None) for each in turn.receipts()
    ]


def test_receipts_keep_their_retries_and_takeovers(fleet):
    first = fleet.start_worker(SHOP)
    call = Reply(calls=[Call("hold_idempotent", {"key": "k"})])
    turn = fleet.submit("Go.", in_order(Failure("overloaded"), call, "ok"))
    fleet.effects.wait_for("start", "k")
    first.kill()
    fleet.effects.open("k")
    fleet.start_worker(SHOP)
    turn.result(timeout=60)

    step, call, _ = turn.receipts()
    [retry], [takeover] = step.abandoned_attempts, call.abandoned_attempts
    assert (retry.code, takeover.code) == ("provider_overloaded", "worker_lost")
    assert takeover.worker == step.worker != call.worker
    for receipt, attempt in ((step, retry), (call, takeover)):
        assert receipt.queued_at <= receipt.started_at == attempt.started_at <= attempt.ended_at
        assert attempt.ended_at <= receipt.attempt_started_at <= receipt.ended_at
