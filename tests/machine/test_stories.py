"""Safeguards that random play is slow to reach. Each has a story in the machine's moves that leads to it.

The machine's own model judges the story: it must pass as the scripts are, and fail without the safeguard.
"""

from contextlib import closing

import pytest

from tests.machine import model
from tests.machine.machine import Machine
from tests.machine.rig import Rig
from tests.machine.world import EAGER, SHORT_LIMIT_SECONDS, SURVIVOR
from turnwheel import ConflictError

CALLS = {tool.name: (tool, 0) for tool in model.PLAIN_TOOLS}
REFUND, NOTIFY, WIRE = CALLS["refund"], CALLS["notify"], CALLS["wire"]


class Story(Machine):
    def begin(self, if_busy="queue", **limits):
        request = {
            "input": "Go.",
            "model": "anthropic/claude-sonnet-5",
            "limits": {"max_tool_calls": 99, **limits},
        }
        self.world.submit(request | {"session": "ours", "if_busy": if_busy}, reply_lost=False)
        return self.kept_turns()[-1]

    def take(self):
        """Claims the next message that is still good."""
        while not (claim := self.pop(0, SURVIVOR)) and self.rig.messages():
            pass
        return claim

    def respond(self, *calls):
        self.world.commit(self.take(), calls)

    def lose_a_refund(self):
        turn = self.begin()
        self.respond(REFUND)
        self.take()
        self.world.cancel(turn)
        return turn.calls[0]


def an_old_claim_comes_again(story):
    story.begin()
    for _ in range(2):
        story.world.interrupt(story.take(), {})
    story.world.sent[0]()


def a_handover_is_lost(story):
    story.begin()
    story.world.commit(story.pop(0, EAGER), [NOTIFY])
    story.world.sent[-1]()


def a_deletion_is_left_half_done(story):
    story.begin()
    story.begin()
    story.world.delete_session("ours", caller_lost=True)


def a_model_asks_again(story):
    story.begin()
    story.respond(REFUND)
    story.world.interrupt(story.take(), {})
    story.respond(REFUND)


def a_later_turn_asks_again(story):
    story.lose_a_refund()
    story.begin()
    story.respond(REFUND)


def a_queued_turn_asks_after_an_answer(story):
    story.lose_a_refund()
    story.begin()
    story.begin()
    story.respond()
    story.respond(REFUND)


def a_call_is_found_to_have_happened(story):
    story.world.reconcile(story.lose_a_refund(), happened=True)
    story.begin()
    story.respond(REFUND)


def a_twin_is_lost_while_a_call_is_queued(story):
    story.begin()
    story.respond(NOTIFY, NOTIFY)
    story.world.interrupt(story.take(), {})
    story.take()


def a_message_comes_twice_as_the_model_finishes(story):
    turn, step = story.begin(), story.take()
    story.world.steer(turn, None, reply_lost=True)
    story.world.commit(step)


def a_message_comes_as_the_model_makes_calls(story):
    turn, step = story.begin(), story.take()
    story.world.steer(turn, None, reply_lost=False)
    story.world.commit(step, [REFUND])


def a_message_comes_while_calls_wait(story):
    turn = story.begin()
    story.respond(WIRE, REFUND)
    story.world.steer(turn, "a", reply_lost=False)


def a_steered_turn_is_cancelled_in_mid_response(story):
    turn = story.begin()
    story.world.stream(story.take())
    story.world.steer(turn, None, reply_lost=False)
    story.world.cancel(turn)


def a_message_comes_to_a_line_of_turns(story):
    story.begin()
    story.world.steer(story.begin(), None, reply_lost=False)


def a_job_answers_before_its_tool_returns(story):
    turn = story.begin()
    story.respond(REFUND)
    claim = story.take()
    story.world.decide(turn.calls[0], "answered")
    story.world.start_job(claim)


def a_job_answers_and_its_worker_is_lost(story):
    turn = story.begin()
    story.respond(REFUND)
    claim = story.take()
    story.world.decide(turn.calls[0], "answered")
    story.world.interrupt(claim, {})


def an_approved_job_outlasts_a_message(story):
    turn = story.begin()
    story.respond(WIRE)
    story.world.decide(turn.calls[0], "approved")
    story.world.start_job(story.take())
    story.world.steer(turn, None, reply_lost=False)
    story.the_store_agrees_with_the_model()
    story.world.decide(turn.calls[0], "denied")


