"""Tenants in several partitions, and the operator who sees them all."""

import asyncio
import json
import time
from collections import Counter
from itertools import cycle, islice

import pytest

from tests.cli.command import run, run_json
from tests.cluster.conftest import PARTITIONS, SLOTS, TENANTS
from tests.support.cluster import slots_of
from tests.support.features import cell, in_order, new_session, waiting
from tests.support.fleets import SHOP, calls_of, make_fleet
from tests.support.monitoring import Watched
from tests.support.receivers import Receiver
from tests.support.sentinel import ask
from turnwheel import AsyncClient, Client, ConfigurationError, NotFoundError, UnavailableError
from turnwheel.settings import Settings
from turnwheel.store.keys import Keys
from turnwheel.store.listing import Filter
from turnwheel.store.partition import Links, Partitions
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.store.neighbours import Neighbours
from turnwheel_worker.testing import Call, Failure, Reply
from turnwheel_worker.testing.fleet import DEFAULT_MODEL

WIRE = [Reply(calls=[Call("wire", {"key": "k"})]), "ok"]


@pytest.mark.parametrize(("partitions", "primaries"), [(3, 3), (6, 6), (12, 3), (12, 6), (16, 4), (60, 5)])
def test_primaries_with_equal_ranges_get_equal_shares(partitions, primaries):
    shares = Counter(slot * primaries // 16384 for slot in slots_of(partitions))
    assert list(shares.values()) == [partitions // primaries] * primaries


def test_each_tenant_lives_whole_on_one_primary_and_the_operator_finds_its_turns(shop, cluster):
    script = [Reply("Hm.", [Call("echo", {"value": 1}), cell("return await tools.echo({value: 2})")]), "ok"]
    for tenant, slot in zip(TENANTS, SLOTS, strict=True):
        turn = shop.submit("Go.", script, tenant=tenant, session="same", request_id="same")
        events = list(turn.events(timeout=30))
        assert {receipt.status for receipt in calls_of(turn)} == {"completed"}
        holders = [each for each in cluster.primaries() if ask(each.port, "KEYS", f"*{turn.id}*")]
        assert holders == [cluster.primary_of(slot)]

        with Client(shop.redis_url, prefix=shop.prefix) as newcomer:
            assert list(newcomer.turn(turn.id).events(timeout=30)) == events
            assert newcomer.spend(tenant)[0].usage.output_tokens > 0
        assert shop.client.for_tenant(tenant).session_turn_ids("same") == [turn.id]
        for other in set(TENANTS) - {tenant}:
            with pytest.raises(NotFoundError):
                shop.client.for_tenant(other).turn(turn.id)
    for unknown in (turn.id[:-2] + "ff", "nonsense"):
        with pytest.raises(NotFoundError):
            shop.client.turn(unknown)


def test_the_operator_decides_resumes_and_administers_in_any_partition(shop):
    client, tenant = shop.client.for_tenant(TENANTS[2]), TENANTS[2]
    turn = shop.client.turn(shop.submit("Go.", WIRE, tenant=tenant).id)
    turn.approve(waiting(turn)[0].id)
    assert turn.result(timeout=30).tenant == tenant
    assert turn.model_request(f"{turn.id}-1")["messages"][0]["role"] == "user"

    stopped = shop.submit("Go.", in_order(Failure("quota"), "Now.", "Forked."), tenant=tenant, session="s")
    stopped.wait(timeout=30)
    assert shop.client.turn(stopped.id).resume().result(timeout=30).text == "Now."
    client.fork_session("s", "fork")
    assert shop.submit("More.", tenant=tenant, session="fork").result(timeout=30).text == "Forked."

    shop.client.set_quota(tenant, max_running=7)
    assert client.quota(tenant).max_running == 7
    shop.client.delete_tenant(tenant)
    assert list(client.turns()) == []
    with pytest.raises(NotFoundError):
        client.transcript("fork")


@pytest.mark.parametrize("limit", [1, 4, 100])
def test_the_operators_listings_are_in_one_order_however_they_are_paged(shop, limit):
    labels, tenants = {"run": new_session()}, [None, *TENANTS, TENANTS[1], TENANTS[1]]
    turns, calls = [], []
    for tenant in islice(cycle(tenants), 9):
        turns.append(shop.submit("Go.", WIRE, tenant=tenant, labels=labels))
        calls += waiting(turns[-1])

    def paged(read, wanted):
        page = read(wanted, None, limit)
        found = list(page.items)
        while page.next:
            assert len(page.items) <= limit
            page = read(wanted, page.next, limit)
            found += page.items
        return [each.id for each in reversed(found)]

    listing = shop.client._core.listing
    assert paged(listing.reports, Filter.for_turns(labels=labels)) == [turn.id for turn in turns]
    assert paged(listing.calls, Filter.for_calls(labels=labels)) == [call.id for call in calls]
    assert [each.report.id for each in listing.oldest(5)] == [turn.id for turn in turns[:5]]
    assert shop.client._core.activity("minute", 1).waiting == len(turns)
    for turn in turns:
        turn.cancel()


def test_an_event_loop_waits_for_no_partition_to_be_found():
    async def use():
        async with AsyncClient("redis+cluster://127.0.0.1:1") as client:
            # Making these would raise, if it asked the cluster.
            tenant = client.for_tenant("acme")
            with pytest.raises(UnavailableError):
                await tenant.pending("s")

    asyncio.run(use())


def test_sub_agents_status_metrics_webhooks_and_the_doctor_cover_every_partition(fleet):
    with Receiver() as receiver:
        receiver.answer_in_order([410])
        worker = Watched(fleet, target="tests.support.apps.teams:runtime", environ=receiver.environ)

        def script(request):
            call = (
                Call("leaf", {"task": "Help."})
                if "boss" in request.instructions
                else Call("hold", {"key": "k"})
            )
            return "ok" if request.step else Reply(calls=[call])

        turns = [fleet.submit("Go.", script, tenant=tenant, agent="boss") for tenant in TENANTS]
        fleet.effects.wait_for("start", count=PARTITIONS)
        status = run_json(fleet.environ, "status")
        assert [each["running"] for each in status["workers"]] == [PARTITIONS]
        assert sum(status["turns"].values()) == worker.scrape()("turns_in_flight") == 2 * PARTITIONS

        fleet.effects.open("k")
        for turn in turns:
            turn.result(timeout=30)
            assert fleet.client.turn(turn.children()[0].id).report().parent_id == turn.id
        worker.scrape_when(lambda samples: samples("webhooks_total", outcome="failed") == PARTITIONS)
        receiver.answer_in_order([204])
        assert len(run_json(fleet.environ, "webhooks", "--retry", "all")["queued"]) == PARTITIONS
        assert {each.data["turn_id"] for each in receiver.wait_for(2 * PARTITIONS)[PARTITIONS:]} == {
            turn.id for turn in turns
        }
    assert "none of its settings is unsafe" in run(fleet.environ, "doctor").stdout


def test_partitions_share_a_workers_slots_and_take_turns_at_them(fleet):
    fleet.start_worker(SHOP, environ={"TURNWHEEL_TOOL_SLOTS": "1"})

    def script(request):
        calls = [Call("hold", {"key": f"{request.prompt} {number}"}) for number in range(4)]
        return "ok" if request.step else Reply(calls=calls)

    turns = [fleet.submit(tenant, script, tenant=tenant) for tenant in TENANTS]
    until(lambda: all(len(calls_of(turn)) == 4 for turn in turns))
    for count in range(1, 4 * PARTITIONS + 1):
        key = fleet.effects.wait_for("start", count=count)["key"]
        # Long enough for every partition to have asked for the slot.
        time.sleep(0.5 if count == 1 else 0.05)
        fleet.effects.open(key)
    assert {turn.result(timeout=30).text for turn in turns} == {"ok"}
    assert [row["event"] for row in fleet.effects.rows()] == ["start", "end"] * 4 * PARTITIONS
    assert {key.split()[0] for key in fleet.effects.keys("start")[: 2 * PARTITIONS]} == set(TENANTS)


def test_partitions_share_the_rate_of_the_operators_key(fleet, cluster):
    limits = json.dumps({DEFAULT_MODEL: {"requests_per_minute": 0.1}})
    fleet.start_worker(SHOP, environ={"TURNWHEEL_RATE_LIMITS": limits})
    fleet.submit("Go.", ["ok"], tenant=TENANTS[1]).result(timeout=30)
    keys = Keys.under(fleet.prefix, 0, 2, PARTITIONS)
    port = cluster.primary_of(keys.slot).port
    booked = until(lambda: ask(port, "GET", keys.pace + DEFAULT_MODEL))

    turn = fleet.submit("Go.", tenant=TENANTS[2])
    until(lambda: turn.report().blocked_by == "rate")
    assert len(fleet.model.requests) == 1
    # The same news, heard again, books nothing more.
    heard = ask(port, "HGET", keys.meta, "bookings_heard")
    until(lambda: ask(port, "HGET", keys.meta, "bookings_heard") != heard)
    assert ask(port, "GET", keys.pace + DEFAULT_MODEL) == booked


def test_partitions_on_one_primary_keep_room_for_each_others_turns(cluster, tmp_path):
    with make_fleet(cluster.url, tmp_path, partitions=6) as fleet:
        partitions = Partitions(Settings(redis_url=cluster.url, prefix=fleet.prefix))
        servers = [cluster.primary_of(each.keys.slot) for each in partitions.all()]
        links, neighbours = Links(partitions, "test"), Neighbours()
        for link, server in zip(links.all(), servers, strict=True):
            link.command("HSET", link.keys.meta, "server", server.port)
        fleet.submit("Go.")
        for link in 3 * links.all():
            neighbours.exchange_news(link)
        kept = [int(link.command("HGET", link.keys.meta, "reserved_by_others") or 0) for link in links.all()]
        links.close()
    assert kept == [0, *(65536 * (server is servers[0]) for server in servers[1:])]
    assert any(kept)


def test_the_number_of_partitions_is_fixed_by_the_first_that_names_it(cluster, tmp_path, monkeypatch):
    with make_fleet(cluster.url, tmp_path, partitions=None) as fleet:
        fleet.submit("The operator's own need no number.", ["ok"])
        assert len(list(fleet.client.turns())) == 1
        with pytest.raises(UnavailableError, match="Start a worker"):
            fleet.submit("Go.", tenant="acme")

        fleet.start_worker(SHOP, environ={"TURNWHEEL_PARTITIONS": "5"})
        assert fleet.submit("Go.", tenant="acme").result(timeout=30).text == "ok"
        monkeypatch.setenv("TURNWHEEL_PARTITIONS", "4")
        with pytest.raises(ConfigurationError, match="made with 5"):
            Client(cluster.url, prefix=fleet.prefix).ping()


def test_the_wrong_kind_of_url_is_explained(cluster, redis_server, monkeypatch):
    for node in cluster.primaries():
        with Client(node.url) as client, pytest.raises(ConfigurationError, match=r"redis\+cluster://"):
            client.submit("Go.", model=DEFAULT_MODEL)
    with pytest.raises(ConfigurationError, match="does not answer as a cluster"):
        Client(f"redis+cluster://127.0.0.1:{redis_server.port}").ping()
    for url in ("redis+cluster://:secret@h:1/3", "redis+cluster://:secret@h:x", "unix+cluster:///secret"):
        with pytest.raises(ConfigurationError, match="one of the forms") as refusal:
            Client(url)
        assert "secret" not in str(refusal.value)
    monkeypatch.setenv("TURNWHEEL_PARTITIONS", "2")
    with pytest.raises(ConfigurationError, match="needs a cluster"):
        Client(redis_server.url)
