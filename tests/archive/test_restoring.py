"""What changes an archived turn, or goes on from an archived history."""

import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.admission.helpers import picture, text
from tests.archive.scenes import ODD, Interrupted, cut_off, delegating, finished, holding, new_tenant
from tests.support.features import cell, new_session, strings_in
from tests.support.fleets import calls_of
from turnwheel import ConflictError, NotFoundError, UnavailableError
from turnwheel.media import media_block
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.store.archive.archive import Archive
from turnwheel_worker.testing import Call, Reply

PNG = picture()


def asking_again(fleet, call, **options):
    """The status of the same call in a new turn."""
    fleet.effects.open(call.input["key"])
    return calls_of(finished(fleet, "Again.", [holding(call.input["key"], call.name), "ok"], **options))[
        0
    ].status


def test_a_session_goes_on_with_its_history_its_media_and_its_store(office):
    session = new_session()
    finished(
        office,
        [text("One."), media_block(PNG)],
        [Reply(calls=[cell("store('n', 1)")]), "ok"],
        session=session,
    )
    counting = [Reply(calls=[cell("store('n', load('n') + 1); return load('n')")]), "ok"]
    # With another model each time, so that no worker has the view at hand.
    for count, model in ((2, "openai/gpt-5.5"), (3, "google/gemini-3.8-flash")):
        office.archive.settle()
        finished(office, f"Number {count}.", counting, session=session, model=model).result()
        request = office.model.requests[-1]
        assert str(count) in request.results[0].text
        assert any(base64.b64encode(PNG).decode() in value for value in strings_in(request.body))
    assert request.prompts == ["One.", "Number 2.", "Number 3."]

    transcript = office.client.transcript(session)
    office.archive.settle()
    assert office.client.transcript(session) == transcript
    scope = office.client.session_turn_ids(session)[0]
    parts = "SELECT name FROM turnwheel_parts WHERE owner = :id AND kind = 'entries' ORDER BY name"
    assert [int(name) for (name,) in office.archive.sql(parts, id=scope)] == [0, 4, 8]


def test_imported_sessions_are_archived_and_can_be_forked(office):
    _, client = new_tenant(office)
    messages = [
        {"role": ("user", "assistant")[number % 2], "content": f"{number} " * 400} for number in range(1200)
    ]
    client.import_session("long", messages)
    transcript = client.transcript("long")
    office.archive.settle()
    client.import_session("long", messages)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda name: client.fork_session("long", name), ("a", "b", "c")))
    assert [client.transcript(name) for name in ("long", "a", "b", "c")] == [transcript] * 4


def test_a_fork_stops_before_an_archived_turn(office):
    session, fork = new_session(), new_session()
    turns = [finished(office, prompt, session=session) for prompt in ("One.", "Two.", "Three.")]
    office.archive.settle()
    office.client.fork_session(session, fork, before=turns[1].id)
    finished(office, "Instead.", session=fork)
    assert office.model.requests[-1].prompts == ["One.", "Instead."]


@pytest.mark.parametrize("has_session", [True, False])
def test_a_resumption_has_the_history_and_the_guard(office, has_session):
    turn, call = cut_off(office, session=new_session() if has_session else None)
    office.archive.settle()
    office.model.script = lambda request: holding(call.input["key"]) if len(request.all_results) < 2 else "ok"
    resumed = turn.resume()
    resumed.result(timeout=30)
    assert [each.status for each in calls_of(resumed)] == ["failed"]
    assert office.model.requests[-1].prompts[0] == "Go."
    office.archive.settle()
    assert turn.resume().id == resumed.id


def test_only_a_later_turn_that_entered_the_history_stands_in_the_way_of_a_resumption(office):
    overtaken, _ = cut_off(office, session=(session := new_session()))
    finished(office, session=session)
    last = office.submit("Go.", [holding("k"), "ok"], session=(session := new_session()))
    office.effects.wait_for("start", "k")
    office.submit("Never mind.", session=session).cancel()
    last.cancel()
    office.archive.settle()
    with pytest.raises(ConflictError, match="gone on"):
        overtaken.resume()
    office.model.script = lambda _: "ok"
    assert last.resume().result(timeout=30).text == "ok"


@pytest.mark.parametrize(("happened", "status"), [(True, "failed"), (False, "completed")])
def test_a_reconciliation_reaches_an_archived_session_and_the_archive(office, happened, status):
    turn, call = cut_off(office, session=(session := new_session()))
    office.archive.settle()
    turn.reconcile(call.id, happened, note="Asked the bank.", by="ana")
    office.archive.settle()
    assert turn.receipt(call.id).reconciliation.happened is happened
    with pytest.raises(ConflictError, match="already reconciled"):
        turn.reconcile(call.id, not happened)
    assert asking_again(office, call, session=session) == status
    assert "Asked the bank." in "".join(strings_in(office.model.requests[-1].body))
    verdicts = office.archive.sql("SELECT verdict FROM turnwheel_decisions WHERE call_id = :id", id=call.id)
    assert verdicts == [("happened" if happened else "did_not_happen",)]


