"""No script grows with a session, a turn or a backlog. Work is counted in commands, not timed."""

import time
from contextlib import closing
from datetime import date
from itertools import count

import pytest

from tests.machine import model
from tests.machine.rig import Rig, planned
from tests.support.fleets import SHOP
from turnwheel import NotFoundError
from turnwheel.request import ForkRequest
from turnwheel.store.branching import Branches
from turnwheel.store.chores import do_batch
from turnwheel.store.keys import turn_of
from turnwheel.store.link import Link
from turnwheel.store.listing import Filter, Listing
from turnwheel.store.partition import Links, Partitions
from turnwheel.store.tenants import TenantStore
from turnwheel.transcript.results import fit
from turnwheel_worker.store.grants import Attempt, CallEnding
from turnwheel_worker.store.membership import Membership, Offer
from turnwheel_worker.testing import Call, Reply

#: A few microseconds each.
MOST_COMMANDS = 3000
LONG = 400
TOOLS = {tool.name: tool for tool in model.PLAIN_TOOLS}


class Store(Rig):
    """Notes how many commands each script runs."""

    def __init__(self, url, monkeypatch):
        super().__init__(url, monkeypatch, smallest_budget=False)
        self.reset()
        self.enrol("worker#0")
        self.worker, self.serial, self.largest = self.work("worker#0"), count(1), 0
        self._monkeypatch = monkeypatch

    def watch(self):
        run_each = Link.run_each

        def counted(link, script, calls):
            before = self.raw.info("stats")["total_commands_processed"]
            replies = run_each(link, script, calls)
            self.largest = max(self.largest, self.raw.info("stats")["total_commands_processed"] - before)
            return replies

        self._monkeypatch.setattr(Link, "run_each", counted)

    def add(self, **options):
        request = {"input": "Go.", "model": "anthropic/claude-sonnet-5", **options}
        return self.submit(f"turn_{next(self.serial):024x}", request)

    def claim(self, receipt_id):
        claim = model.Claim(receipt_id, f"{next(self.serial):016x}", "worker#0")
        is_step = receipt_id.count("-") == 1
        self.worker.claim_step(claim, None) if is_step else self.worker.claim_calls([claim])
        return claim

    def start_cell(self):
        turn = self.add()
        calls = [planned(model.CELL, 0)]
        self.worker.commit_step(self.claim(f"{turn}-1"), Attempt(), status="completed", calls=calls)
        return turn, self.claim(f"{turn}-1-1")

    def finish_chores(self):
        while do_batch(self.link):
            pass

    def status(self, turn):
        return self.turns.report(turn)[0].status


@pytest.fixture
def store(own_redis, monkeypatch):
    with closing(Store(own_redis("--appendonly", "no").url, monkeypatch)) as store:
        yield store
        assert store.largest <= MOST_COMMANDS


def test_a_long_session_is_gone_at_once_and_erased_in_batches(store):
    turns = [store.add(session="s", request_id=str(number)) for number in range(LONG)]
    store.watch()
    store.begin_deleting("s")
    assert store.raw.exists(store.keys.turn + turns[-1])
    with pytest.raises(NotFoundError):
        store.turns.report(turns[-1])
    assert Listing(Links(Partitions(store.settings), "test")).reports(Filter.for_turns(), None)[0] == []

    new = store.add(session="s", request_id=str(LONG - 1))
    store.finish_chores()
    assert store.add(session="s", request_id=str(LONG - 1)) == new
    assert store.turns.session_turns("s") == store.turns.pending("s") == [new]
    assert not set(turns) & {name.rpartition(":")[2] for name in store.stored_keys()}


def test_a_long_line_is_superseded_in_order_whatever_happens_meanwhile(store):
    turns = [store.add(session="s") for _ in range(LONG)]
    store.watch()
    turns.append(store.add(session="s", if_busy="supersede"))
    assert store.turns.cancel(turns[100]).stop_reason == "superseded"
    store.turns.cancel(store.add(session="s"))
    last = store.add(session="s", if_busy="supersede")
    assert [store.status(turn) for turn in (turns[0], turns[-1])] == ["cancelled", "queued"]

    store.finish_chores()
    assert [entry["turn_id"] for entry in store.transcript(turns[0])] == turns
    assert [receipt_id for *_, receipt_id in store.messages()] == [f"{turns[0]}-1", f"{last}-1"]


