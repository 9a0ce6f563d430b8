"""Redis that restarts, forgets its scripts, or is reached over a bad network."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from tests.support.certificates import self_signed
from tests.support.fleets import SHOP, calls_of, events_of
from tests.support.proxy import Proxy
from turnwheel import Client, ConfigurationError, UnavailableError
from turnwheel_worker import Runtime
from turnwheel_worker.core.celery_app.app import App
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.plumbing.local.process import free_port, until
from turnwheel_worker.testing import Call, Reply

HELD = [Reply(calls=[Call("refund", {"key": "a"}), Call("hold", {"key": "k"})]), Reply(["o", "k"], pace=0.05)]


def ride_out(fleet, fault):
    """Run a turn, with a waiter and a reader, while `fault` strikes inside its tool."""
    fleet.start_workers(SHOP, 2)
    turn = fleet.submit("Go.", HELD)
    with ThreadPoolExecutor(2) as threads:
        waiter = threads.submit(turn.result, timeout=60)
        reader = threads.submit(lambda: list(turn.events(timeout=60)))
        fleet.effects.wait_for("start", "k")
        fault()
        fleet.effects.open("k")
        assert waiter.result().text == "ok"
        assert reader.result() == list(turn.events())
    assert [receipt.status for receipt in calls_of(turn)] == ["completed", "completed"]
    assert (fleet.effects.keys("refund"), fleet.effects.keys("start")) == (["a"], ["k"])
    assert len(fleet.model.requests) == 2


def test_a_tool_that_finishes_while_redis_is_down_commits_when_it_is_back(fleet_on, own_redis):
    server = own_redis()
    fleet = fleet_on(server.url)

    def restart():
        server.process.kill()
        fleet.effects.open("k")
        fleet.effects.wait_for("end", "k")
        with pytest.raises(UnavailableError, match=f"127.0.0.1:{server.port}"):
            fleet.submit("Refused.")
        until(lambda: all("No heartbeat" in worker.output for worker in fleet.workers))
        server.start()

    ride_out(fleet, restart)


def test_a_worker_that_is_slow_to_find_redis_again_is_given_time(fleet_on, own_redis):
    server = own_redis()
    with Proxy(server.port) as proxy:
        fleet = fleet_on(server.url)
        fleet.start_worker(SHOP, "--queues", "tools", environ={"TURNWHEEL_REDIS_URL": proxy.url})
        prompt = fleet.start_worker(SHOP, "--queues", "model")
        turn = fleet.submit("Go.", HELD)
        fleet.effects.wait_for("start", "k")
        proxy.refusing = True
        server.process.kill()
        until(lambda: "No heartbeat" in prompt.output)
        server.start()

        def silence():
            beats = redis.Redis(port=server.port).zrange(
                f"{fleet.prefix}:{{0}}:workers", 0, -1, withscores=True
            )
            return beats[-1][1] - beats[0][1]

        until(lambda: silence() > 2500, what="a silence that would otherwise mean death")
        proxy.refusing = False
        fleet.effects.open("k")
        turn.result(timeout=30)
        assert calls_of(turn)[1].status == "completed"


def test_flushed_scripts_are_loaded_again(fleet_on, own_redis):
    server = own_redis()
    ride_out(fleet_on(server.url), redis.Redis(port=server.port).script_flush)


def test_cut_connections_are_opened_again(fleet_on, proxy):
    ride_out(fleet_on(proxy.url), proxy.cut)


def test_half_open_connections_are_noticed_and_replaced(fleet_on, proxy):
    ride_out(fleet_on(proxy.url), proxy.silence)


def test_cancel_reaches_a_tool_when_the_revoke_is_lost(fleet_on, proxy):
    fleet = fleet_on(proxy.url)
    fleet.start_worker(SHOP)
    turn = fleet.submit("Go.", HELD)
    fleet.effects.wait_for("start", "k")
    proxy.silence("celery")
    turn.cancel()
    fleet.effects.wait_for("signalled", "k")


def test_every_transition_is_safe_to_repeat_after_its_reply_is_lost(fleet_on, proxy):
    fleet = fleet_on(proxy.url)
    fleet.start_worker(SHOP)
    seen = set()

    def on_first_sight(request):
        first = b"turn_" in request and b"EVALSHA" in request and request not in seen
        seen.add(request)
        return first

    proxy.loses_reply_to = on_first_sight
    cell = Call("exec", {"code": "await tools.refund({key: 'b'}); return await tools.wire({key: 'c'})"})
    script = [Reply(["a", "b", "c"], [Call("refund", {"key": "a"}), cell], pace=0.05), "d"]
    turn = fleet.submit("Go.", script)
    for event in turn.events(timeout=30):
        if event.type == "turn.waiting":
            turn.approve(event.data["calls"][0]["receipt_id"])

    proxy.loses_reply_to = None
    assert proxy.replies_lost >= 12
    assert {(receipt.status, receipt.attempts) for receipt in turn.receipts() if receipt.name != "exec"} == {
        ("completed", 1)
    }
    assert [row["key"] for row in fleet.effects.rows()] == ["a", "b", "c"]
    assert "".join(delta["text"] for delta in events_of(turn, "assistant.delta")) == "abcd"
    assert (len(fleet.model.requests), len(events_of(turn, "tool.result"))) == (2, 4)


def test_tls_and_a_password_work_for_turns_and_for_revokes(fleet_on, own_redis, tmp_path):
    (certificate, key), port = self_signed(tmp_path), free_port()
    own_redis(
        *("--tls-port", str(port), "--tls-cert-file", str(certificate), "--tls-key-file", str(key)),
        *("--tls-auth-clients", "no", "--requirepass", "p@ss/w:rd;#"),
    )
    url = f"rediss://:p%40ss%2Fw%3Ard%3B%23@127.0.0.1:{port}/3"
    fleet = fleet_on(f"{url}?ssl_ca_certs={certificate}")
    worker = fleet.start_worker(SHOP)
    turn = fleet.submit("Go.", HELD)
    fleet.effects.wait_for("start", "k")
    with App(WorkerSettings.from_environ(fleet.environ), Runtime()) as app:
        app.control.revoke(calls_of(turn)[1].id, terminate=True)
    assert turn.result(timeout=30).text == "ok"
    assert "p@ss" not in worker.output

    with pytest.raises(UnavailableError, match="certificate"):
        Client(url).ping()
    with pytest.raises(ConfigurationError, match="credentials") as refusal:
        Client(f"rediss://:wrong-word@127.0.0.1:{port}?ssl_ca_certs={certificate}").ping()
    assert "wrong-word" not in str(refusal.value)


def test_a_unix_socket_works(fleet_on, own_redis, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "redis.sock"
    own_redis("--unixsocket", str(path))
    fleet = fleet_on(f"unix://{path}?db=2")
    fleet.start_worker(SHOP)
    assert fleet.submit("Go.", ["ok"]).result(timeout=30).text == "ok"


@pytest.mark.parametrize(
    "url",
    ["localhost:6379", "amqp://:secret@host", "redis://:secret@host/db", "redis+sentinel://:secret@host"],
)
def test_a_malformed_url_is_explained_without_its_password(url):
    with pytest.raises(ConfigurationError, match="forms") as refusal:
        Client(url)
    assert "secret" not in str(refusal.value)