def a_job_answers_too_late(story):
    turn = story.begin(timeout_seconds=SHORT_LIMIT_SECONDS, waiting_timeout_seconds=1)
    story.respond(REFUND)
    story.world.start_job(story.take())
    story.world.pass_time(1100)
    story.world.decide(turn.calls[0], "answered")


#: For each: its story, and the edit that takes it away.
SAFEGUARDS = {
    "a token is good once": (
        an_old_claim_comes_again,
        ("lib/claims", "call('HEXISTS', turn.key, 'token-' .. token) == 1", "false"),
    ),
    "no repeat of an unknown call": (
        a_model_asks_again,
        ("lib/flow", "unknowns.is_repeated_by(turn, receipt)", "false"),
    ),
    "a lost handover is given again": (
        a_handover_is_lost,
        ("lib/commits", "is_repeat and fill_slots_again() or ", ""),
    ),
    "a deleted session is gone at once": (
        a_deletion_is_left_half_done,
        ("lib/records", " or records.is_deleted(turn.state)", ""),
    ),
    "later turns know what is unknown": (
        a_later_turn_asks_again,
        ("lib/unknowns", "(root.era or 0)", "(root.scope == turn.id and 0 or 99)"),
    ),
    "an answer does not excuse a turn that was waiting": (
        a_queued_turn_asks_after_an_answer,
        ("lib/unknowns", "call('LLEN', key.pending .. scope) > 1", "false"),
    ),
    "a call that happened stays refused": (
        a_call_is_found_to_have_happened,
        ("lib/unknowns", "not receipt.reconciled.happened", "true"),
    ),
    "updates reach the next step": (
        a_call_is_found_to_have_happened,
        ("lib/claims", "updates.enter(turn)", ""),
    ),
    "a call is checked again as it starts": (
        a_twin_is_lost_while_a_call_is_queued,
        ("lib/claims", "flow.admits(turn, receipt)", "true"),
    ),
    "a message is added once": (
        a_message_comes_twice_as_the_model_finishes,
        ("lib/steering", "call('SET', request_key, turn.id)", ""),
    ),
    "a turn that completes has read its messages": (
        a_message_comes_twice_as_the_model_finishes,
        ("commit_step", "then ending = nil end", "then end"),
    ),
    "no call starts before a message is read": (
        a_message_comes_as_the_model_makes_calls,
        ("lib/flow", "if turn.state.unread or", "if false or"),
    ),
    "a message cancels what has not started": (
        a_message_comes_while_calls_wait,
        ("lib/steering", "cancel_unstarted(turn, step, {})", "{}"),
    ),
    "a message outlives its turn": (
        a_steered_turn_is_cancelled_in_mid_response,
        ("lib/turns", "unread.enter(turn)", ""),
    ),
    "interrupted text is kept": (
        a_steered_turn_is_cancelled_in_mid_response,
        ("lib/turns", "interruptions.keep_text(turn, step)", ""),
    ),
    "an early answer is kept": (
        a_job_answers_before_its_tool_returns,
        ("decide", "answers.keep_early(turn, receipt, result, whole_result)", ""),
    ),
    "an early answer outlives its worker": (
        a_job_answers_and_its_worker_is_lost,
        ("lib/receipts", "if early_answer then", "if false then"),
    ),
    "a message does not cancel a job": (
        an_approved_job_outlasts_a_message,
        ("lib/steering", "elseif phase and receipt.started then", "elseif false then"),
    ),
    "a job's verdict is apart from its approval": (
        an_approved_job_outlasts_a_message,
        ("decide", "receipt.has_job and", "false and"),
    ),
    "a silent job is unknown": (a_job_answers_too_late, ("fire", "receipt.has_job and", "false and")),
    "a late answer is told": (
        a_job_answers_too_late,
        ("decide", "answers.keep_late(turn, receipt, result)", ""),
    ),
    "only a sole turn is steered": (
        a_message_comes_to_a_line_of_turns,
        ("lib/steering", "#line == 1", "#line > 0"),
    ),
}


def tell(moves, rig):
    with closing(rig):
        story = Story(rig)
        moves(story)
        story.the_store_agrees_with_the_model()
        story.teardown()


def check_story(url, monkeypatch, moves, edit):
    with monkeypatch.context() as intact:
        tell(moves, Rig(url, intact))
    rig = Rig(url, monkeypatch, [edit])
    with pytest.raises((AssertionError, pytest.fail.Exception, ConflictError)):
        tell(moves, rig)


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_removing_a_safeguard_is_caught(url, monkeypatch, safeguard):
    check_story(url, monkeypatch, *SAFEGUARDS[safeguard])
