"""Finding turns and calls."""

import asyncio
from datetime import UTC, datetime

import pytest

from tests.support.features import new_session, waiting
from turnwheel import AdmissionError, AsyncClient
from turnwheel_worker.testing import Call, Failure, Reply


def ids(found):
    return [each.id for each in found]


def test_turns_are_found_newest_first_by_any_mix_of_filters(shop):
    client = shop.client.for_tenant(tenant := new_session())
    blue, big = {"team": tenant}, {"size": "é = big"}
    slow = shop.submit(
        "Go.", [Reply(calls=[Call("wire", {"key": "k"})]), "ok"], tenant=tenant, labels=blue | big
    )
    [call] = waiting(slow)
    done = shop.submit("Go.", ["Hello."], tenant=tenant, session="s", labels=blue).result(timeout=30)
    middle = datetime.now(UTC)
    failed = shop.submit("Go.", [Failure("quota")], tenant=tenant, labels=big).wait(timeout=30)
    operators = shop.submit("Go.", ["ok"], labels=blue).result(timeout=30)

    assert ids(client.turns()) == [failed.id, done.id, slow.id]
    assert list(client.turns(session="s")) == [done]
    assert (done.labels, done.estimated_cost_usd > 0) == (blue, True)
    assert ids(client.turns(["waiting", "failed"])) == [failed.id, slow.id]
    assert ids(client.turns(labels=blue | big)) == [slow.id]
    assert ids(client.turns(status="failed", labels=blue)) == ids(client.turns(agent="nobody")) == []
    assert ids(shop.client.turns(labels=blue)) == [operators.id, done.id, slow.id]
    assert ids(client.turns(since=middle)) == [failed.id]
    assert ids(client.turns(since=done.created_at, until=failed.created_at)) == [done.id]

    shop.model.script = ["", "ok"]
    slow.approve(call.id)
    slow.result(timeout=30)
    assert ids(client.turns("completed")) == [done.id, slow.id]
    assert ids(client.turns("waiting")) == []
    assert failed.labels == shop.client.turn(failed.id).resume().cancel().labels == big


def test_calls_are_listed_while_they_wait_and_once_they_are_unknown(shop):
    client = shop.client.for_tenant(tenant := new_session())
    script = [
        Reply(calls=[Call("overrun", {"key": tenant})]),
        Reply(calls=[Call("wire", {"key": k}) for k in "ab"]),
    ]
    turn = shop.submit("Go.", script, tenant=tenant, session="s", labels={"k": "v"})
    first, second = waiting(turn, 2)
    unknown = turn.receipts()[1]
    assert (
        list(client.calls()) == list(client.calls(session="s", labels={"k": "v"})) == [second, first, unknown]
    )
    assert (ids(client.calls("unknown")), unknown.turn_id) == ([unknown.id], turn.id)
    assert ids(client.calls(since=first.created_at)) == [second.id, first.id]
    assert ids(client.calls(labels={"k": "w"})) == ids(client.calls(session="t")) == []
    assert second.id in ids(shop.client.calls("waiting"))

    turn.deny(first.id)
    assert ids(client.calls("waiting")) == [second.id]
    turn.cancel()
    assert ids(client.calls()) == [unknown.id]
    turn.reconcile(unknown.id, happened=True)
    assert ids(client.calls()) == []
    shop.effects.open(tenant)


def test_each_turn_comes_once_though_turns_end_and_arrive_meanwhile(fleet):
    turns = [fleet.submit("Go.") for _ in range(250)]
    found = []
    for report in fleet.client.turns():
        found.append(report.id)
        turns[len(found) * 7 % 250].cancel()
        fleet.submit("Go.", labels={"late": ""})
    assert found == ids(turns)[::-1]

    async def listed():
        async with AsyncClient(fleet.redis_url, prefix=fleet.prefix) as client:
            return [report.id async for report in client.turns("cancelled")]

    assert asyncio.run(listed()) == found


def test_a_rare_turn_is_found_without_looking_at_the_others(fleet, raw_redis):
    rare = fleet.submit("Go.", tenant="a", labels={"env": "prod", "rare": "yes"})
    rare.cancel()
    for _ in range(300):
        fleet.submit("Go.", tenant="b", labels={"env": "prod"})

    def reads():
        return raw_redis.info("commandstats")["cmdstat_hget"]["calls"]

    for client, filters in (
        (fleet.client, {"status": "cancelled"}),
        (fleet.client, {"labels": {"env": "prod", "rare": "yes"}}),
        (fleet.client.for_tenant("a"), {"labels": {"env": "prod"}}),
    ):
        before = reads()
        assert ids(client.turns(**filters)) == [rare.id]
        assert reads() - before < 100


@pytest.mark.parametrize(
    ("method", "filters", "path"),
    [
        ("turns", {"status": "done"}, "status"),
        ("calls", {"status": "completed"}, "status"),
        ("turns", {"since": datetime(2027, 1, 1)}, "since"),
        ("turns", {"labels": {"n": 1}}, "labels.n"),
        ("turns", {"label": "a=b"}, "label"),
        ("calls", {"model": "a/b"}, "model"),
    ],
)
def test_a_bad_filter_is_refused_at_the_call(fleet, method, filters, path):
    with pytest.raises(AdmissionError) as refusal:
        getattr(fleet.client, method)(**filters)
    assert refusal.value.path == path


@pytest.mark.parametrize(
    "labels", [{str(n): "" for n in range(17)}, {"a=b": "c"}, {"": "c"}, {"a": "\n"}, {"a": "x" * 257}, ["a"]]
)
def test_bad_labels_are_refused(fleet, labels):
    with pytest.raises(AdmissionError, match=r"^labels"):
        fleet.submit("Go.", labels=labels)
