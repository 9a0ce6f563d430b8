"""The order in which waiting work gets a slot or a share of a rate. The test is the worker, and the clock."""

from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from itertools import count

import pytest

from tests.machine.model import PLAIN_TOOLS, Claim
from tests.machine.rig import QUEUES, Rig, planned
from turnwheel import OverloadedError
from turnwheel.plumbing.jsontext import dumps, loads
from turnwheel.store.keys import turn_of
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.store.grants import Attempt, Failure, NotGranted
from turnwheel_worker.store.intake import Intake

MODEL, WORKER = "anthropic/claude-sonnet-5", "worker#0"
MODEL_QUEUES = [queue for queue in QUEUES if queue != "tools"]
NOTIFY, WIRE = (next(tool for tool in PLAIN_TOOLS if tool.name == name) for name in ("notify", "wire"))
DONE = {"status": "completed", "stop_reason": "end_turn"}


class Desk:
    def __init__(self, rig):
        self.rig, self.work, self.names, self._serial = rig, rig.work(WORKER), {}, count(1)
        rig.reset()
        rig.enrol(WORKER)
        rig.beat(WORKER)

    def submit(self, name, times=1, tenant=None, **options):
        for _ in range(times):
            self.names[turn_id := f"turn_{next(self._serial):024x}"] = name
            self.rig.submit(turn_id, {"input": "Go.", "model": MODEL, **options}, tenant)
        return turn_id

    def has_work(self, queues):
        keys = self.rig.keys
        return self.rig.raw.exists(*(start + queue for start in (keys.celery, keys.bell) for queue in queues))

    def start(self, queues=MODEL_QUEUES):
        """One slot comes free. Gives the claim that fills it, if any does."""
        while self.has_work(queues):
            for message in Intake(self.rig.link).pop(queues, 1)[1]:
                claim = Claim(loads(message)["headers"]["id"], f"{next(self._serial):016x}", WORKER)
                if not isinstance(self.work.claim_calls([claim])[0], NotGranted):
                    return claim
        return None

    def started(self, slots, queues=MODEL_QUEUES):
        return [claim and self.name_of(claim) for claim in (self.start(queues) for _ in range(slots))]

    def name_of(self, claim):
        return self.names[turn_of(claim.receipt_id)]

    def respond(self, claim, calls=()):
        plans = [planned(tool, key) for key, tool in enumerate(calls)]
        self.work.commit_step(
            claim, Attempt(), status="completed", calls=plans, ending=None if calls else DONE
        )

    def pass_time(self, milliseconds):
        self.rig.pass_time(milliseconds)
        for timer in self.rig.beat(WORKER).timers:
            self.rig.fire(timer)

    def blocked_by(self, turn_id):
        return self.rig.turns.report(turn_id)[0].blocked_by


@pytest.fixture(scope="module")
def url(real_redis, tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("shares"), options=("--appendonly", "no")) as server:
        yield server.url


@pytest.fixture
def desk(url, monkeypatch):
    with closing(Rig(url, monkeypatch, smallest_budget=False)) as rig:
        yield Desk(rig)


def test_an_interactive_turn_gets_the_next_slot_even_before_a_batchs_started_turns(desk):
    desk.submit("batch", 100, priority="batch")
    running = [desk.start() for _ in range(20)]
    for claim in running:
        desk.work.commit_step(claim, Attempt(), status="completed")
    desk.submit("person")
    assert "person" in desk.started(2)


def test_a_batch_keeps_a_small_share(desk):
    desk.submit("person", 400)
    desk.submit("batch", 50, priority="batch")
    assert 3 <= desk.started(320).count("batch") <= 40


def test_tenants_share_equally_however_much_each_has_queued_and_keep_their_order(desk):
    for number in range(200):
        desk.submit(("large", number), tenant="large")
    for tenant in ("a", "b", None):
        desk.submit((tenant, 0), 20, tenant)
    already_sent, shared = desk.started(16), desk.started(80)
    assert Counter(tenant for tenant, _ in shared) == dict.fromkeys(("large", "a", "b", None), 20)
    assert [number for tenant, number in already_sent + shared if tenant == "large"] == list(range(36))


def test_one_tenants_turns_share_the_tool_slots(desk):
    for name, calls in (("wide", 100), ("also wide", 100), ("narrow", 2)):
        desk.submit(name)
        desk.respond(desk.start(), [NOTIFY] * calls)
    assert desk.started(16, ["tools"]) == ["wide"] * 16
    assert Counter(desk.started(9, ["tools"])) == {"wide": 4, "also wide": 3, "narrow": 2}


