"""Errands: what a client asks of a worker, and waits for."""

import asyncio
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pytest
import redis

from tests.support.fleets import calls_of, make_fleet
from turnwheel import AdmissionError, NotFoundError, TurnwheelError, UnavailableError
from turnwheel.client.offload import Offload
from turnwheel.store import errands
from turnwheel_worker.inbound.gateway.backend import _BoundedOffload
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Reply

APP = "tests.support.apps.errands"
MIB = 1024 * 1024


@pytest.fixture(scope="module")
def office(real_redis, tmp_path_factory):
    """A Redis of its own, and two workers, of which the first alone does `special`."""
    folder = tmp_path_factory.mktemp("errands")
    with LocalRedis(folder) as server, make_fleet(server.url, folder) as fleet:
        command = (sys.executable, "-m", "turnwheel_worker", "worker", f"{APP}:runtime")
        workers = [fleet.spawn(*command, environ={"IS_SPECIAL": value}) for value in ("1", "")]
        for worker in workers:
            worker.wait_until(lambda worker=worker: " is ready" in worker.output, "a worker")
        with redis.Redis.from_url(server.url) as fleet.redis:
            yield fleet


@pytest.fixture
def run(office):
    yield office.client._core.errands.run
    assert office.redis.keys("*errand*") == []


def test_json_and_bytes_come_back_as_they_were(run):
    for value in (None, [], {"a": [2**70, "é\n ", {}]}, ""):
        assert run("echo", {"value": value}) == value
    for size in (0, 1, 256 * 1024, 256 * 1024 + 1):
        assert run("noise", {"size": size}) == random.Random(size).randbytes(size)


def test_an_error_keeps_its_class_and_a_bug_quotes_nothing(office, run):
    with pytest.raises(NotFoundError, match="It is not here") as missing:
        run("fail", {"how": "missing"})
    with pytest.raises(AdmissionError) as refused:
        run("fail", {"how": "refused"})
    with pytest.raises(TurnwheelError) as bug:
        run("fail", {"how": "bug"})

    assert (missing.value.code, bug.value.code) == ("turn_not_found", "internal_error")
    assert (refused.value.path, str(refused.value)) == ("labels.a", "labels.a: is too long")
    logs = "".join(worker.output for worker in office.workers)
    assert "KeyError" in logs
    assert "secret prompt" not in logs + str(bug.value)


def test_it_goes_only_to_a_worker_that_can_do_it(office, run):
    assert {run("special", {}) for _ in range(20)} == {office.workers[0].pid}


def test_a_reply_larger_than_redis_passes_through_a_full_one_in_short_scripts(office, run):
    used = office.redis.info("memory")["used_memory"]
    office.redis.config_set("maxmemory", used // 2)
    try:
        with pytest.raises(redis.OutOfMemoryError):
            office.redis.set("a", "b")
        assert run("noise", {"size": 32 * MIB}) == random.Random(32 * MIB).randbytes(32 * MIB)
    finally:
        office.redis.config_set("maxmemory", 0)
    assert office.redis.info("memory")["used_memory_peak"] < used + 12 * MIB


def test_with_no_worker_for_it_callers_are_told_and_hold_up_nothing_else(office, run):
    async def ask(offload):
        asking = [asyncio.ensure_future(offload(run, "unheard-of", {})) for _ in range(12)]
        await asyncio.sleep(0)
        await offload(office.client.ping)
        assert not any(each.done() for each in asking)
        return await asyncio.gather(*asking, return_exceptions=True)

    async def ask_as_a_client_and_as_the_gateway():
        return chain(*await asyncio.gather(ask(Offload()), ask(_BoundedOffload())))

    errors = asyncio.run(ask_as_a_client_and_as_the_gateway())
    assert {(type(error), error.code) for error in errors} == {(UnavailableError, "no_worker")}


def test_a_caller_stops_waiting_for_a_stuck_one(run, tmp_path):
    with pytest.raises(UnavailableError, match="No worker replied"):
        run("stall", {"marker": str(tmp_path / "marker")}, timeout=0.1)


def test_it_is_asked_again_if_a_piece_of_its_reply_is_lost(office, run, monkeypatch):
    link = office.client._core.errands._link
    command, pieces = link.command, []

    def lose_the_second(*words):
        pieces.extend(filter(None, [reply := command(*words)]))
        return None if reply and len(pieces) == 2 else reply

    monkeypatch.setattr(link, "command", lose_the_second)
    assert run("noise", {"size": MIB}) == random.Random(MIB).randbytes(MIB)
    assert sum(piece.startswith(b"0 " + errands.MORE) for _, piece in pieces) == 2


def test_a_busy_stock_worker_takes_one_and_another_does_it_when_that_is_killed(fleet, tmp_path):
    def start(pool):
        command = (sys.executable, "-m", "celery", "-A", APP, "worker", "-c", "1", "-l", "info")
        worker = fleet.spawn(*command, "-P", pool, "-n", pool, "--without-mingle")
        worker.wait_until(lambda: " ready." in worker.output, "a stock worker")
        return worker

    marker, busy = tmp_path / "marker", start("solo")
    turn = fleet.submit("Go.", [Reply(calls=[Call("hold", {"key": "k"})])])
    busy.wait_until(lambda: any(call.status == "running" for call in calls_of(turn)), "its only slot to fill")
    with ThreadPoolExecutor() as threads:
        asking = threads.submit(fleet.client._core.errands.run, "stall", {"marker": str(marker)}, timeout=60)
        busy.wait_until(marker.exists, "the errand to begin")
        start("prefork")
        busy.kill_group()

        assert asking.result() != busy.pid == int(marker.read_text())
