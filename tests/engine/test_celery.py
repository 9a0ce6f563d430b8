"""The engine as Celery sees it: its messages, its stock workers, and a host's app beside it."""

import json
import socket
import subprocess
import sys

import psutil
import pytest
from celery import Celery, chord, current_app, group
from kombu.transport.virtual import Message

from tests.support.fleets import PARTITIONS, SHOP, calls_of, events_of
from turnwheel_worker import Runtime
from turnwheel_worker.core.celery_app.app import App
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply

CELERY = (sys.executable, "-m", "celery", "-A", "tests.support.apps.shop")
TWO_CALLS = [Reply(calls=[Call("echo", {"value": 1}), Call("echo", {"value": 2})]), "ok"]


@pytest.fixture
def app(fleet):
    with App(WorkerSettings.from_environ(fleet.environ), Runtime()) as app:
        yield app


def start_stock_worker(fleet, pool):
    worker = fleet.spawn(
        *CELERY, "worker", "--pool", pool, "--concurrency", "3", "-l", "info", "--without-mingle"
    )
    worker.wait_until(lambda: " ready." in worker.output, "a stock worker")
    return worker


def test_messages_are_those_that_the_canvas_sends(fleet, app, raw_redis, monkeypatch):
    fleet.start_worker(SHOP, "--queues", "model")
    turn = fleet.submit("Go.", TWO_CALLS)
    queue = f"{fleet.prefix}:{{0}}:celery:tools"
    until(lambda: raw_redis.llen(queue) == 2)
    ours = raw_redis.lrange(queue, 0, -1)
    turn.cancel()
    raw_redis.delete(queue)

    # The receipts count the join, so the canvas has no backend to tell.
    monkeypatch.setattr(type(app.backend), "apply_chord", lambda *args, **kwargs: None)
    monkeypatch.setattr(type(app.backend), "ensure_chords_allowed", lambda self: None)
    step = f"{turn.id}-1"
    calls = [
        app.tasks["turnwheel.call"].si(turn.id).set(task_id=f"{step}-{number}", shadow="tool:echo")
        for number in (1, 2)
    ]
    body = app.tasks["turnwheel.step"].si(turn.id).set(task_id=f"{turn.id}-2")
    chord(group(calls, app=app), body, app=app).apply_async(root_id=step, parent_id=step)

    def essence(raw):
        with app.connection_for_read() as connection:
            message = Message(json.loads(raw), channel=connection.default_channel)
        args, kwargs, embedded = message.decode()
        chord_body = embedded.pop("chord")
        names = ("lang", "task", "id", "shadow", "group_index", "root_id", "parent_id", "retries")
        return (
            {name: message.headers[name] for name in (*names, "argsrepr", "kwargsrepr", "ignore_result")},
            (args, kwargs, embedded),
            [chord_body[name] for name in ("task", "args", "kwargs", "immutable")],
            chord_body["options"]["task_id"],
            (
                message.content_type,
                message.properties["correlation_id"],
                message.delivery_info["routing_key"],
            ),
        )

    theirs = raw_redis.lrange(queue, 0, -1)
    assert list(map(essence, ours)) == list(map(essence, theirs))
    for messages in (ours, theirs):
        assert len({json.loads(raw)["headers"]["group"] for raw in messages}) == 1


def test_every_message_delivered_twice_changes_nothing(fleet):
    fleet.start_workers("tests.support.apps.stuttering:runtime", 2)
    script = [
        Reply("Hm.", [Call("refund", {"key": "a"}), *TWO_CALLS[0].calls, Call("refund", {"key": "b"})]),
        "ok",
    ]
    turn = fleet.submit("Go.", script)
    turn.result(timeout=30)
    fleet.effects.wait_for("delivered", count=12)

    assert sorted(fleet.effects.keys("delivered")) == sorted(2 * [receipt.id for receipt in turn.receipts()])
    assert fleet.effects.keys("refund") == ["a", "b"]
    assert len(fleet.model.requests) == 2
    assert {receipt.attempts for receipt in turn.receipts()} == {1}
    assert (len(events_of(turn, "tool.result")), len(events_of(turn, "turn.ended"))) == (4, 1)


