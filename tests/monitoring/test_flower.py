"""Stock Flower, watching real workers, as its HTTP API shows them."""

import json
import os
import sys

import pytest

from tests.support.features import in_order
from tests.support.fleets import SHOP, calls_of, make_fleet
from tests.support.monitoring import get_if_listening, http
from turnwheel_worker import Runtime
from turnwheel_worker.core.celery_app.app import App
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.plumbing.local.process import free_port, until
from turnwheel_worker.testing import Call, Failure, Reply

if not os.environ.get("CI"):
    pytest.importorskip("flower")

CELERY = (sys.executable, "-m", "celery", "-A", "tests.support.apps.shop")


class Flower:
    def __init__(self, fleet):
        self.fleet = fleet
        port = free_port()
        self.url = f"http://ops:test@127.0.0.1:{port}/api"
        command = (*CELERY, "flower", "--address=127.0.0.1", f"--port={port}", "--basic-auth=ops:test")
        process = fleet.spawn(*command)
        process.wait_until(lambda: get_if_listening(f"{self.url}/tasks"), "Flower")

    def get(self, path):
        return http.get(f"{self.url}/{path}").raise_for_status().json()

    def start_worker(self, name, *arguments):
        worker = self.fleet.start_worker(SHOP, "--name", name, *arguments)
        until(lambda: self.get("workers?status=1").get(name), what="Flower to hear of the worker")
        # Flower does this too, but only every five seconds.
        self.fleet.celery.control.enable_events(destination=[name], reply=True, timeout=30)
        return worker

    def task(self, id, state):
        """Wait until the task has this state, and the worker's own events of it have arrived."""

        def found():
            task = self.get("tasks").get(id)
            return task and task["state"] == state and task["started"] and task

        return until(found, what=f"{id} to be {state}")

    def revoke(self, id):
        http.post(f"{self.url}/task/revoke/{id}?terminate=true").raise_for_status()


@pytest.fixture(scope="module")
def watcher(redis_server, tmp_path_factory):
    with (
        make_fleet(redis_server.url, tmp_path_factory.mktemp("flower")) as fleet,
        App(WorkerSettings.from_environ(fleet.environ), Runtime()) as fleet.celery,
    ):
        flower = Flower(fleet)
        flower.start_worker("models@test", "--queues", "model")
        flower.tools = None
        yield flower


@pytest.fixture
def flower(watcher):
    """With one worker for models, and one for tools that a test may kill."""
    if watcher.tools is None or watcher.tools.exit_code is not None:
        watcher.tools = watcher.start_worker(f"tools-{len(watcher.fleet.workers)}@test", "--queues", "tools")
    watcher.fleet.effects.clear()
    return watcher


def run(flower, *calls):
    return flower.fleet.submit("Go.", [Reply(calls=calls), "ok"])


def test_each_step_and_call_shows_under_its_receipt_id_without_its_content(flower):
    script = [
        Reply("SECRET reply", [Call("echo", {"value": "SECRET"}), Call("fail", {"message": "SECRET"})]),
        Reply(calls=[Call("exec", {"code": "return await tools.echo({value: 'SECRET'})"})]),
        "SECRET answer",
    ]
    turn = flower.fleet.submit("SECRET prompt", script, instructions="SECRET", session="SECRET")
    turn.result(timeout=30)

    assert len(turn.receipts()) == 7
    for receipt in turn.receipts():
        task = flower.task(receipt.id, "FAILURE" if receipt.name == "fail" else "SUCCESS")
        assert task["name"] == f"{receipt.kind}:{receipt.name}"
        assert task["args"] == f"('{turn.id}',)"
        assert task["worker"] == receipt.worker
        assert task["runtime"] == pytest.approx((receipt.ended_at - receipt.started_at).total_seconds())
        assert "SECRET" not in json.dumps(flower.get(f"task/info/{receipt.id}"))


def test_a_sub_agents_tasks_are_in_its_roots_tree(flower):
    worker = flower.fleet.start_worker("tests.support.apps.teams:runtime", "--name", "team@test")
    flower.fleet.celery.control.enable_events(destination=["team@test"], reply=True, timeout=30)
    asking = Reply(calls=[Call("leaf", {"task": "Help."})])
    turn = flower.fleet.submit("Go.", in_order(asking, "Helped.", "Done."), agent="boss")
    turn.result(timeout=30)
    task = flower.task(f"{turn.children()[0].id}-1", "SUCCESS")
    assert task["parent_id"] == task["root_id"] == f"{turn.id}-1"
    worker.stop()


def test_failed_and_unknown_work_shows_as_failure(flower):
    turn = run(flower, Call("overrun_async", {"key": "k"}), Call("exec", {"code": "throw new Error('no')"}))
    turn.result(timeout=30)
    assert [flower.task(call.id, "FAILURE")["exception"] for call in calls_of(turn)] == [
        "Unsuccessful('unknown')",
        "Unsuccessful('failed')",
    ]
    refused = flower.fleet.submit("Go.", [Failure("authentication")])
    flower.task(refused.wait(timeout=30).id + "-1", "FAILURE")


