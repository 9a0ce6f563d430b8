"""What stays in Redis, and for how long."""

import io

from PIL import Image

from tests.support.fleets import SHOP, next_event
from turnwheel import image_block
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply

# The fleet's own keys. Their size follows the workers and the work in hand, not the turns that have ended.
FLEET_KEYS = ("meta", "workers", "roster", "offers", "queues", "tally", "celery:_kombu.")
CELL = Call("exec", {"code": "store('k', 1); return await tools.echo({value: 'private'})"})
BUSY = [Reply(["pri", "vate"], [Call("echo", {"value": "private"}), CELL], reasoning="private"), "private"]


def picture():
    encoded = io.BytesIO()
    Image.new("RGB", (4, 4)).save(encoded, "PNG")
    return [{"type": "text", "text": "private"}, image_block(encoded.getvalue())]


def keys(fleet, raw_redis):
    names = (
        key.removeprefix(f"{fleet.prefix}:{{0}}:")
        for key in raw_redis.scan_iter(f"{fleet.prefix}:{{0}}:*", count=1000)
    )
    return {name for name in names if not name.startswith(FLEET_KEYS)}


def traces(fleet, raw_redis):
    return {name for name in keys(fleet, raw_redis) if not name.startswith(("offer:", "toolset:"))}


def run_busy_turns(fleet):
    for session in (None, "s", "s"):
        fleet.submit(picture(), BUSY, session=session, request_id=None if session else "id").result(
            timeout=30
        )
    cancelled = fleet.submit(picture(), [Reply(calls=[Call("wire", {"key": "k"})])], session="s")
    behind = fleet.submit(picture(), session="s")
    next_event(cancelled, "turn.waiting")
    behind.cancel()
    cancelled.cancel()


def test_once_turns_have_ended_every_key_has_an_owner_or_an_expiry(fleet, raw_redis):
    fleet.start_worker(SHOP)
    run_busy_turns(fleet)
    days = {
        name: round(raw_redis.ttl(f"{fleet.prefix}:{{0}}:{name}") / 86_400)
        for name in traces(fleet, raw_redis)
    }
    assert set(days.values()) == {7, 30}
    assert days["session:0::s"] == 30
    assert all(raw_redis.ttl(f"{fleet.prefix}:{{0}}:{name}") > 0 for name in keys(fleet, raw_redis))


def test_after_the_retention_time_nothing_remains(fleet, raw_redis):
    brief = {"TURNWHEEL_TURN_RETENTION_SECONDS": "1", "TURNWHEEL_SESSION_RETENTION_SECONDS": "2"}
    fleet.start_worker(SHOP, environ=brief)
    run_busy_turns(fleet)
    until(lambda: not traces(fleet, raw_redis))


def test_nothing_that_a_live_session_needs_expires(fleet, raw_redis):
    brief = {"TURNWHEEL_TURN_RETENTION_SECONDS": "1", "TURNWHEEL_SESSION_RETENTION_SECONDS": "3"}
    fleet.start_worker(SHOP, environ=brief)
    fleet.submit(picture(), BUSY, session="s").result(timeout=30)
    cell = Call("exec", {"code": "await tools.wire({key: 'k'}); return load('k')"})
    waiting = fleet.submit("Again.", [Reply(calls=[cell]), "ok"], session="s")
    receipt_id = next_event(waiting, "turn.waiting").data["calls"][0]["receipt_id"]
    fleet.submit("A clock.", ["ok", "ok"], session="idle").result(timeout=30)
    until(lambda: "session:0::idle" not in keys(fleet, raw_redis))

    waiting.approve(receipt_id)
    waiting.result(timeout=30)
    last = fleet.model.requests[-1]
    assert last.results[0].json == 1
    assert last.body["messages"][0]["content"][1]["type"] == "image"


def test_deleting_a_session_leaves_nothing_of_it(fleet, raw_redis):
    fleet.start_worker(SHOP)
    fleet.submit(picture(), BUSY, session="s", request_id="id").result(timeout=30)
    cell = Call("exec", {"code": "await Promise.all([tools.hold({key: 'k'}), tools.wire({key: 'k'})])"})
    fleet.submit("Again.", [Reply(calls=[cell])], session="s")
    fleet.submit(picture(), session="s")
    fleet.effects.wait_for("start", "k")

    fleet.client.delete_session("s")
    assert traces(fleet, raw_redis) == set()
    fleet.workers[0].stop()
    assert traces(fleet, raw_redis) == set()
