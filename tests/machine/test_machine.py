"""The Lua scripts keep the guarantees in any order of events, and the machine notices when they do not."""

import os
from contextlib import closing

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.machine.machine import Machine
from tests.machine.rig import Rig

EXAMPLES = int(os.environ.get("MACHINE_EXAMPLES", 100))

#: For each, the edits to the scripts that take it away.
SAFEGUARDS = {
    "the fence": [("lib/records", " and receipt.token == token", "")],
    "one claim at a time": [
        ("lib/claims", "receipt.phase ~= 'sent'", "not receipt.phase"),
        ("lib/claims", "now - receipt.sent", "0"),
    ],
    "no second start after a crash": [
        ("lib/recovery", "(receipt.kind ~= 'call' or receipt.idempotent)", "true")
    ],
    "one ending": [("cancel", "not turn.state.ended and ", "")],
    "lost messages are sent again": [("fire", "kind == 'resend'", "false")],
    "a superseded turn never starts": [("lib/turns", "chores.note('supersede', turn.state.scope)", "false")],
    "idle sessions expire": [("lib/turns", "turns.fall_idle(state, session_retention)", "")],
}


def explore(rig, **options):
    seeded = settings(
        derandomize=True,
        database=None,
        deadline=None,
        stateful_step_count=40,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        **options,
    )
    with closing(rig):
        run_state_machine_as_test(lambda: Machine(rig), settings=seeded)


@pytest.mark.timeout(120 + EXAMPLES)
def test_the_guarantees_hold(url, monkeypatch):
    explore(Rig(url, monkeypatch), max_examples=EXAMPLES, phases=[Phase.generate])


@pytest.mark.timeout(120 + EXAMPLES)
def test_they_hold_when_most_work_goes_through_a_backlog(url, monkeypatch):
    rig = Rig(url, monkeypatch, [("lib/queues", "LONGEST_QUEUE = 16", "LONGEST_QUEUE = 1")])
    explore(rig, max_examples=EXAMPLES // 2, phases=[Phase.generate])


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_removing_a_safeguard_is_caught(url, monkeypatch, safeguard):
    rig = Rig(url, monkeypatch, SAFEGUARDS[safeguard])
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        explore(rig, max_examples=1000, phases=[Phase.generate])
