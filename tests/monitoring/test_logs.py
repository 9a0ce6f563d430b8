"""Logs say which turn and receipt a line is about, and never what was said."""

import json
import sys

from tests.support.fleets import calls_of, make_fleet
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Failure, Reply

CHATTY = "tests.support.apps.chatty"
SECRET = "s3cret"
CALLS = [
    Call("talk"),
    Call("talk_async"),
    Call("fail_twice", {"text": SECRET}),
    Call("echo", {"value": SECRET}),
    Call("echo", {SECRET: SECRET}),
    Call("overrun_async", {"key": SECRET}),
    Call("exec", {"code": f"console.log('{SECRET}'); throw new Error('{SECRET}')"}),
    Call("break_the_next_step"),
]


def run_turns(fleet):
    turn = fleet.submit(SECRET, [Reply(SECRET, CALLS), SECRET], instructions=SECRET, metadata={"a": SECRET})
    turn.result(timeout=60)
    fleet.submit(SECRET, [Failure("authentication")]).wait(timeout=30)
    return turn


def assert_no_secret(fleet, output):
    keys = [value for name, value in fleet.model.environ.items() if name.endswith("_KEY")]
    assert keys
    assert [secret for secret in (SECRET, *keys) if secret in output] == []


def test_json_lines_carry_ids_and_no_secret_even_at_debug(real_redis, tmp_path):
    with (
        LocalRedis(tmp_path / "redis", options=["--requirepass", SECRET]) as redis,
        make_fleet(redis.url.replace("//", f"//:{SECRET}@"), tmp_path) as fleet,
    ):
        worker = fleet.start_worker(CHATTY, "--log-level", "debug")
        turn = run_turns(fleet)
        threaded, looped, failed, *_ = calls_of(turn)
        redis.stop()
        worker.wait_until(lambda: "No heartbeat" in worker.output, "the outage to be logged")
        worker.kill()

    assert_no_secret(fleet, worker.output)
    lines = [json.loads(line) for line in worker.output.split("\n")[:-1]]
    ours = {line["message"]: line for line in lines if line.get("turn_id") == turn.id}
    assert ours["from a thread"]["receipt_id"] == threaded.id
    assert ours["from the loop"]["receipt_id"] == looped.id
    raised = ours["The tool fail_twice raised."]
    assert raised["receipt_id"] == failed.id
    assert all(
        part in raised["traceback"] for part in ("in fail_twice", "ValueError", "LookupError: no such shelf")
    )
    broken = ours["A task broke off (internal_error). Its receipt will be recovered."]
    assert broken["traceback"].endswith("\nRuntimeError")


def test_a_stock_workers_log_holds_no_secret_either(fleet):
    arguments = ("worker", "--pool", "threads", "-l", "debug", "--without-mingle")
    worker = fleet.spawn(sys.executable, "-m", "celery", "-A", CHATTY, *arguments)
    worker.wait_until(lambda: " ready." in worker.output, "a stock worker")
    run_turns(fleet)
    assert "LookupError" in worker.output
    assert_no_secret(fleet, worker.output)