def test_a_step_that_is_retried_ends_as_a_success(flower):
    answers = iter([Failure("rate_limit", retry_after=0.01), "ok"])
    turn = flower.fleet.submit("Go.", lambda request: next(answers))
    turn.result(timeout=30)
    assert until(lambda: flower.task(f"{turn.id}-1", "SUCCESS")["retried"])


def test_a_cancelled_turn_leaves_its_cell_and_its_running_and_queued_calls_failed(flower):
    code = "await Promise.all(['a', 'b'].map(key => tools.hold_limited({key})))"
    turn = run(flower, Call("exec", {"code": code}))
    flower.fleet.effects.wait_for("start", "a")
    cell, running, queued = calls_of(turn)
    flower.task(running.id, "STARTED")

    def has_inspected_both():
        """Flower gives workers a second to answer, and keeps what it has heard."""
        workers = flower.get("workers?refresh=1")
        return all("active_queues" in workers.get(name, ()) for name in ("models@test", running.worker))

    until(has_inspected_both, what="both workers to answer Flower")
    lengths = {queue["name"]: queue["messages"] for queue in flower.get("queues/length")["active_queues"]}
    assert lengths == {"turns": 0, "steps": 0, "tools": 0, "tools/hold_limited": 1}

    turn.cancel()
    for receipt in (cell, running):
        assert flower.task(receipt.id, "FAILURE")["exception"] == "Unsuccessful('unknown')"
    task = until(lambda: (task := flower.get("tasks").get(queued.id)) and task["failed"] and task)
    assert (task["state"], task["name"], task["exception"]) == (
        "FAILURE",
        "tool:hold_limited",
        "Unsuccessful('cancelled')",
    )


def test_a_duplicate_changes_neither_outcome_nor_run_time(flower):
    turn = run(flower, Call("fail", {"message": "no"}), Call("echo", {"value": 1}))
    turn.result(timeout=30)
    for call, state in zip(calls_of(turn), ("FAILURE", "SUCCESS"), strict=True):
        before = flower.task(call.id, state)
        flower.fleet.celery.send_task("turnwheel.call", [turn.id], task_id=call.id, shadow=before["name"])
        until(lambda: flower.task(call.id, state)["started"] > before["started"])  # noqa: B023
        # The worker's events are in order, so the duplicate's are in once a later task's are.
        later = run(flower, Call("echo", {"value": 2}))
        flower.task(f"{later.result(timeout=30).id}-1-1", "SUCCESS")
        assert flower.task(call.id, state)["runtime"] == before["runtime"]


def test_revoking_a_started_call_settles_it_and_the_turn_goes_on(flower):
    turn = run(flower, Call("hold", {"key": "k"}))
    flower.fleet.effects.wait_for("start", "k")
    flower.revoke(flower.task(calls_of(turn)[0].id, "STARTED")["uuid"])
    assert turn.result(timeout=30).text == "ok"
    assert calls_of(turn)[0].status == "unknown"
    flower.task(calls_of(turn)[0].id, "FAILURE")
    flower.fleet.effects.wait_for("signalled", "k")


def test_a_revoked_cell_that_waits_for_its_calls_never_goes_on(flower):
    turn = run(flower, Call("exec", {"code": "await tools.hold({key: 'k'}); await tools.refund({key: 'r'})"}))
    flower.fleet.effects.wait_for("start", "k")
    cell = flower.task(calls_of(turn)[0].id, "STARTED")
    flower.revoke(cell["uuid"])
    revoked = flower.fleet.celery.control.inspect([cell["worker"]], timeout=30).revoked
    until(lambda: cell["uuid"] in revoked()[cell["worker"]])
    flower.fleet.effects.open("k")
    assert turn.result(timeout=30).text == "ok"
    assert flower.task(cell["uuid"], "FAILURE")["exception"] == "Unsuccessful('unknown')"
    assert not flower.fleet.effects.rows("refund")


def test_revoking_a_started_step_cancels_its_turn(flower):
    turn = flower.fleet.submit("Go.", [Reply("ok", delay=600)])
    flower.revoke(flower.task(f"{turn.id}-1", "STARTED")["uuid"])
    assert turn.wait(timeout=30).status == "cancelled"
    flower.task(f"{turn.id}-1", "FAILURE")


def test_a_killed_worker_leaves_no_task_started(flower):
    turn = run(flower, Call("hold", {"key": "lost"}), Call("hold", {"key": "done"}))
    flower.fleet.effects.wait_for("start", count=2)
    lost, done = (flower.task(call.id, "STARTED")["uuid"] for call in calls_of(turn))
    flower.fleet.effects.open("done")
    # At once, before the worker's next batch of events.
    until(lambda: calls_of(turn)[1].status == "completed")
    flower.tools.kill()
    assert flower.task(lost, "FAILURE")["exception"] == "Unsuccessful('unknown')"
    flower.task(done, "SUCCESS")
