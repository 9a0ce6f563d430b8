"""The safeguards of sub-agents, each with a story that leads to it, as in test_stories.py."""

import pytest

from tests.machine import model
from tests.machine.test_stories import NOTIFY, REFUND, WIRE, check_story
from tests.machine.world import EAGER

HELPER, LARGE = (model.HELPER, 0), (model.LARGE, 0)


def begin_with(story, *calls):
    root = story.begin()
    story.respond(*calls)
    return root


def a_commit_is_repeated(story):
    story.begin()
    story.world.commit(story.pop(0, EAGER), [HELPER, HELPER])
    story.world.sent[-1]()


def a_child_answers(story):
    begin_with(story, REFUND, HELPER)
    for _ in range(2):
        story.respond()


def a_root_is_cancelled(story):
    root = begin_with(story, HELPER)
    story.respond(HELPER)
    story.respond(REFUND)
    story.take()
    story.world.cancel(root)


def a_grandchild_needs_approval(story):
    begin_with(story, HELPER)
    story.respond(HELPER)
    story.respond(WIRE)


def a_root_asks_for_what_its_child_lost(story):
    begin_with(story, HELPER)
    story.respond(REFUND)
    story.world.interrupt(story.take(), {})
    story.respond()
    story.respond(REFUND)


def a_grandchild_makes_too_many_calls(story):
    begin_with(story, LARGE)
    story.respond(HELPER)
    story.respond(*[NOTIFY] * model.CALLS_OF_LARGE)


def a_tree_grows_deep(story):
    story.begin()
    for _ in range(model.DEEPEST_CHILD + 1):
        story.respond(HELPER)


def a_tree_grows_wide(story):
    begin_with(story, *[HELPER] * (model.MOST_CHILDREN + 1))


def a_large_tree_is_superseded(story):
    begin_with(story, LARGE, LARGE)
    story.respond(REFUND)
    step = story.take()
    story.begin("supersede")
    story.world.commit(step, [WIRE])
    story.take()


def a_session_with_a_tree_is_deleted(story):
    begin_with(story, HELPER)
    story.respond()
    story.world.delete_session("ours", caller_lost=True)


#: For each: its story, and the edit that takes it away.
SAFEGUARDS = {
    "a child is created once": (
        a_commit_is_repeated,
        (
            "lib/commits",
            "if records.holds(receipt, claim.token)",
            "if receipt",
        ),
    ),
    "a parent hears of its child": (a_child_answers, ("lib/turns", "flow.after_child(turn)", "")),
    "a child's spend is its root's": (
        a_child_answers,
        ("lib/spend", "turn.state.parent and records.turn(turn.state.parent)", "nil"),
    ),
    "a child is told its root's spend": (a_child_answers, ("lib/claims", "and allowances(turn)", "and nil")),
    "children end with their root": (
        a_root_is_cancelled,
        ("lib/turns", "    cancel_child(child, cause)\n", ""),
    ),
    "a child's wait is its root's": (
        a_grandchild_needs_approval,
        ("lib/status", "in tree.upwards(turn)", "in pairs({[turn] = true})"),
    ),
    "a tree knows what is unknown": (
        a_root_asks_for_what_its_child_lost,
        ("lib/unknowns", "unknowns.guard(root.scope,", "unknowns.guard(turn.state.scope,"),
    ),
    "a child's calls count above it": (
        a_grandchild_makes_too_many_calls,
        (
            "lib/flow",
            "local passed\n  for each in tree.upwards(turn)",
            "local passed\n  for each in pairs({[turn] = 1})",
        ),
    ),
    "depth is bounded": (a_tree_grows_deep, ("lib/children", "(turn.state.depth or 0) >=", "0 >=")),
    "size is bounded": (a_tree_grows_wide, ("lib/children", "(root.descendants or 0) >=", "0 >=")),
    "nothing starts in an abandoned child": (
        a_large_tree_is_superseded,
        ("lib/claims", "tree.is_abandoned(turn)", "false"),
    ),
    "the next turn waits for abandoned children": (
        a_large_tree_is_superseded,
        ("lib/claims", "chores.note('abandon', state.scope)", "false"),
    ),
    "an ended root has no more events": (
        a_large_tree_is_superseded,
        ("lib/flow", "if not each.state.ended then", "if true then"),
    ),
    "a deleted session's children are gone at once": (
        a_session_with_a_tree_is_deleted,
        ("lib/records", " or state.roots_session_scope", ""),
    ),
    "a deleted session's children are erased": (
        a_session_with_a_tree_is_deleted,
        ("lib/sessions", "tree.children_of(turn)", "{}"),
    ),
}


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_removing_a_safeguard_is_caught(url, monkeypatch, safeguard):
    check_story(url, monkeypatch, *SAFEGUARDS[safeguard])