def test_a_lowered_retention_is_applied_by_age(store):
    def end_some(name):
        ended = [store.add(), store.add(session=f"1:{name}", request_id=name)]
        return [store.turns.cancel(turn).id for turn in ended]

    old = [turn for number in range(LONG) for turn in end_some(f"old {number}")]
    busy = store.add(session="1:old 0")
    store.pass_time(100_000)
    young = end_some("young")
    store.watch()
    lower = {"turn_retention_seconds": 60, "session_retention_seconds": 90}
    settings = store.settings.from_environ({}, **lower)
    Membership(store.link, "new#0").enrol(settings, {}, Offer("", [], "", b""), None, first=True)
    store.finish_chores()

    assert not store.raw.exists(*(store.keys.turn + turn for turn in old))
    assert [bool(store.turns.scope(f"1:{name}")) for name in ("old 0", "old 1", "young")] == [
        True,
        False,
        True,
    ]
    assert [store.status(turn) for turn in (busy, *young)] == ["queued", "cancelled", "cancelled"]


def test_a_heartbeat_takes_a_bounded_share_of_what_has_piled_up(store):
    keys, raw = store.keys, store.raw
    store.beat("worker#0")
    raw.zadd(keys.turns + "ended", {f"expired {number}": 0 for number in range(2000)})
    for number in range(20):
        raw.zadd(keys.workers, {f"dead#{number}": 0})
        raw.sadd(f"{keys.claims}dead#{number}", *(f"turn_{number}-{step} token" for step in range(500)))
    store.pass_time(500)
    store.beat("worker#0")
    assert raw.zcard(keys.turns + "ended") > 0
    assert 1 < raw.zcard(keys.workers) < 21

    for _ in range(4):
        store.pass_time(500)
        store.beat("worker#0")
    store.watch()
    store.finish_chores()
    assert (raw.zcard(keys.turns + "ended"), raw.zcard(keys.workers)) == (0, 1)


def test_cells_with_many_calls_that_end_together_are_committed_apart(store):
    cells = []
    for _ in range(8):
        _, claim = store.start_cell()
        store.worker.suspend_cell(claim, [planned(model.MISSING, key) for key in range(500)], 0, "", None)
        cells.append(store.claim(claim.receipt_id))
    store.watch()
    assert store.worker.commit_calls([(cell, CallEnding("completed", fit("ok"))) for cell in cells]) == 8 * [
        True
    ]


@pytest.mark.parametrize("is_run_again", [True, False])
def test_a_round_that_is_lost_between_its_parts_leaves_each_call_one_receipt(
    store, monkeypatch, is_run_again
):
    turn, claim = store.start_cell()
    calls = [planned(TOOLS["lookup"], key) for key in range(600)]
    with monkeypatch.context() as patch:
        patch.setattr(store.worker, "_commit", lambda *_: 0)
        store.worker.suspend_cell(claim, calls, 0, "", None)
    store.worker.interrupt(claim, "its worker was lost")
    claim = store.claim(claim.receipt_id)

    if is_run_again:
        store.worker.suspend_cell(claim, calls, 0, "", None)
    else:
        store.worker.commit_calls([(claim, CallEnding("failed", fit("Out of time.")))])
    nested = [each for each in store.turns.receipts(turn) if each.parent_id == claim.receipt_id]
    assert [each.input["key"] for each in nested] == list(range(600 if is_run_again else 512))
    assert {each.status for each in nested} == {"queued" if is_run_again else "cancelled"}


def test_calls_with_large_inputs_are_put_to_an_approver_a_few_at_a_time(shop):
    code = "return (await Promise.all([1, 2, 3].map(n => tools.wire({key: `${n}`.repeat(6e5)})))).length"
    turn, asked = shop.submit("Go.", [Reply(calls=[Call("exec", {"code": code})]), "ok"]), []
    for event in turn.events(timeout=30):
        if event.type == "turn.waiting":
            asked.append(len(event.data["calls"]))
            for call in event.data["calls"]:
                turn.approve(call["receipt_id"])
    assert (asked, shop.model.requests[-1].results[0].json) == ([2, 1], 3)


def test_a_year_of_spending_is_read_whole(store):
    today = store.pass_time(0) // 86_400_000
    counters = {f"spent input_tokens openai/model-{number}": 1 for number in range(50)}
    for day in range(today - 364, today + 1):
        store.raw.hset(f"{store.keys.spend}4:acme:{day}", mapping=counters)
    rows = TenantStore(store.link, "acme").spend(date(2000, 1, 1))
    assert len({(row.day, row.model) for row in rows}) == len(rows) == 365 * 50


