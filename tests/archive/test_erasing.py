"""Deletions and retention reach the archive, and nothing brings back what they removed."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.archive.scenes import APP, Interrupted, cut_off, delegating, finished, new_tenant
from turnwheel import ConflictError, NotFoundError, UnavailableError
from turnwheel.store.chores import do_batch
from turnwheel.store.scripts import Script
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.store.archive import dialects
from turnwheel_worker.store.archive.archive import Archive
from turnwheel_worker.store.scripts import worker_script
from turnwheel_worker.testing import Call

OWNERS = {
    "turns": "id",
    "scopes": "id",
    "parts": "owner",
    "calls": "turn_id",
    "decisions": "turn_id",
    "facets": "turn_id",
}


def rows_of(fleet, *ids):
    """The tables that have anything of these turns."""
    return {
        table
        for table, column in OWNERS.items()
        for id in ids
        if fleet.archive.sql(f"SELECT 1 FROM turnwheel_{table} WHERE {column} = :id", id=id)
    }


@pytest.mark.parametrize("what", ["session", "tenant"])
def test_a_deletion_removes_what_is_archived_restored_or_still_in_redis(office, what):
    tenant, client = new_tenant(office)
    options = {"tenant": tenant, "session": "s"}
    tree = finished(
        office, script=delegating(Call("echo", {"value": 1})), agent="manager", request_id="r", **options
    )
    restored, call = cut_off(office, **options)
    ids = [tree.id, tree.children()[0].id, restored.id]
    neighbour, namesake = (
        finished(office, tenant=tenant, request_id="n"),
        finished(office, session="s", tenant="another"),
    )
    office.archive.settle()
    restored.reconcile(call.id, True)
    office.archive.settle()
    restored.reconcile(call.id, True)
    ids.append(finished(office, **options).id)
    assert rows_of(office, *ids) == set(OWNERS)

    if what == "session":
        assert client.delete_session("s")
        assert [report.id for report in client.turns()] == [neighbour.id]
    else:
        office.client.delete_tenant(tenant)
        ids.append(neighbour.id)
    assert rows_of(office, *ids) == set()
    office.archive.settle()
    assert (rows_of(office, *ids), set(office.archive.keys_with(*ids)) - {"request"}) == (set(), set())
    for id in ids:
        with pytest.raises(NotFoundError):
            office.client.turn(id)
    assert namesake.report().text == "ok"

    again = finished(office, "Anew.", request_id="r", **options)
    office.archive.settle()
    assert (again.report().text, len(client.transcript("s"))) == ("ok", 2)


def test_a_history_that_had_yet_to_follow_its_turn_is_deleted_with_it(office):
    tenant, _ = new_tenant(office)
    turn = finished(office, tenant=tenant)
    office.archive.settle(f"turn {turn.id}")
    assert "transcript" in office.archive.keys_with(turn.id)
    office.client.delete_tenant(tenant)
    office.archive.settle()
    assert (rows_of(office, turn.id), office.archive.keys_with(turn.id)) == (set(), [])


def test_a_copy_that_was_read_before_a_deletion_does_not_outlive_it(office):
    tenant, client = new_tenant(office)
    office.archive.settle()
    turn = finished(office, session="s", tenant=tenant)
    with ThreadPoolExecutor() as threads:

        def delete():
            deleting = threads.submit(client.delete_session, "s")
            until(lambda: "turn" not in office.archive.keys_with(turn.id))
            assert not wait([deleting], 0.3).done

        Archive(office.archive.database, Interrupted(office.archive, "jobs", delete)).mover.move_some()
    assert (rows_of(office, turn.id), office.archive.keys_with(turn.id)) == (set(), [])


def test_a_sub_agents_history_is_not_copied_while_its_session_is_being_deleted(fleet):
    worker = fleet.start_worker(APP)
    root = finished(fleet, script=delegating(), agent="manager", session="s")
    [child] = root.children()
    worker.stop()
    link = fleet.archive.link
    # So many earlier turns that the deletion takes several batches to come to this one.
    link.command(
        "ZADD", link.keys.members + root.id, *(each for n in range(5000) for each in (n, f"turn_{n}"))
    )
    assert link.run(Script("delete_session", durable=True), session="s", scope=root.id)
    assert fleet.archive.own.eraser.erase_some()
    fleet.archive.make_due()
    fleet.archive.own.mover.move_some()
    while do_batch(link):
        pass
    assert (rows_of(fleet, root.id, child.id), fleet.archive.keys_with(root.id, child.id)) == (set(), [])


def test_a_worker_that_freezes_while_it_sends_rows_does_not_hold_up_an_erasure(
    postgres, unattended, monkeypatch
):
    archive, frozen, woken = unattended.archive, threading.Event(), threading.Event()
    doomed = unattended.submit("Go.", session="s").cancel()
    archive.settle()
    copied = unattended.submit("Go.", session="s").cancel()
    archive.make_due()

    class Freezing(list):
        def __iter__(self):
            frozen.set()
            woken.wait()
            return super().__iter__()

    insert = archive.database.insert
    monkeypatch.setattr(archive.database, "insert", lambda *where: insert(*where[:2], Freezing(where[2])))
    monkeypatch.setattr(dialects, "_PATIENCE", 1)
    with ThreadPoolExecutor() as threads:
        try:
            moving = threads.submit(archive.own.mover.move_some)
            assert frozen.wait(30)
            assert threads.submit(unattended.client.delete_session, "s").result(15)
            assert rows_of(unattended, doomed.id) == set()
        finally:
            woken.set()
        with pytest.raises(UnavailableError):
            moving.result()
    assert rows_of(unattended, copied.id) == set()


@pytest.mark.parametrize("meanwhile", ["deleted", "changed"])
def test_an_outdated_copy_is_not_put_back(office, meanwhile):
    tenant, client = new_tenant(office)
    turn, call = cut_off(office, session="s", tenant=tenant)
    office.archive.settle()

    def change():
        turn.reconcile(call.id, True)
        office.archive.settle()

    happening = change if meanwhile == "changed" else lambda: client.delete_session("s")
    archive = Archive(office.archive.database, Interrupted(office.archive, "listed", happening))
    assert archive.restorer.restore_turns([turn.id], None)
    assert "turn" not in office.archive.keys_with(turn.id)


def test_a_new_archive_takes_in_the_past_and_outlasts_the_names_until_its_own_retention(fleet):
    earlier = fleet.start_worker(APP, environ={"TURNWHEEL_ARCHIVE_URL": ""})
    old = finished(fleet, script=["said " * 50], session="s", request_id="r")
    other, lone = finished(fleet, session="other"), cut_off(fleet)[0]
    events = list(old.events())
    earlier.kill()
    fleet.start_worker(APP, environ={"TURNWHEEL_ARCHIVE_AFTER_SECONDS": "0.1"})
    until(lambda: fleet.archive.count("scopes") == 3 and not fleet.archive.waiting())
    small = {"archived", "members", "request", "unknown", "updates"}
    assert set(fleet.archive.keys_with(old.id, lone.id)) <= small

    def set_policy(**milliseconds):
        link = fleet.archive.link
        link.run(
            worker_script("archive/join"),
            id=identity,
            location="",
            policy={"given": milliseconds, "defaults": {}},
        )

    [(identity,)] = fleet.archive.sql("SELECT id FROM turnwheel_archive")
    set_policy(turn_retention=50, session_retention=50, archive_retention=600_000, archive_after=300_000)
    until(lambda: not fleet.archive.keys_with(old.id, lone.id, ":r"))
    assert (list(old.events()), old.request()["input"][0]["text"]) == (events, "Go.")
    with pytest.raises(NotFoundError):
        fleet.client.transcript("s")
    with pytest.raises(ConflictError, match="retention"):
        lone.resume()
    new = finished(fleet, "New.", session="s", request_id="r")
    assert fleet.model.requests[-1].prompts == ["New."]
    until(lambda: not fleet.archive.keys_with("session:0::s"))
    fleet.archive.settle()
    assert new.report().text == "ok"

    assert [fleet.client.delete_session(name) for name in ("other", "other", "never")] == [True, False, False]
    assert rows_of(fleet, other.id) == set()
    set_policy(archive_retention=50)
    assert list(fleet.client.turns()) == []
    fleet.archive.own.eraser.expire_some()
    until(lambda: not rows_of(fleet, old.id, lone.id, new.id))


def test_a_change_of_retention_spares_a_request_id_that_is_another_turns_by_now(fleet):
    archive, link = fleet.archive.own, fleet.archive.link

    def keep_turns_for(milliseconds):
        archive.join(
            WorkerSettings(archive_url="-").policy(replacing=True)
            | {"given": {"turn_retention": milliseconds}}
        )
        while do_batch(link):
            pass

    keep_turns_for(600_000)
    old = fleet.submit("Old.", request_id="r").cancel()
    fleet.archive.settle()
    link.command("DEL", f"{link.keys.request}0::r")
    new = fleet.submit("New.", request_id="r")
    archive.restorer.restore_turns([old.id], None)
    keep_turns_for(1)
    assert fleet.submit("New.", request_id="r").id == new.id
