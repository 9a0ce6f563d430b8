"""Slots that move and primaries that die, while turns run and clients follow them."""

import select
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from kombu import pools
from redis.exceptions import TimeoutError as RedisTimeoutError

from tests.cluster.conftest import SLOTS, TENANTS
from tests.support.fleets import SHOP, calls_of
from tests.support.sentinel import ask
from turnwheel import UnavailableError
from turnwheel.store.address import Address
from turnwheel.store.keys import NEW_TURNS_QUEUE
from turnwheel.store.tenants import TenantStore
from turnwheel_worker import Runtime
from turnwheel_worker.core.celery_app.app import App
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.store.intake import Intake
from turnwheel_worker.testing import Call, Reply


def script(request):
    key = request.prompt
    gate = "k" if key.startswith("held") else "open"
    steps = [
        [Call("refund", {"key": f"{key} before"}), Call("hold", {"key": gate})],
        [Call("refund", {"key": key})],
    ]
    return Reply(calls=steps[request.step]) if request.step < 2 else "ok"


@contextmanager
def under_load(fleet):
    """Every partition has turns inside a tool, turns on the move and a reader. None may notice the fault."""
    fleet.model.script = script
    fleet.effects.open("open")
    turns = [fleet.submit(f"held {tenant}", tenant=tenant) for tenant in TENANTS]
    fleet.effects.wait_for("start", "k", count=len(turns))
    with ThreadPoolExecutor(len(turns)) as threads:
        readers = [turn.events(timeout=60) for turn in turns]
        followed = [([next(reader)], threads.submit(list, reader)) for reader in readers]
        turns += [fleet.submit(f"fresh {tenant} {n}", tenant=tenant) for n in range(8) for tenant in TENANTS]
        try:
            yield
        finally:
            fleet.effects.open("k")
        for turn, (first, rest) in zip(turns, followed, strict=False):
            assert first + rest.result() == list(turn.events(timeout=60))

    assert {turn.result(timeout=60).text for turn in turns} == {"ok"}
    assert {receipt.status for turn in turns for receipt in calls_of(turn)} == {"completed"}
    refunds = [key for key in fleet.effects.keys("refund") if not key.startswith("other")]
    assert len(refunds) == len(set(refunds)) == 2 * len(turns)


def answers_celery(fleet):
    pools.reset()  # As in a new `celery inspect`, no connection is left from before.
    with App(WorkerSettings.from_environ(fleet.environ), Runtime()) as app:
        return until(lambda: app.control.ping(limit=1), what="a worker to answer Celery")


def test_slots_move_under_load_and_a_half_moved_partition_runs_no_script(shop, cluster):
    def contents():
        keys = [
            (each, key)
            for each in cluster.primaries()
            for key in ask(each.port, "KEYS", f"{shop.prefix}:{{0}}:*")
        ]
        return {key for _, key in keys}

    with under_load(shop):
        with cluster.half_moved(SLOTS[0]):
            before = contents()
            with pytest.raises(UnavailableError, match="being moved"):
                shop.submit("other refused", tenant=TENANTS[0], session="new", request_id="new")
            assert contents() <= before
            assert shop.submit("other served", tenant=TENANTS[1]).result(timeout=30).text == "ok"
        for slot in SLOTS[1:]:
            cluster.move(slot)
    assert answers_celery(shop)
    assert len({cluster.primary_of(slot) for slot in SLOTS}) == len(SLOTS)


def test_a_tenants_deletion_misses_no_session_when_its_slot_moves_meanwhile(fleet, cluster):
    client = fleet.client.for_tenant(TENANTS[1])
    for number in range(300):
        client.import_session(f"s{number}", [{"role": "user", "content": "Hello."}])
    store = TenantStore(client._core.link, TENANTS[1])
    store.begin_deleting()
    assert store.erase_some()
    source = cluster.primary_of(SLOTS[1])
    cluster.move(SLOTS[1])
    try:
        while store.erase_some():
            pass
        assert ask(cluster.primary_of(SLOTS[1]).port, "KEYS", f"{fleet.prefix}:*:session:*") == []
    finally:
        cluster.move(SLOTS[1], source)