def test_workers_finish_superseding_a_line_and_the_model_hears_all_of_it(fleet):
    for number in range(150):
        fleet.submit(f"<{number}>", session="s")
    last = fleet.submit("<150>", ["ok"], session="s", if_busy="supersede")
    fleet.start_worker(SHOP)
    last.result(timeout=30)
    [request] = fleet.model.requests
    places = [str(request.body).index(f"<{number}>") for number in range(151)]
    assert places == sorted(places)


@pytest.mark.parametrize("change", [{"session_retention_seconds": 60}, {"turn_retention_seconds": 10**8}])
def test_turns_that_come_to_outlive_their_session_keep_their_texts(store, change):
    def start(session, calls):
        turn, plans = store.add(session=session), [planned(TOOLS["notify"], key) for key in range(calls)]
        store.worker.commit_step(store.claim(f"{turn}-1"), Attempt(), status="completed", calls=plans)
        for number in range(1, calls + 1):
            call, ending = store.claim(f"{turn}-1-{number}"), CallEnding("completed", fit(f"{number} " * 100))
            store.worker.commit_calls([(call, ending)])
        return turn

    def read():
        events = {turn: store.turns.events(turn, "0-0", None).events[:5] for turn in turns}
        return events, [[call.result for call in store.turns.receipts(turn)] for turn in turns]

    # Keys expire by the real clock, which the store's must not pass.
    store.pass_time(int(time.time() * 1000) - store.pass_time(0) - 5000)
    turns = [store.turns.cancel(start("idle", calls)).id for calls in (2, 250, 2)]
    turns += [ends_meanwhile := start("busy", 2), ends_later := start("busier", 2)]
    before = read()
    store.watch()
    settings = store.settings.from_environ({}, **change)
    Membership(store.link, "new#0").enrol(settings, {}, Offer("", [], "", b""), None, first=True)
    store.turns.cancel(ends_meanwhile)
    history, record = store.keys.transcript + ends_meanwhile, store.keys.turn + ends_meanwhile
    assert store.raw.pexpiretime(history) >= store.raw.pexpiretime(record)
    store.finish_chores()
    store.turns.cancel(ends_later)

    for scope in (turns[0], ends_meanwhile, ends_later):
        assert store.raw.ttl(store.keys.transcript + scope) <= settings.session_retention_seconds
        assert store.raw.delete(store.keys.transcript + scope)
    assert read() == before


def cut_off(store, session):
    """Gives the claim of a call that a cancel has left unknown."""
    turn, calls = store.add(session=session), [planned(TOOLS["notify"], 0)]
    store.worker.commit_step(store.claim(f"{turn}-1"), Attempt(), status="completed", calls=calls)
    call = store.claim(f"{turn}-1-1")
    store.turns.cancel(turn)
    return call


def test_news_of_an_unknown_call_reaches_every_fork_once_however_many_and_deep(store):
    call, branches = cut_off(store, "0"), Branches(store.link, store.settings)
    for number in range(1, LONG + 100):
        branches.fork(str(number - 1 if number < 40 else 0), ForkRequest(new_session=str(number)))
    store.begin_deleting("20")
    store.watch()
    store.worker.keep_late_result(call, CallEnding("completed", fit("Sent.")))
    store.turns.reconcile(turn_of(call.receipt_id), call.receipt_id, False, None, None)
    branches.fork("39", ForkRequest(new_session="20"))
    store.finish_chores()
    for scope in (store.turns.scope(str(number)) for number in range(LONG + 100)):
        late, finding = store.raw.lrange(store.keys.updates + scope, 0, -1)
        assert ("Sent." in late, '"happened":false' in finding) == (True, True)
        assert not store.raw.exists(store.keys.unknown + scope)


def test_a_call_that_its_worker_never_entered_is_cancelled_and_may_be_repeated(store):
    call = cut_off(store, "s")
    store.worker.keep_late_result(call, CallEnding("cancelled", fit("Not started.")), unentered=True)
    receipt = store.turns.receipt(turn_of(call.receipt_id), call.receipt_id)
    assert (receipt.status, receipt.result, receipt.started_at) == ("cancelled", "Not started.", None)
    again = cut_off(store, "s")
    assert store.turns.receipt(turn_of(again.receipt_id), again.receipt_id).attempts == 1
    assert "update" in [entry["kind"] for entry in store.transcript(turn_of(call.receipt_id))]
