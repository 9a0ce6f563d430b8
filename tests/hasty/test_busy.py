"""A worker whose tools keep the GIL is alive for as long as it computes within their timeouts."""

import psutil
import pytest

from tests.support.hasty import PLAIN, ask, has_ended, outcome
from turnwheel_worker.core.engine.liveness.witness import is_working
from turnwheel_worker.plumbing.local.process import until

QUICK = {"TURNWHEEL_FREEZE_SECONDS": "2"}


def start_pair(fleet, environ):
    """One worker for the tools, and another that would take over from it."""
    fleet.start_worker(PLAIN, "--queues", "model")
    return fleet.start_worker(PLAIN, "--queues", "tools", environ=environ)


def test_a_worker_that_computes_in_silence_keeps_its_calls(fleet):
    start_pair(fleet, {"TURNWHEEL_FREEZE_SECONDS": "6"})
    bystander = ask(fleet, "hold", key="bystander")
    fleet.effects.wait_for("start", "bystander")
    assert outcome(ask(fleet, "hog", key="hog", seconds=7.5)).status == "completed"
    fleet.effects.open("bystander")
    assert outcome(bystander).status == "completed"


@pytest.mark.parametrize("name", ["deadlock", "backtrack"])
def test_a_worker_that_is_deadlocked_or_computes_past_a_timeout_is_taken_over(fleet, name):
    worker = start_pair(fleet, QUICK)
    assert "its worker was lost" in outcome(ask(fleet, name, key="k")).result

    [witness] = psutil.Process(worker.pid).children()
    worker.kill()
    until(lambda: has_ended(witness.pid))


@pytest.mark.parametrize(
    ("busy", "calls", "silence", "expected"),
    [
        ([], [(10, 1)], 5, False),
        ([1], [(10, 1)], 5, True),
        ([1], [(-1, 1)], 5, False),
        # A call that the busy one has starved, or an old stuck thread, is not held against it.
        ([1], [(10, 1), (-1, 2)], 5, True),
        ([1], [(-1, 1), (10, 2)], 5, False),
        # Async calls share a thread.
        ([1], [(-1, 1), (10, 1)], 5, False),
        ([3], [(10, 1)], 1000, True),
        ([3], [(10, 1), (-1, 2)], 5, False),
        ([3], [], 5, True),
        ([3], [], 1000, False),
    ],
)
def test_when_the_witness_vouches(busy, calls, silence, expected):
    assert is_working(busy, calls, now=0, pulse=-silence) is expected