def test_a_bell_that_a_dying_worker_took_rings_again(desk):
    desk.submit("batch", 2, priority="batch")
    desk.start()
    desk.rig.raw.delete(desk.rig.keys.bell + "turns")
    assert desk.start() is None
    desk.pass_time(500)
    assert desk.started(1) == ["batch"]


def test_a_rate_is_kept_and_shared(desk):
    desk.rig.raw.hset(desk.rig.keys.rates, MODEL, dumps({"requests_per_minute": 60}))
    desk.submit("batch", 30, priority="batch")
    assert desk.started(2) == ["batch", None]
    for name in ("a", "a", "a", "b"):
        waiting = desk.submit(name, tenant=name)
    assert (desk.start(), desk.blocked_by(waiting)) == (None, "rate")

    order = []
    for _ in range(26):
        desk.pass_time(200)
        order += filter(None, desk.started(2))
    assert (len(order), [name for name in order if name != "batch"]) == (5, ["a", "b", "a", "a"])


def test_a_step_whose_share_of_the_rate_has_come_does_not_queue_behind_new_turns(desk):
    desk.rig.raw.hset(desk.rig.keys.rates, MODEL, dumps({"requests_per_minute": 60}))
    desk.submit("first", priority="batch")
    desk.submit("second", priority="batch")
    assert desk.started(2) == ["first", None]
    last = desk.submit("new", 50, priority="batch")
    desk.pass_time(1000)
    assert (desk.started(1), desk.blocked_by(last)) == (["second"], "worker")


def test_after_a_providers_pause_interactive_turns_go_first(desk):
    desk.submit("batch", 100, priority="batch")
    desk.work.fail_step(
        desk.start(), Attempt(), Failure("rate", "provider_rate_limited", "", retry_after=5000)
    )
    desk.submit("person", 3)
    assert desk.start() is None
    for _ in range(6):
        desk.pass_time(1000)
    probe = desk.start()
    assert desk.start() is None
    desk.respond(probe)
    desk.pass_time(300)
    assert [desk.name_of(probe), *desk.started(4)].count("person") == 3


def test_max_running_holds_turns_back_and_does_not_count_those_that_wait(desk):
    desk.rig.raw.hset(desk.rig.keys.quota + "a", mapping={"max_running": 2, "max_queued": 4})
    desk.submit("early", 2, "a")
    desk.submit("batch", 1, "a", priority="batch")
    held = desk.submit("late", 1, "a")
    with pytest.raises(OverloadedError, match="quota"):
        desk.submit("too many", 1, "a")
    first, second = desk.start(), desk.start()
    assert (desk.start(), desk.blocked_by(held)) == (None, "quota")

    desk.respond(first, [WIRE])
    assert desk.started(2) == ["late", None]
    desk.rig.turns.cancel(turn_of(second.receipt_id))
    assert desk.started(2) == ["batch", None]
    for turn_id, name in desk.names.items():
        if name != "too many":
            desk.rig.turns.cancel(turn_id)
    assert desk.rig.lasting_keys() == {desk.rig.keys.quota + "a"}


def test_one_tenants_backlog_does_not_get_anothers_turn_refused(desk):
    desk.rig.raw.hset(desk.rig.keys.meta, "max_backlog", 20)
    desk.submit("hog", 20, "hog")
    for tenant in ("other", None):
        desk.submit("modest", 5, tenant)
        with pytest.raises(OverloadedError):
            desk.submit("hog", 1, "hog")


def test_a_scheduled_turn_joins_its_sessions_line_when_due_and_a_supersede_spares_it(desk):
    due = datetime.fromtimestamp(desk.rig.pass_time(0) / 1000 + 60, UTC)
    later = desk.submit("later", session="s", not_before=due)
    desk.submit("now", session="s", if_busy="reject")
    desk.submit("instead", session="s", if_busy="supersede")
    desk.respond(claim := desk.start())
    assert (desk.name_of(claim), desk.start(), desk.blocked_by(later)) == ("instead", None, "schedule")
    assert desk.rig.raw.ttl(desk.rig.keys.transcript + later) == -1

    desk.pass_time(60_000)
    desk.respond(claim := desk.start())
    assert desk.name_of(claim) == "later"
    assert desk.rig.lasting_keys() == set()


def test_deleting_a_session_cancels_its_scheduled_turns(desk):
    desk.submit(
        "later", session="s", not_before=datetime.fromtimestamp(desk.rig.pass_time(0) / 1000 + 60, UTC)
    )
    desk.rig.turns.delete_session("s")
    desk.pass_time(61_000)
    assert (desk.start(), desk.rig.lasting_keys()) == (None, set())
