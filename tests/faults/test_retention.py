"""What stays in Redis, and for how long."""

import io
from datetime import UTC, datetime, timedelta

import pytest
from PIL import Image

from tests.support.fleets import SHOP, next_event
from turnwheel import ConflictError, NotFoundError, image_block
from turnwheel.store.tenants import TenantStore
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply

# The fleet's own keys. Their size follows the workers and the work in hand, not the turns that have ended.
FLEET_KEYS = ("meta", "workers", "roster", "offers", "published", "queues", "tally", "celery:_kombu.")
FLEET_KEYS += ("activity:",)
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
    unknown = fleet.submit("Go.", [Reply(calls=[Call("hold", {"key": "cut"})])], labels={"a": "private"})
    fleet.effects.wait_for("start", "cut")
    unknown.cancel()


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


def test_an_index_that_stays_in_use_forgets_the_turns_that_have_expired(fleet, raw_redis):
    fleet.start_worker(SHOP, environ={"TURNWHEEL_TURN_RETENTION_SECONDS": "1"})
    first = fleet.submit("Go.", [Reply(calls=[Call("hold", {"key": "k"})])], tenant="a", labels={"b": "c"})
    fleet.effects.wait_for("start", "k")
    first.cancel()

    def holders():
        fleet.submit("Go.", ["ok"], tenant="a", labels={"b": "c"}).cancel()
        names = (f"{fleet.prefix}:{{0}}:{name}" for name in keys(fleet, raw_redis))
        sets = [name for name in names if raw_redis.type(name) == "zset"]
        return [name for name in sets if first.id in str(raw_redis.zrange(name, 0, -1))]

    assert len(holders()) >= 7
    until(lambda: not holders())
    assert not raw_redis.hexists(f"{fleet.prefix}:{{0}}:indexed", first.id)


def test_deleting_a_tenant_leaves_nothing_of_it_and_all_of_the_others(fleet, raw_redis):
    fleet.start_worker(SHOP)
    name, neighbour = "a*", "ab"
    kept = fleet.submit(picture(), BUSY, tenant=neighbour, session="s", labels={"k": "v"}).result(timeout=30)
    others = traces(fleet, raw_redis)

    fleet.client.set_quota(name, usd_per_day=100, max_running=1)
    for session in ("s", "outlives its turn", None):
        turn = fleet.submit(picture(), BUSY, tenant=name, session=session, request_id=str(session))
        turn.result(timeout=30)
        if session and session != "s":
            raw_redis.delete(
                *(
                    f"{fleet.prefix}:{{0}}:{kind}"
                    for kind in (f"turn:{turn.id}", f"events:{turn.id}", f"request:2:a*:{session}")
                )
            )
    fleet.submit("Go.", [Reply(calls=[Call("wire", {"key": "k"})])], tenant=name, labels={"k": "v"})
    until(lambda: list(fleet.client.calls("waiting")))
    fleet.submit("Go.", [Reply(calls=[Call("hold", {"key": "k"})])], tenant=name, session="s")
    fleet.effects.wait_for("start", "k")
    client = fleet.client.for_tenant(name)
    client.import_session("imported", [{"role": "user", "content": "private"}])
    client.fork_session("s", "forked")
    # More than one script can take.
    for number in range(300):
        fleet.submit("Go.", tenant=name, session="s" if number % 2 else None)
    fleet.submit("Go.", tenant=name, session="later", not_before=datetime.now(UTC) + timedelta(days=1))
    asked = len(fleet.model.requests)

    fleet.client.delete_tenant(name)
    assert traces(fleet, raw_redis) == others
    fleet.effects.wait_for("signalled", "k")
    assert ([report.id for report in fleet.client.turns()], len(fleet.model.requests)) == ([kept.id], asked)
    assert len(fleet.client.for_tenant(neighbour).transcript("s")) > 1
    fleet.submit("Again.", ["ok"], tenant=name, session="s", request_id="s").result(timeout=30)
    assert fleet.model.requests[-1].prompts == ["Again."]


def test_a_tenant_is_gone_at_once_and_workers_finish_for_a_caller_that_died(fleet, raw_redis):
    client, turn = fleet.client.for_tenant("a"), fleet.submit("Go.", tenant="a", session="s")
    TenantStore(client._core.link, "a").begin_deleting()
    assert (list(fleet.client.turns()), client.pending("s")) == ([], [])
    with pytest.raises(NotFoundError):
        turn.report()
    with pytest.raises(ConflictError, match="being deleted"):
        fleet.submit("Go.", tenant="a")
    with pytest.raises(ConflictError, match="being deleted"):
        client.import_session("t", [{"role": "user", "content": "Hi."}])

    fleet.start_worker(SHOP)
    until(lambda: not traces(fleet, raw_redis))
    assert not fleet.model.requests
