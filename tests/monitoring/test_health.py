"""Liveness and readiness, and the port that serves them."""

import signal
import socket

import psutil
import pytest

from tests.support.fleets import SHOP, make_fleet
from tests.support.monitoring import TURNWHEEL, Watched, http
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Reply

FRAIL = "tests.support.apps.frail:runtime"


def test_a_worker_is_alive_throughout_and_ready_only_between_start_and_drain(fleet):
    worker = Watched(fleet, target=FRAIL, wait=False)
    assert (worker.probes(), worker.health()) == ((200, 503), "starting\n")
    assert worker.scrape()("worker_state", state="starting") == 1

    fleet.effects.open("start")
    until(lambda: worker.probes() == (200, 200))
    listening = [
        each.laddr for each in psutil.Process(worker.process.pid).net_connections() if not each.raddr
    ]
    assert listening == [("127.0.0.1", worker.port)]
    assert http.get(worker.url).status_code == 404

    fleet.submit("Go.", [Reply(calls=[Call("hold", {"key": "k"})]), "ok"])
    fleet.effects.wait_for("start", "k")
    worker.process.signal(signal.SIGTERM)
    until(lambda: worker.health() == "draining\n")
    assert worker.probes() == (200, 503)
    assert worker.scrape()("busy_slots", lane="tools") == 1
    fleet.effects.open("k")
    assert worker.process.wait() == 0


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("lane dies", "lane has stopped"),
        ("lane hangs", "lane has stopped"),
        ("keeper hangs", "heartbeat has stopped"),
    ],
)
def test_liveness_fails_when_a_worker_stops_consuming(fleet, fault, problem):
    fleet.effects.open("start")
    worker = Watched(fleet, target=FRAIL, environ={"TURNWHEEL_FREEZE_SECONDS": "1"})
    fleet.submit("Go.", [Reply(calls=[Call("sabotage", {"fault": fault})]), "ok"])
    until(lambda: problem in worker.health())
    assert worker.probes() == (503, 503)


def test_liveness_fails_while_stuck_threads_hold_every_slot(fleet):
    worker = Watched(fleet, "--concurrency", "1")
    fleet.submit("Go.", [Reply(calls=[Call("overrun", {"key": key}) for key in "ab"]), "ok"]).wait(timeout=30)
    until(lambda: worker.probes() == (503, 503))
    assert "ignores its signal" in worker.health()
    assert worker.scrape()("stuck_threads") == 2

    fleet.effects.open("a")
    until(lambda: worker.probes() == (200, 200))


def test_an_outage_of_redis_shows_in_the_metrics_and_not_in_the_probes(real_redis, tmp_path):
    with LocalRedis(tmp_path / "redis") as redis, make_fleet(redis.url, tmp_path) as fleet:
        fleet.effects.open("start")
        worker = Watched(fleet, target=FRAIL, environ={"TURNWHEEL_FREEZE_SECONDS": "1"})

        redis.process.signal(signal.SIGSTOP)
        assert worker.scrape()("redis_up") == 0
        redis.process.kill()
        until(lambda: worker.probes() == (200, 200))
        # For longer than this app lets a loop stall.
        with pytest.raises(TimeoutError):
            until(lambda: worker.probes() != (200, 200), timeout=2.5)
        away = worker.scrape()
        assert (away("redis_up"), away("queue_depth"), away("slots", lane="tools")) == (0, None, 64)

        redis.start()
        worker.scrape_when(lambda samples: samples("redis_up") == samples("workers") == 1)


def test_a_port_in_use_is_one_clear_message(fleet):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        worker = fleet.spawn(*TURNWHEEL, "worker", SHOP, "--metrics-port", str(port))
        assert worker.wait() == 7
    [line] = worker.output.splitlines()
    assert f"port {port}: Address already in use" in line