def test_a_message_that_vanishes_is_sent_again(fleet, raw_redis):
    turn = fleet.submit("Go.", ["ok"])
    assert raw_redis.delete(f"{fleet.prefix}:{{0}}:celery:turns") == 1
    fleet.start_worker(SHOP)
    assert turn.result(timeout=30).text == "ok"


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_a_stock_worker_runs_and_cancels_turns_and_answers_a_ping(fleet, pool):
    worker = start_stock_worker(fleet, pool)
    limited = [Call("hold_limited", {"key": "open"})] * 2
    fleet.effects.open("open")
    turn = fleet.submit(
        "Go.", [Reply(calls=[*TWO_CALLS[0].calls, *limited, Call("hold_async", {"key": "open"})]), "ok"]
    )
    assert turn.result(timeout=30).text == "ok"
    assert {receipt.status for receipt in calls_of(turn)} == {"completed"}

    ping = subprocess.run([*CELERY, "inspect", "ping"], env=fleet.environ, capture_output=True, text=True)
    assert "pong" in ping.stdout

    held = fleet.submit(
        "Go.", [Reply(calls=[Call("hold_deaf" if pool == "prefork" else "hold", {"key": "k"})])]
    )
    pid = fleet.effects.wait_for("start", "k")["pid"]
    held.cancel()
    if pool == "prefork":
        until(lambda: not psutil.pid_exists(pid))
    else:
        fleet.effects.wait_for("signalled", "k")
    assert fleet.submit("Go.", TWO_CALLS).result(timeout=30)
    assert worker.stop() == 0


def test_a_killed_prefork_child_is_taken_over_by_its_siblings(fleet):
    start_stock_worker(fleet, "prefork")
    turn = fleet.submit("Go.", [Reply(calls=[Call("hold", {"key": "k"})]), "ok"])
    psutil.Process(fleet.effects.wait_for("start", "k")["pid"]).kill()
    turn.result(timeout=30)
    assert (calls_of(turn)[0].status, fleet.effects.keys("start")) == ("unknown", ["k"])


def test_a_revoke_from_outside_settles_a_call_and_the_turn_goes_on(fleet, app):
    fleet.start_worker(SHOP)
    turn = fleet.submit("Go.", [Reply(calls=[Call("hold_idempotent", {"key": "k"})]), "ok"])
    fleet.effects.wait_for("start", "k")
    app.control.revoke(calls_of(turn)[0].id, terminate=True)
    assert turn.result(timeout=30).text == "ok"
    assert (calls_of(turn)[0].status, fleet.effects.keys("start")) == ("unknown", ["k"])
    fleet.effects.wait_for("signalled", "k")


def test_a_revoke_from_outside_cancels_the_turn_of_a_step(fleet, app):
    fleet.start_worker(SHOP)
    turn = fleet.submit("Go.", [Reply("ok", delay=600)])
    request = fleet.model.wait_for_request()
    app.control.revoke(turn.receipts()[0].id, terminate=True)
    assert turn.wait(timeout=30).status == "cancelled"
    assert request.closed.wait(30)


@pytest.mark.skipif(PARTITIONS, reason="the host's own Celery cannot use a cluster")
def test_a_hosts_own_celery_app_is_undisturbed(fleet, redis_server, raw_redis):
    database = redis_server.url
    hosts = {
        "CELERY_BROKER_URL": database,
        "CELERY_RESULT_BACKEND": database,
        "HOST_QUEUE": fleet.prefix + "-host",
    }
    module = "tests.support.apps.host"
    host_worker = fleet.spawn(
        *CELERY[:3],
        "-A",
        f"{module}:host",
        "worker",
        "-P",
        "solo",
        "-l",
        "info",
        "--without-mingle",
        environ=hosts,
    )
    fleet.start_worker(f"{module}:runtime", environ=hosts)
    host_worker.wait_until(lambda: " ready." in host_worker.output, "the host's worker")

    turn = fleet.submit("Go.", [Reply(calls=[Call("send_receipt", {"key": "mail"})]), "ok"])
    turn.result(timeout=30)
    assert fleet.effects.wait_for("host task", "mail")["pid"] == host_worker.pid
    with Celery(broker=database, set_as_current=False) as host:
        assert [list(reply) for reply in host.control.ping(timeout=1)] == [[f"celery@{socket.gethostname()}"]]
    assert "turnwheel." not in host_worker.output
    assert not raw_redis.keys("celery-task-meta-turn_*")


def test_the_hosts_celery_variables_do_not_reach_our_app(fleet, monkeypatch):
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", "memory://")
    monkeypatch.setenv("CELERY_LOADER", "no.such:Loader")
    app = App(WorkerSettings.from_environ(fleet.environ), Runtime())
    assert app.connection_for_read().transport_cls == app.connection_for_write().transport_cls == "redis"
    assert app.backend.as_uri() == "disabled://"
    assert current_app._get_current_object() is not app