def test_callers_share_one_failed_search_for_a_primary():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        topology = Address.parse(f"redis+cluster://127.0.0.1:{silent.getsockname()[1]}").cluster
        together = threading.Barrier(8)

        def search():
            together.wait()
            topology.primary(0, afresh=True)

        with ThreadPoolExecutor(together.parties) as threads:
            searches = [threads.submit(search) for _ in range(together.parties)]
        assert {type(each.exception()) for each in searches} == {RedisTimeoutError}
        connections = 0
        while select.select([silent], [], [], 0)[0]:
            silent.accept()[0].close()
            connections += 1
    assert connections < together.parties


def test_a_frozen_primary_holds_up_only_its_own_partition(fleet, cluster):
    """The commits that wait for it have set all the tool slots aside."""
    fleet.start_worker(SHOP, environ={"TURNWHEEL_TOOL_SLOTS": "2"})
    frozen, calls = cluster.primary_of(SLOTS[1]), [Call("echo", {"value": n}) for n in range(4)]

    def script(request):
        if request.prompt == "stalled" and not request.step:
            # Writes only: the other nodes still hear from it, so it is not replaced.
            ask(frozen.port, "CLIENT", "PAUSE", 60_000, "WRITE")
        return "ok" if request.step else Reply(calls=calls)

    stalled = fleet.submit("stalled", script, tenant=TENANTS[1])
    try:
        fleet.workers[0].wait_until(lambda: "No heartbeat" in fleet.workers[0].output, "the stall")
        for tenant in (TENANTS[0], TENANTS[2]):
            assert fleet.submit("Go.", tenant=tenant).result(timeout=30).text == "ok"
        fleet.client.ping()
    finally:
        ask(frozen.port, "CLIENT", "UNPAUSE")
    assert stalled.result(timeout=30).text == "ok"
    assert {receipt.attempts for receipt in stalled.receipts()} == {1}


def test_a_failover_loses_nothing_and_repeats_nothing(shop, cluster):
    with under_load(shop):
        dead = cluster.fail_over(SLOTS[0])
        # Its only replica is gone, and nothing is admitted that a second failover could lose.
        with pytest.raises(UnavailableError):
            shop.submit("other refused", tenant=TENANTS[0])
        assert shop.submit("other served", tenant=TENANTS[1]).result(timeout=30).text == "ok"
        cluster.rejoin(dead)
    assert answers_celery(shop)


def test_planned_failovers_lose_nothing_and_repeat_nothing(shop, cluster):
    """The old primary stays up as a replica, so none of the connections to it breaks."""
    with under_load(shop):
        for slot in SLOTS[:2]:
            cluster.switch_over(slot)
    assert answers_celery(shop)


def test_a_full_primary_takes_back_what_a_lane_has_no_slot_for(fleet, cluster):
    link, port = fleet.client._core.link, cluster.primary_of(SLOTS[0]).port
    for _ in range(3):
        fleet.submit("Go.")
    intake = Intake(link)
    popped = intake.pop([NEW_TURNS_QUEUE], 2)
    ask(port, "CONFIG", "SET", "maxmemory", 1)
    try:
        intake.put_back(*popped)
    finally:
        ask(port, "CONFIG", "SET", "maxmemory", 0)
    assert (len(popped[1]), intake.pop([NEW_TURNS_QUEUE], 2)) == (2, popped)


def test_a_killed_worker_is_taken_over_in_every_partition(fleet):
    first = fleet.start_worker(SHOP)
    script = [Reply(calls=[Call("hold", {"key": "k"})]), "ok"]
    turns = [fleet.submit("Go.", script, tenant=tenant) for tenant in TENANTS]
    fleet.effects.wait_for("start", count=len(turns))
    fleet.start_worker(SHOP)
    first.signal(signal.SIGKILL)
    assert [turn.result(timeout=30) and calls_of(turn)[0].status for turn in turns] == ["unknown"] * len(
        turns
    )
    assert len(fleet.effects.rows("start")) == len(turns)
