"""A Redis that is filling up, or full."""

import sys
import threading
from contextlib import suppress

import pytest
import redis

from tests.support.fleets import SHOP, calls_of, next_event
from turnwheel import OverloadedError
from turnwheel.store.keys import Keys
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply

MEGABYTE = 1_000_000


@pytest.fixture
def server(own_redis):
    with redis.Redis(port=own_redis().port) as server:
        yield server


@pytest.fixture
def fleet(fleet_on, server):
    return fleet_on(f"redis://127.0.0.1:{server.get_connection_kwargs()['port']}/0")


def used(server):
    return server.info("memory")["used_memory"]


def submit_until_refused(fleet, script):
    turns = []
    with suppress(OverloadedError):
        while True:
            turns.append(fleet.submit("Go.", script))
    return turns


def test_admission_keeps_room_for_what_turns_have_been_storing(fleet, server):
    limit, go = 30 * MEGABYTE, threading.Event()
    server.config_set("maxmemory", limit)
    fleet.start_worker(SHOP)
    script = [Reply(calls=3 * [Call("big", {"size": 200_000})], hold=go), "ok"]
    go.set()
    for turn in [fleet.submit("Go.", script) for _ in range(12)]:
        turn.result(timeout=30)
    meta = Keys.under(fleet.prefix, 0).meta
    until(lambda: int(server.hget(meta, "turn_bytes") or 0) > 450_000)

    go.clear()
    batch = submit_until_refused(fleet, script)
    assert used(server) < 0.7 * limit
    go.set()
    assert {turn.wait(timeout=60).status for turn in batch} == {"completed"}
    assert len(batch) > 5
    assert used(server) < 1.2 * limit


def test_turns_that_outgrow_redis_stop_and_can_be_resumed(fleet, server):
    fleet.start_worker(SHOP)
    calls = [Call("hold_alone", {"key": "k"}), Call("refund", {"key": "a"})]
    first = fleet.submit("First.", [Reply(calls=calls), "ok"], session="s")
    second = fleet.submit("Second.", session="s")
    fleet.effects.wait_for("start", "k")
    server.config_set("maxmemory", used(server) // 2)
    with pytest.raises(OverloadedError):
        fleet.submit("Refused.")
    server.hdel(Keys.under(fleet.prefix, 0).meta, "memory_measured")  # It is good for a few milliseconds.
    fleet.effects.open("k")

    reports = [turn.wait(timeout=30) for turn in (first, second)]
    assert {(report.status, report.stop_reason) for report in reports} == {("incomplete", "out_of_memory")}
    assert [call.status for call in calls_of(first)] == ["completed", "cancelled"]
    assert (len(fleet.model.requests), fleet.effects.keys("refund")) == (1, [])

    server.config_set("maxmemory", 0)
    fleet.model.script = ["ok", "ok"]
    assert second.resume().result(timeout=30).text == "ok"
    heard = str(fleet.model.requests[-1].body)
    assert all(text in heard for text in ("First.", "done k", "no room", "Second."))


@pytest.mark.parametrize(
    "command",
    [
        ("turnwheel_worker", "worker", SHOP),
        ("celery", "-A", "tests.support.apps.shop", "worker", "-P", "threads"),
    ],
    ids=["native", "stock"],
)
def test_a_worker_starts_on_a_full_redis_and_a_lower_retention_frees_it(fleet, server, command):
    first = fleet.start_worker(SHOP)
    waiting = fleet.submit("Go.", [Reply(calls=[Call("wire", {"key": "k"})]), "ok"])
    receipt_id = next_event(waiting, "turn.waiting").data["calls"][0]["receipt_id"]
    first.kill()
    for number in range(10):
        ended = fleet.submit(str(number) * 2 * MEGABYTE).cancel()
    until(lambda: server.time()[0] > ended.ended_at.timestamp() + 1)
    server.config_set("maxmemory", 10 * MEGABYTE)
    waiting.approve(receipt_id)

    reader = waiting.events(timeout=30)
    worker = fleet.spawn(sys.executable, "-m", *command, environ={"TURNWHEEL_TURN_RETENTION_SECONDS": "1"})
    assert list(reader)[-1].data["status"] == "completed"
    assert used(server) < 8 * MEGABYTE
    assert "OutOfMemory" not in worker.output


def test_a_worker_starts_and_stops_on_a_redis_that_stays_full(fleet, server):
    turn = fleet.submit("Go.", [Reply(calls=[Call("refund", {"key": "a"})]), "ok"])
    server.set("ballast", "x" * 40 * MEGABYTE)
    server.config_set("maxmemory", int(used(server) / 1.05))
    worker = fleet.start_worker(SHOP)
    assert turn.result(timeout=30).text == "ok"
    assert worker.stop() == 0
    assert "OutOfMemory" not in worker.output


def test_without_a_maxmemory_admission_stops_short_of_the_machines(fleet, server):
    machine = server.info("memory")["total_system_memory"]
    server.hset(Keys.under(fleet.prefix, 0).meta, "turn_bytes", machine // 8)
    for _ in range(4):
        fleet.submit("Go.")
    with pytest.raises(OverloadedError, match="memory"):
        fleet.submit("Go.")
