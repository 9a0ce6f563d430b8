"""`isolated=True`, and calls that never reach their function."""

import os
import signal
import sys

import psutil
import pytest

from tests.support.features import afresh
from tests.support.fleets import calls_of, make_fleet
from tests.support.hasty import HOOKED, ask, has_ended, outcome
from turnwheel_worker.plumbing.local.process import until

HOLDING = "tests.support.apps.holding:runtime"


@pytest.fixture(scope="module")
def running(redis_server, tmp_path_factory):
    with make_fleet(redis_server.url, tmp_path_factory.mktemp("isolated")) as fleet:
        fleet.start_worker(HOOKED)
        yield fleet


@pytest.fixture
def one(running):
    """One worker, which must survive every test."""
    with afresh(running) as fleet:
        yield fleet
    assert fleet.workers[0].exit_code is None


def spawn_a_family(fleet):
    turn = ask(fleet, "apart", do="spawn")
    child = fleet.effects.wait_for("spawned", count=2)["pid"]
    return turn, [child, *fleet.effects.keys("spawned")]


def test_the_child_has_its_own_lifespan_and_hook_and_stays_warm(one):
    first, second = (outcome(ask(one, "apart", do="nothing")).result for _ in range(2))
    pid = first["pid"]
    assert pid != one.workers[0].pid
    assert first == second == {"pid": pid, "deps": pid, "hook": pid, "metadata": {"a": 1}}


def test_a_crash_costs_only_its_call(one):
    neighbour = ask(one, "apart", do="hold")
    one.effects.wait_for("start", "apart")
    crashed = outcome(ask(one, "apart", do="crash"))
    assert (crashed.status, "its process crashed (signal 9" in crashed.result) == ("unknown", True)
    one.effects.open("apart")
    assert outcome(neighbour).status == "completed"


@pytest.mark.parametrize(
    ("do", "message"),
    [("exit", "SystemExit(3)"), ("raise", "postgres://shop:[redacted]@db/shop"), ("pay", "has paid already")],
)
def test_errors_are_those_of_any_call(one, do, message):
    call = outcome(ask(one, "apart", do=do))
    assert (call.status, message in call.result) == ("failed", True)


def test_a_cancel_kills_the_child_and_what_it_started(one):
    turn, family = spawn_a_family(one)
    turn.cancel()
    until(lambda: all(map(has_ended, family)))


def test_a_timeout_kills_the_child(one):
    assert "it timed out 0.5 s" in outcome(ask(one, "apart_blocking", key="k")).result
    until(lambda: has_ended(one.effects.rows("start")[0]["pid"]))


def test_the_loss_of_an_idle_child_or_of_the_fork_server_costs_no_call(one):
    for victim in (lambda pid: pid, lambda pid: psutil.Process(pid).ppid()):
        child = outcome(ask(one, "apart", do="nothing")).result["pid"]
        os.kill(pid := victim(child), signal.SIGKILL)
        until(lambda pid=pid: has_ended(pid))
        assert outcome(ask(one, "apart", do="nothing")).result["pid"] != child
        assert has_ended(child)


def test_children_do_not_share_a_connection_that_their_module_opened(fleet):
    fleet.start_worker(HOLDING, environ={"TEST_HOLDS": "connection"})
    child, client = outcome(ask(fleet, "identify")).result
    os.kill(child, signal.SIGKILL)
    until(lambda: not psutil.pid_exists(child))
    assert outcome(ask(fleet, "identify")).result[1] != client


def test_a_child_has_the_threads_that_its_module_started(fleet):
    fleet.start_worker(HOLDING, environ={"TEST_HOLDS": "thread"})
    assert outcome(ask(fleet, "has_helper")).result is True


def test_a_default_timeout_for_sockets_does_not_break_a_childs_connection(fleet):
    fleet.start_worker(HOLDING, environ={"TEST_HOLDS": "timeout"})
    assert [outcome(ask(fleet, "default_timeout")).result for _ in range(3)] == [60] * 3


def test_children_of_a_plain_module_are_spared_its_import(one):
    child = psutil.Process(outcome(ask(one, "apart", do="nothing")).result["pid"])
    assert outcome(ask(one, "apart", do="name the importer")).result == child.ppid()


@pytest.mark.parametrize("name", ["backtrack", "apart_blocking"])
def test_a_call_that_times_out_in_the_hook_is_known_not_to_have_run(one, name):
    call = outcome(ask(one, name, key="held by the hook"))
    assert (call.status, call.result[:25]) == ("failed", "This call was not started")
    assert not one.effects.rows("start")


def held_in_the_hook(fleet, name="hold"):
    """Waits until Redis knows."""
    turn = ask(fleet, name, key="held by the hook")
    fleet.effects.wait_for("hook")
    until(lambda: calls_of(turn)[0].started_at is None)
    return turn


@pytest.mark.parametrize("name", ["hold", "apart"])
def test_a_call_that_is_cancelled_in_the_hook_is_not_unknown(one, name):
    turn = held_in_the_hook(one, name)
    turn.cancel()
    assert calls_of(turn)[0].status == "cancelled"


def test_a_call_that_the_hook_has_let_through_is_unknown_if_it_is_cancelled(one):
    turn = held_in_the_hook(one)
    one.effects.open("hook")
    one.effects.wait_for("start")
    turn.cancel()
    one.effects.open("held by the hook")
    assert calls_of(turn)[0].status == "unknown"


def test_children_die_with_their_worker_and_what_it_had_not_started_is_sent_again(fleet):
    worker = fleet.start_worker(HOOKED)
    held = held_in_the_hook(fleet)
    _, family = spawn_a_family(fleet)
    family += [each.pid for each in psutil.Process(worker.pid).children()]
    worker.kill()
    until(lambda: all(map(has_ended, family)))

    for gate in ("hook", "held by the hook"):
        fleet.effects.open(gate)
    fleet.start_worker(HOOKED)
    assert (outcome(held).status, outcome(held).attempts) == ("completed", 1)


def test_a_stopping_worker_hands_back_what_has_not_started_and_its_children_leave_their_lifespans(fleet):
    worker = fleet.start_worker(HOOKED, environ={"TURNWHEEL_GRACE_SECONDS": "0.1"})
    fleet.effects.open("no more lifespans")
    call = outcome(ask(fleet, "apart", do="nothing"))
    assert (call.status, "could not be started" in call.result) == ("failed", True)
    assert "The port is taken" in worker.output

    fleet.effects.clear()
    child = outcome(ask(fleet, "apart", do="nothing")).result["pid"]
    held = ask(fleet, "hold", key="held by the hook")
    fleet.effects.wait_for("hook")
    assert worker.stop() == 0
    assert {row["pid"] for row in fleet.effects.rows("leave")} == {worker.pid, child}
    assert [(call.status, call.attempts) for call in calls_of(held)] == [("queued", 0)]


@pytest.mark.parametrize("pool", ["prefork", "threads", "solo"])
def test_on_stock_celery(fleet, pool):
    celery = (sys.executable, "-m", "celery", "-A", HOOKED.partition(":")[0])
    fleet.spawn(*celery, "worker", "--pool", pool, "--concurrency", "1", "--without-mingle")
    assert "its process crashed" in outcome(ask(fleet, "apart", do="crash")).result
    turn, family = spawn_a_family(fleet)
    turn.cancel()
    until(lambda: all(map(has_ended, family)))
