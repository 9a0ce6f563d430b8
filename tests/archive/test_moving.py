"""What stays in Redis although it is due."""

import math
from contextlib import closing, suppress

import pytest

from tests.archive.scenes import APP, Interrupted, cut_off, delegating, finished
from tests.support.features import new_session, waiting
from turnwheel import TurnwheelError, UnavailableError
from turnwheel.settings import Settings
from turnwheel.store.partition import Partition
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.store.archive import rows
from turnwheel_worker.store.archive.archive import Archive
from turnwheel_worker.store.overview import Overview
from turnwheel_worker.store.scripts import worker_script
from turnwheel_worker.testing import Call, Reply

HOUR = 3600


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


def let_an_hour_pass(fleet):
    link = fleet.archive.link
    for name in link.command("KEYS", f"{link.keys.archivable}*"):
        members = link.command("ZRANGE", name, 0, -1, "WITHSCORES")
        for subject, score in zip(members[::2], map(float, members[1::2]), strict=True):
            # A lease's score is its end, negated.
            link.command("ZINCRBY", name, -math.copysign(HOUR * 1000, score), subject)


def is_far_behind(fleet):
    return Overview(fleet.archive.link).snapshot().archive.overdue_seconds > 300


@pytest.mark.parametrize("where", ["in a script", "in the worker"])
def test_a_turn_that_cannot_be_copied_holds_up_no_other_and_counts_as_overdue(
    unattended, monkeypatch, caplog, where
):
    archive, link = unattended.archive, unattended.archive.link
    bad, *others = (unattended.submit("Go.").cancel() for _ in range(3))
    events, call_rows = link.keys.events + bad.id, rows.call_rows
    link.command("COPY", events, f"{events}:intact")
    if where == "in a script":
        link.command("SET", events, "no stream")
    else:
        monkeypatch.setattr(
            rows, "call_rows", lambda turn, *rest: call_rows(turn, *rest) if turn["id"] != bad.id else {}[0]
        )

    def try_for_a_while():
        let_an_hour_pass(unattended)
        for _ in range(10):
            with suppress(KeyError, TurnwheelError):
                archive.own.mover.move_some()

    try_for_a_while()
    assert set(archive.sql("SELECT id FROM turnwheel_turns")) == {(each.id,) for each in others}
    assert "turn" in archive.keys_with(bad.id)
    assert bad.id in caplog.text
    assert not is_far_behind(unattended)
    try_for_a_while()
    assert is_far_behind(unattended)

    monkeypatch.undo()
    link.command("RENAME", f"{events}:intact", events)
    try_for_a_while()
    assert (archive.count("turns"), is_far_behind(unattended)) == (3, False)


def test_a_turn_whose_every_lease_lapses_counts_as_overdue_until_it_is_deleted(unattended):
    unattended.submit("Go.", session="s").cancel()
    for _ in range(3):
        let_an_hour_pass(unattended)
        assert unattended.archive.link.run(worker_script("archive/lease"), most=10, takes=True)[1]
    assert is_far_behind(unattended)
    unattended.client.delete_session("s")
    let_an_hour_pass(unattended)
    for _ in range(3):
        unattended.archive.own.mover.move_some()
    assert not is_far_behind(unattended)


def test_a_commit_is_waited_for_although_the_database_is_set_not_to(postgres, fleet):
    [(name,)] = fleet.archive.sql("SELECT current_database()")
    fleet.archive.sql(f"ALTER DATABASE {name} SET synchronous_commit = off")
    with fleet.archive.database.transaction("writing") as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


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
