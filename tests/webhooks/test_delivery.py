"""Signed deliveries, at least once."""

import sys
import time
from datetime import datetime

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.fleets import SHOP
from tests.support.receivers import NEXT_SECRET, SECRET
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.store.outbox import LEASE_SECONDS
from turnwheel_worker.testing import Call, Reply


def test_the_official_library_verifies_a_waiting_turn_and_its_ending(fleet, receiver):
    rotating = {"TURNWHEEL_WEBHOOK_SECRET": f"{NEXT_SECRET}, {SECRET}"}
    fleet.start_worker(SHOP, environ=receiver.environ | rotating)
    input = {"order": 2**70 + 1, "tags": [], "note": "é\n😀"}
    turn = fleet.submit(
        "Go.", [Reply(calls=[Call("ask", input)]), "ok"], client_tools=[{"name": "ask"}], session="a/é b"
    )
    [call] = receiver.wait_for(1)[0].data["calls"]
    assert (call["input"], call["waits_for"]) == (input, "answer")
    turn.answer(call["receipt_id"], "yes")

    events = [event for event in turn.events(timeout=30) if event.type in ("turn.waiting", "turn.ended")]
    for request, event in zip(receiver.wait_for(2), events, strict=True):
        assert (request.path, request.id) == ("/hook?key=s3cret", f"{turn.id}_{event.cursor}")
        about = {
            "turn_id": turn.id,
            "session": "a/é b",
            "request_id": None,
            "cursor": event.cursor,
        }
        for secret in (SECRET, NEXT_SECRET):
            payload = Webhook(secret).verify(request.body, request.headers)
            assert (payload["type"], payload["data"]) == (event.type, about | event.data)
        assert datetime.fromisoformat(payload["timestamp"]) >= turn.report().created_at
        with pytest.raises(WebhookVerificationError):
            Webhook(SECRET).verify(request.body + b" ", request.headers)


def test_two_workers_send_each_of_many_endings_once(fleet, receiver, raw_redis, keys):
    fleet.start_workers(SHOP, 2, environ=receiver.environ)
    turns = [fleet.submit("Go.", ["ok"]) for _ in range(100)]
    receiver.wait_for(100)
    until(lambda: not raw_redis.exists(keys.outbox))
    assert sorted(request.data["turn_id"] for request in receiver.requests) == sorted(t.id for t in turns)


def test_failures_are_retried_with_the_same_id_and_body_and_no_redirect_is_followed(fleet, receiver):
    worker = fleet.start_worker(SHOP, environ=receiver.environ)
    receiver.answer_in_order([307, ("Location", "/elsewhere")], [429, ("Retry-After", "2")], [200])
    fleet.submit("Go.", ["ok"])
    requests = receiver.wait_for(3)
    assert len({(request.path, request.id, request.body) for request in requests}) == 1
    _, limited, last = (int(request.headers["webhook-timestamp"]) for request in requests)
    assert last - limited >= 2
    Webhook(SECRET).verify(requests[-1].body, requests[-1].headers)
    assert "attempt 1: HTTP 307" in worker.output
    assert "s3cret" not in worker.output


def test_a_stock_worker_sends_the_urls_secrets_and_logs_none(fleet, receiver):
    url = receiver.environ["TURNWHEEL_WEBHOOK_URL"].replace("//", "//ann:p%40ss@")
    celery = (sys.executable, "-m", "celery", "-A", SHOP.partition(":")[0], "worker", "-P", "threads")
    worker = fleet.spawn(*celery, "-l", "info", environ=receiver.environ | {"TURNWHEEL_WEBHOOK_URL": url})
    receiver.answer_in_order([500], [204])
    fleet.submit("Go.", ["ok"])
    request = receiver.wait_for(2)[1]
    assert (request.path, request.headers["authorization"]) == ("/hook?key=s3cret", "Basic YW5uOnBAc3M=")
    assert "failed on attempt 1" in worker.output
    assert "s3cret" not in worker.output


def test_a_delivery_and_its_count_of_attempts_survive_a_killed_worker(fleet, receiver):
    first = fleet.start_worker(SHOP, environ=receiver.environ)
    receiver.respond = lambda request: [500] if len(receiver.requests) != 2 else receiver.hang(request)
    fleet.submit("Go.", ["ok"])
    receiver.wait_for(2)
    first.kill()

    second = fleet.start_worker(SHOP, environ=receiver.environ)
    second.wait_until(lambda: "after attempt 3" in second.output, "the last attempt")
    # The attempt that the kill interrupted does not count.
    assert len(receiver.requests) == 4
    assert len({request.id for request in receiver.requests}) == 1


def test_a_slow_reply_holds_up_nothing_and_keeps_its_lease(fleet, receiver, raw_redis, keys):
    one_slot = {"TURNWHEEL_MODEL_SLOTS": "1", "TURNWHEEL_WEBHOOK_TIMEOUT_SECONDS": "100"}
    fleet.start_worker(SHOP, "--concurrency", "1", environ=receiver.environ | one_slot)
    receiver.respond = receiver.hang
    fleet.submit("Go.", [Reply(calls=[Call("echo", {"value": 1})]), "ok"])
    receiver.wait_for(1)
    [slow] = raw_redis.zrange(keys.outbox, 0, -1)
    first_lease_ends = (time.time() + LEASE_SECONDS) * 1000

    # Even a reply whose body never comes is a success.
    receiver.answer_in_order([200, ("Content-Length", "10")])
    for _ in range(5):
        fleet.submit("Go.")
    receiver.wait_for(6)
    until(
        lambda: raw_redis.zcard(keys.outbox) == 1 and raw_redis.zscore(keys.outbox, slow) > first_lease_ends
    )
    receiver.released.set()
    until(lambda: not raw_redis.exists(keys.outbox))
    assert len(receiver.requests) == 6


def test_a_turn_that_ends_while_no_worker_runs_is_announced_by_the_next(fleet, receiver):
    assert fleet.start_worker(SHOP, environ=receiver.environ).stop() == 0
    fleet.submit("Go.").cancel()
    fleet.start_worker(SHOP, environ=receiver.environ)
    assert receiver.wait_for(1)[0].data["status"] == "cancelled"
