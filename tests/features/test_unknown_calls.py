"""An unknown call stays refused until someone could have heard of it."""

import threading

import pytest

from tests.cli.command import run
from tests.support.features import in_order, new_session
from tests.support.fleets import calls_of
from turnwheel import ConflictError, NotFoundError, TurnwheelError
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply


def holding(tool="hold"):
    return Reply(calls=[Call(tool, {"key": "k"})])


def running(fleet, tool="hold"):
    """A turn whose call has started, with its session."""
    turn = fleet.submit("Go.", [holding(tool), "ok"], session=(session := new_session()))
    fleet.effects.wait_for("start", "k")
    return turn, session


def cut_off(fleet, tool="hold"):
    turn, session = running(fleet, tool)
    turn.cancel()
    return turn, session, calls_of(turn)[0].id


def asking_again(fleet, session, tool="hold", **options):
    """The status of the same call in a new turn, which then completes."""
    turn = fleet.submit("Again.", [holding(tool), "ok"], session=session, **options)
    next(event for event in turn.events(timeout=30) if event.type == "tool.call")
    fleet.effects.open("k")
    turn.result(timeout=30)
    return calls_of(turn)[0].status


def test_a_correction_does_not_repeat_the_call_but_a_turn_after_an_answer_may(shop):
    _, session = running(shop)
    assert asking_again(shop, session, if_busy="supersede") == "failed"
    assert asking_again(shop, session) == "completed"
    assert shop.effects.keys("start") == ["k", "k"]


def test_a_turn_that_was_submitted_before_the_answer_is_refused(shop):
    _, session, _ = cut_off(shop)
    shop.model.script = in_order(Reply("Unsure.", hold=(hold := threading.Event())), holding(), "ok")
    shop.submit("Well?", session=session)
    queued = shop.submit("Again.", session=session)
    hold.set()
    queued.result(timeout=30)
    assert calls_of(queued)[0].status == "failed"
    assert asking_again(shop, session) == "completed"


@pytest.mark.parametrize(
    ("happened", "status", "told"), [(True, "failed", "did take"), (False, "completed", "did not")]
)
def test_a_reconciliation_is_told_and_decides_the_guard_in_forks_too(shop, happened, status, told):
    turn, session, call = cut_off(shop)
    shop.client.fork_session(session, fork := new_session(), before=turn.id)
    shop.client.fork_session(fork, second_fork := new_session())
    assert [each.id for each in shop.client.calls("unknown", session=session)] == [call]
    for _ in range(2):
        turn.reconcile(call, happened, "Asked the bank.", by="ann")
    assert not list(shop.client.calls("unknown", session=session))
    [receipt] = calls_of(turn)
    found = receipt.reconciliation
    assert (receipt.status, found.happened, found.note, found.by) == (
        "unknown",
        happened,
        "Asked the bank.",
        "ann",
    )
    for each in (session, fork, second_fork):
        assert asking_again(shop, each) == status
        [update] = [prompt for prompt in shop.model.requests[-1].prompts if "Asked the bank." in prompt]
        assert ('hold {"key":"k"}' in update, told in update) == (True, True)


def test_a_fork_guards_a_call_that_was_running_when_it_was_made(shop):
    turn, session = running(shop)
    shop.client.fork_session(session, fork := new_session(), before=turn.id)
    shop.client.delete_session(session)
    assert asking_again(shop, fork) == "failed"


def test_a_fork_does_not_guard_a_running_call_that_then_completed(shop):
    turn, session = running(shop)
    shop.client.fork_session(session, fork := new_session())
    shop.effects.open("k")
    turn.result(timeout=30)
    assert asking_again(shop, fork) == "completed"


def test_a_late_result_is_told_at_the_next_step(shop):
    hold = threading.Event()
    script = in_order(holding("overrun"), Reply("Hm.", [Call("echo", {"value": 1})], hold=hold), "ok")
    turn = shop.submit("Go.", script)
    next(event for event in turn.events(timeout=30) if event.type == "assistant.delta")
    shop.effects.open("k")
    until(lambda: calls_of(turn)[0].late_result, what="a late result")
    hold.set()
    turn.result(timeout=30)
    assert shop.model.requests[-1].prompt.endswith("its status is: completed. Its result: done k")


def test_bad_reconciliations_are_refused(shop):
    turn, _, call = cut_off(shop, "hold_deaf")
    assert (
        run(shop.environ, "reconcile", call, "--happened", "--note", "Seen.").stdout == f"{call} reconciled\n"
    )
    assert "as having happened" in run(shop.environ, "show", turn.id).stdout
    shop.effects.open("k")
    for arguments, error, code in [
        ((call, False), ConflictError, "already_reconciled"),
        ((f"{turn.id}-1", True), ConflictError, "not_unknown"),
        ((f"{turn.id}-1-2", True), NotFoundError, "receipt_not_found"),
        ((call, "no"), TurnwheelError, "invalid_value"),
        ((call, True, "x" * 5000), TurnwheelError, "invalid_value"),
    ]:
        with pytest.raises(error) as refusal:
            turn.reconcile(*arguments)
        assert refusal.value.code == code
    shop.effects.wait_for("end", "k")
