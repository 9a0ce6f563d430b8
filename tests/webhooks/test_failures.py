"""Deliveries that fail for good, and what is left behind."""

import json
import sys

import pytest

from tests.support.fleets import SHOP
from tests.support.receivers import SECRET
from turnwheel import ConfigurationError
from turnwheel_worker.inbound.cli.common import ExitCode
from turnwheel_worker.outbound.webhooks.settings import WebhookSettings
from turnwheel_worker.plumbing.local.process import free_port, until


def command(fleet, *arguments, exit_code=0):
    process = fleet.spawn(sys.executable, "-m", "turnwheel_worker", "webhooks", *arguments)
    assert process.wait() == exit_code, process.output
    return process.output


def wait_for_failures(worker, count):
    worker.wait_until(lambda: worker.output.count("Gave up") >= count, "webhooks to fail")


def test_a_final_failure_is_logged_counted_listed_and_can_be_sent_again(fleet, receiver, raw_redis, keys):
    worker = fleet.start_worker(SHOP, environ=receiver.environ)
    receiver.answer_in_order([500])
    turn = fleet.submit("Go.", ["ok"])
    wait_for_failures(worker, 1)
    id = receiver.requests[0].id
    [line] = [json.loads(line) for line in worker.output.splitlines() if "Gave up" in line]
    assert (line["level"], id in line["message"], len(receiver.requests)) == ("error", True, 3)
    assert raw_redis.hget(keys.tally, "webhook failed") == "1"
    assert raw_redis.pttl(keys.undelivered) > 0

    [failure] = json.loads(command(fleet, "--json"))
    del failure["failed_at"]
    assert failure == {"id": id, "turn_id": turn.id, "type": "turn.ended", "attempts": 3, "error": "HTTP 500"}
    assert id in command(fleet)
    command(fleet, "--retry", f"{turn.id}_1-0", exit_code=ExitCode.NOT_FOUND)

    receiver.answer_in_order([500], [204])
    command(fleet, "--retry", id)
    until(lambda: raw_redis.hget(keys.tally, "webhook delivered") == "1")
    assert [request.id for request in receiver.requests] == [id] * 5
    assert json.loads(command(fleet, "--json")) == []


def test_gone_is_final_at_once_and_all_failures_can_be_sent_again(fleet, receiver):
    worker = fleet.start_worker(SHOP, environ=receiver.environ)
    receiver.answer_in_order([410], [410], [204])
    for count in (1, 2):
        fleet.submit("Go.", ["ok"])
        wait_for_failures(worker, count)
    ids = [request.id for request in receiver.requests]
    assert json.loads(command(fleet, "--retry", "all", "--json")) == {"queued": ids}
    assert {request.id for request in receiver.wait_for(4)[2:]} == set(ids)


def test_an_endpoint_that_never_answers_times_out(fleet, receiver):
    worker = fleet.start_worker(SHOP, environ=receiver.environ | {"TURNWHEEL_WEBHOOK_TIMEOUT_SECONDS": "0.1"})
    receiver.respond = receiver.hang
    fleet.submit("Go.", ["ok"])
    wait_for_failures(worker, 1)
    assert "after attempt 3: no reply in 0.1 s" in worker.output


def test_a_retry_past_the_turns_retention_is_a_failure_and_leaves_nothing(fleet, receiver, raw_redis, keys):
    environ = {
        "TURNWHEEL_WEBHOOK_URL": f"http://127.0.0.1:{free_port()}/s3cret",
        "TURNWHEEL_WEBHOOK_RETRY_SECONDS": "600",
        "TURNWHEEL_TURN_RETENTION_SECONDS": "3",
    }
    worker = fleet.start_worker(SHOP, environ=receiver.environ | environ)
    turn = fleet.submit("Go.", ["ok"])
    wait_for_failures(worker, 1)
    assert "after attempt 1: ConnectError" in worker.output
    assert "s3cret" not in worker.output
    until(lambda: not raw_redis.exists(keys.outbox, keys.undelivered, keys.turn + turn.id))


def test_deleting_a_session_takes_its_webhooks_with_it(fleet, receiver, raw_redis, keys):
    worker = fleet.start_worker(SHOP, environ=receiver.environ | {"TURNWHEEL_WEBHOOK_RETRY_SECONDS": "600"})
    receiver.answer_in_order([410], [500])
    fleet.submit("Go.", ["ok"], session="s")
    wait_for_failures(worker, 1)
    turn = fleet.submit("Again.", session="s")
    worker.wait_until(lambda: "HTTP 500" in worker.output, "a retry to be planned")
    assert raw_redis.exists(keys.outbox, keys.undelivered) == 2
    fleet.client.delete_session("s")
    assert not raw_redis.exists(keys.outbox, keys.undelivered, keys.turn + turn.id)


def test_webhooks_go_off_only_when_no_worker_has_had_a_url_for_long(fleet, receiver, raw_redis, keys):
    sender = fleet.start_worker(SHOP, environ=receiver.environ)
    other = fleet.start_worker(SHOP, environ={"TURNWHEEL_WEBHOOK_ABANDON_SECONDS": "2"})
    until(lambda: raw_redis.hexists(keys.meta, "webhooks_unserved_since"))
    until(lambda: not raw_redis.hexists(keys.meta, "webhooks_unserved_since"))
    assert raw_redis.hexists(keys.meta, "webhooks")

    sender.kill()
    fleet.submit("Go.", ["ok"]).cancel()
    other.wait_until(lambda: "Webhooks are off; 1 were dropped" in other.output, "webhooks to go off")
    fleet.submit("Go.").cancel()
    assert not raw_redis.exists(keys.outbox)


def test_a_worker_with_a_url_and_no_secret_does_not_start(fleet, receiver):
    environ = receiver.environ | {"TURNWHEEL_WEBHOOK_SECRET": ""}
    worker = fleet.spawn(sys.executable, "-m", "turnwheel_worker", "worker", SHOP, environ=environ)
    assert worker.wait() == ExitCode.BAD_CONFIGURATION
    assert "needs TURNWHEEL_WEBHOOK_SECRET" in worker.output


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("URL", "ftp://127.0.0.1/s3cret"),
        ("SECRET", "s3cret" * 8),
        ("SECRET", "whsec_s3cret00"),
        ("SECRET", f"{SECRET},whsec_{'s3cret!!' * 8}"),
        ("RETRY_SECONDS", "1,,2"),
    ],
)
def test_a_bad_setting_is_named_but_no_secret_is_shown(name, value):
    with pytest.raises(ConfigurationError, match=f"TURNWHEEL_WEBHOOK_{name} must be") as caught:
        WebhookSettings.from_environ({f"TURNWHEEL_WEBHOOK_{name}": value})
    assert "s3cret" not in str(caught.value)
