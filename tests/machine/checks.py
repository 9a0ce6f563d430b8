"""Comparing what the store shows with what the model expects."""

from collections import Counter

import pytest

from turnwheel.errors import NotFoundError


def responses_in(turn):
    """Each spends one token."""
    return sum(step.status == "completed" for each in turn.tree for step in each.steps)


def check_turn(rig, turn):
    if turn.deleted:
        with pytest.raises(NotFoundError):
            rig.turns.report(turn.id)
        return
    report, _ = rig.turns.report(turn.id)
    assert report.status == turn.status
    assert report.stop_reason == (turn.ending and turn.ending[1])

    assert report.usage.output_tokens == responses_in(turn)
    # Sorted, since a cell's sub-agent may start before one that was asked for earlier.
    assert sorted(rig.turns.children(turn.id)) == sorted(child.id for child in turn.children)

    stored = {receipt.id: receipt for receipt in rig.turns.receipts(turn.id)}
    found, expected = (
        {id: (str(receipt.status), receipt.attempts) for id, receipt in receipts.items()}
        for receipts in (stored, turn.receipts)
    )
    assert found == expected, f"statuses and attempts are {found}, not {expected}"
    for call in turn.calls:
        # A cell that failed has a note on its calls added.
        assert not call.result or stored[call.id].result.startswith(call.result), "a committed result changed"
        assert call.repeatable or stored[call.id].attempts <= 1, "a tool started twice"


def check_events(rig, turn):
    """For a turn that has ended."""
    events, cursor = [], "0-0"
    while batch := rig.turns.events(turn.id, cursor, None)[0]:
        events, cursor = events + batch, batch[-1].cursor

    def receipts_in(kind):
        return Counter(event.data["receipt_id"] for event in events if event.type == kind)

    kinds = [event.type for event in events]
    assert (kinds.count("turn.ended"), kinds[-1]) == (1, "turn.ended")
    assert kinds.count("turn.started") == turn.started
    assert receipts_in("tool.call") == receipts_in("tool.result") == Counter(call.id for call in turn.calls)
    assert receipts_in("agent.started") == Counter(child.call.id for child in turn.children)
    assert receipts_in("assistant.message") == Counter(
        step.id for step in turn.steps if step.status == "completed"
    )
    deltas = [event.data["text"] for event in events if event.type == "assistant.delta"]
    assert len(deltas) == len(set(deltas)), "a delta was stored twice"


def check_history(entries, turns):
    """Each input, then each committed response once, followed by exactly one result for each of its calls.

    Messages and updates come before the step that read them, or else at their turn's end.
    """
    expected = []
    for turn in (turn for turn in turns if turn.is_in_history):
        expected.append((turn.input_of or turn.id, []))
        for step in turn.steps:
            expected += [(said, []) for said in step.told]
            if step.status == "completed":
                expected.append((step.result, sorted((call.id, call.status) for call in step.children)))
            elif turn.ending and step.shown:
                expected.append((step.shown, []))
        if turn.ending:
            expected += [(said, []) for said in turn.unread]

    found = []
    for entry in entries:
        if entry["kind"] == "result":
            found[-1][1].append((entry["receipt_id"], entry["status"]))
        elif entry["kind"] == "steering":
            found.append((entry["content"][0]["text"], []))
        elif entry["kind"] == "update":
            found.append((entry["receipt_id"], []))
        else:
            found.append((entry.get("turn_id") or entry["text"], []))
    assert [(said, sorted(results)) for said, results in found] == expected