def test_a_sub_agents_call_is_reconciled_through_its_root_and_by_its_own_tenant_only(office):
    tenant, _ = new_tenant(office)
    root = finished(office, script=delegating(Call("lose_connection")), agent="manager", tenant=tenant)
    stranger = finished(office, tenant="another")
    [call] = calls_of(root.children()[0])
    office.archive.settle()
    with pytest.raises(NotFoundError, match="no receipt"):
        stranger.reconcile(call.id, True)
    with pytest.raises(ConflictError, match="not waiting"):
        root.approve(call.id)
    root.reconcile(call.id, False, note=ODD)
    office.archive.settle()
    assert root.receipt(call.id).reconciliation.note == ODD


def test_a_late_result_finds_its_archived_turn(office):
    turn, call = cut_off(office, "hold_deaf", session=(session := new_session()))
    office.archive.settle()
    office.effects.open(call.input["key"])
    assert until(lambda: turn.receipt(call.id).late_result)["status"] == "completed"
    finished(office, session=session)
    assert f"done {call.input['key']}" in "".join(strings_in(office.model.requests[-1].body))


def test_a_fork_may_repeat_a_call_that_was_running_and_then_completed(office):
    session, fork = new_session(), new_session()
    turn = office.submit("Go.", [holding("k"), "ok"], session=session)
    office.effects.wait_for("start", "k")
    office.client.fork_session(session, fork)
    office.effects.open("k")
    turn.wait(30)
    office.archive.settle()
    assert asking_again(office, calls_of(turn)[0], session=fork) == "completed"


def test_a_session_is_never_continued_without_its_history(office):
    first = finished(office, session=(session := new_session()))
    office.archive.settle()
    office.archive.sql("DELETE FROM turnwheel_parts WHERE owner = :id AND kind = 'entries'", id=first.id)
    report = finished(office, session=session).report()
    assert (report.status, report.error.code, len(office.model.requests)) == ("failed", "history_lost", 1)


def test_a_history_is_not_taken_for_whole_when_a_failover_has_lost_a_part_of_it(office, monkeypatch):
    script = [Reply(calls=[cell("store('n', 7)")]), "ok"]
    first = finished(office, [text("One."), media_block(PNG)], script, session=(session := new_session()))
    office.archive.settle()
    link = office.archive.link

    def fail_over():
        unreplicated = link.command("KEYS", f"{link.keys.restoring}{first.id}*")
        link.command("DEL", link.keys.media + first.id, link.keys.stored + first.id, *unreplicated)

    monkeypatch.setattr("turnwheel_worker.store.archive.restoring._BYTES_AT_ONCE", 1)
    archive = Archive(office.archive.database, Interrupted(office.archive, "first", fail_over))
    archive.restorer.restore_scope(first.id)
    finished(office, script=[Reply(calls=[cell("return load('n') * 111")]), "ok"], session=session).result()
    assert "777" in office.model.requests[-1].results[0].text


def test_a_turn_that_leaves_again_each_time_that_it_is_restored_is_not_said_to_be_missing(
    office, monkeypatch
):
    root = finished(office, script=delegating(Call("lose_connection")), agent="manager")
    [call], (stopped, _) = calls_of(root.children()[0]), cut_off(office)
    office.archive.settle()

    def answer(operation, **arguments):
        reply = office.archive.own.answer(operation, **arguments)
        office.archive.settle()
        return reply

    with monkeypatch.context() as patch:
        patch.setattr(office.archive.link, "own_errands", {"archive": answer})
        for change in (stopped.resume, lambda: root.reconcile(call.id, True)):
            with pytest.raises(UnavailableError):
                change()
    for missing in (f"{root.id}-9-9", f"{call.turn_id}-9-9", f"{stopped.id}-1-1", f"turn_{'0' * 24}-1-1"):
        with pytest.raises(NotFoundError, match="no receipt"):
            root.reconcile(missing, True)
    root.reconcile(call.id, True)


def test_another_partitions_turn_is_not_restored_for_a_receipt_that_names_it(office):
    turn, (other, call) = finished(office), cut_off(office)
    office.archive.settle()
    office.archive.sql("UPDATE turnwheel_turns SET partition_number = 1 WHERE id = :id", id=other.id)
    with pytest.raises(NotFoundError, match="no receipt"):
        turn.reconcile(call.id, True)
    assert "turn" not in office.archive.keys_with(other.id)
