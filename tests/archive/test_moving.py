"""What stays in Redis although it is due."""

import time
from contextlib import closing, suppress

import pytest

from tests.archive.scenes import APP, Interrupted, cut_off, delegating, finished
from tests.support.features import new_session, waiting
from turnwheel import UnavailableError
from turnwheel.settings import Settings
from turnwheel.store.chores import do_batch
from turnwheel.store.partition import Partition
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.store.archive import rows
from turnwheel_worker.store.archive.archive import Archive
from turnwheel_worker.store.scripts import worker_script
from turnwheel_worker.testing import Call, Reply


def try_moving(fleet, *ids):
    """Gives the kinds of keys that these turns have left after one try."""
    subjects = [subject for subject in fleet.archive.waiting() if subject.split()[1] in ids]
    link = fleet.archive.link
    fleet.archive.make_due(*subjects)
    fleet.archive.own.mover.move_some()

    def are_postponed_or_gone():
        scores = link.command("ZMSCORE", link.keys.archivable, *subjects)
        return not [score for score in scores if score == b"1" or b"." in (score or b"")]

    until(are_postponed_or_gone)
    return set(fleet.archive.keys_with(*ids))


def test_a_turn_and_its_history_stay_until_its_webhook_is_delivered(office):
    link = office.archive.link
    link.command("HSET", link.keys.meta, "webhooks", 1)
    turn = finished(office, script=["said " * 50])
    link.command("HDEL", link.keys.meta, "webhooks")
    assert {"turn", "transcript"} <= try_moving(office, turn.id)
    link.command("DEL", link.keys.outbox)
    office.archive.settle()
    assert not {"turn", "transcript"} & set(office.archive.keys_with(turn.id))
    assert turn.report().text == "said " * 50


def test_a_parent_stays_while_its_child_does_and_finds_it_afterwards(office):
    root = finished(office, script=delegating(Call("echo", {"value": 1})), agent="manager")
    [child] = root.children()
    receipts = child.receipts()
    assert "turn" in try_moving(office, root.id)
    office.archive.settle(f"turn {child.id}")
    assert [each.id for each in root.children()] == [child.id]
    assert [root.receipt(receipt.id) for receipt in receipts] == receipts
    assert root.model_request(receipts[0].id) == child.model_request(receipts[0].id)


def test_the_turns_of_a_busy_session_leave_and_its_history_stays(office):
    first = finished(office, script=["said " * 50], session=(session := new_session()))
    events = list(first.events())
    busy = office.submit("Wire.", [Reply(calls=[Call("wire", {"key": "a"})])], session=session)
    waiting(busy)
    office.archive.settle()
    assert {"turn", "transcript"} & set(office.archive.keys_with(first.id)) == {"transcript"}
    assert list(first.events()) == events
    busy.cancel()


def test_what_changes_while_it_is_being_copied_stays(office):
    office.archive.settle()
    turn, call = cut_off(office, "hold_deaf", session=(session := new_session()))

    def change():
        turn.reconcile(call.id, True)
        finished(office, "Two.", session=session)

    link = Interrupted(office.archive, "copied", change)
    Archive(office.archive.database, link).mover.move_some()
    assert {"turn", "transcript"} <= set(office.archive.keys_with(turn.id))
    transcript = office.client.transcript(session)
    office.archive.settle()
    assert (turn.receipt(call.id).reconciliation.happened, office.client.transcript(session)) == (
        True,
        transcript,
    )
    office.effects.open(call.input["key"])
    until(lambda: turn.receipt(call.id).late_result)


def test_a_turn_that_cannot_be_copied_holds_up_no_other(fleet, monkeypatch):
    fleet.archive.own.join(WorkerSettings(archive_url="-").policy(replacing=True))
    bad, *others = (fleet.submit("Go.").cancel() for _ in range(3))
    while do_batch(fleet.archive.link):
        pass
    call_rows = rows.call_rows
    monkeypatch.setattr(
        rows, "call_rows", lambda turn, *rest: call_rows(turn, *rest) if turn["id"] != bad.id else {}[0]
    )
    fleet.archive.make_due()
    with pytest.raises(KeyError):
        fleet.archive.own.mover.move_some()
    for _ in range(6):
        with suppress(KeyError):
            fleet.archive.own.mover.move_some()
    assert set(fleet.archive.sql("SELECT id FROM turnwheel_turns")) == {(each.id,) for each in others}
    assert "turn" in fleet.archive.keys_with(bad.id)
    link = fleet.archive.link
    assert float(link.command("ZSCORE", link.keys.archivable, f"turn {bad.id}")) > time.time() * 1000


def test_a_lost_workers_batch_is_taken_up_when_its_lease_is_over(office):
    office.archive.settle()
    turn, link = finished(office), office.archive.link
    subject = f"turn {turn.id}"

    def lease():
        office.archive.make_due(subject)
        return link.run(worker_script("archive/lease"), most=1, takes=True)[1]

    # A worker may be quicker, now and then.
    until(lambda: lease() or subject not in office.archive.waiting())
    link.command("ZADD", link.keys.archivable, "XX", "INCR", 30_000, subject)
    until(lambda: subject not in office.archive.waiting(), 10)
    assert turn.report().text == "ok"


@pytest.mark.parametrize("lost", ["turn", "events", "transcript"])
def test_a_good_copy_is_not_replaced_by_what_a_failover_has_left(office, lost):
    turn, call = cut_off(office, session=(session := new_session()))
    office.archive.settle()
    link, before = (
        office.archive.link,
        (list(turn.events()), turn.receipt(call.id), office.client.transcript(session)),
    )
    stub = link.command("GET", link.keys.archived + turn.id)
    office.archive.own.restorer.restore_turns([turn.id], None)
    office.archive.own.restorer.restore_scope(turn.id)
    link.command("HDEL", link.keys.resting + turn.id, "restored")  # So that all of it is copied again.

    def lose(*kinds):
        link.command("DEL", *(getattr(link.keys, kind) + turn.id for kind in kinds))

    Archive(
        office.archive.database, Interrupted(office.archive, "jobs", lambda: lose(lost))
    ).mover.move_some()
    lose("turn", "events", "transcript", "resting")
    link.command("SET", link.keys.archived + turn.id, stub)
    assert (list(turn.events(timeout=5)), turn.receipt(call.id), office.client.transcript(session)) == before


def test_nothing_is_copied_from_a_primary_whose_replicas_have_left_it(fleet, redis_server):
    worker = fleet.start_worker(APP)
    fleet.submit("Hello.", ["Hello."]).result(timeout=30)
    worker.stop()
    fleet.archive.make_due()
    settings = Settings(redis_url=redis_server.url, prefix=fleet.prefix, redis_replicas=1)
    with closing(Partition(settings).link("deposed")) as link, pytest.raises(UnavailableError):
        Archive(fleet.archive.database, link).mover.move_some()
    assert fleet.archive.count("turns") == 0
    fleet.archive.settle()
    assert fleet.archive.count("turns") == 1
