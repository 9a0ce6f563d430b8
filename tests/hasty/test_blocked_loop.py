"""An async tool that blocks the shared loop, or cancels its neighbours."""

import json

from tests.support.hasty import PLAIN, ask, outcome
from tests.support.monitoring import Watched
from turnwheel_worker.plumbing.local.process import until


def test_calls_that_cannot_start_go_elsewhere_and_the_culprit_is_named(fleet):
    sick = Watched(fleet, target=PLAIN, environ={"TURNWHEEL_FREEZE_SECONDS": "2"})
    culprit = ask(fleet, "block", key="block")
    fleet.effects.wait_for("start", "block")
    victims = [ask(fleet, "notify", key="early")]
    until(lambda: sick.probes()[1] == 503)
    victims += [ask(fleet, "notify", key=f"late {number}") for number in range(5)]

    fleet.effects.open("sync")
    assert outcome(ask(fleet, "hold", key="sync")).status == "completed"
    healthy = fleet.start_worker(PLAIN)
    assert {(call.status, call.attempts) for call in map(outcome, victims)} == {("completed", 1)}

    until(lambda: sick.probes() == (503, 503))
    assert "The tool block is blocking the event loop" in sick.health()
    lines = [json.loads(line) for line in sick.process.output.splitlines()]
    [complaint] = [line for line in lines if line["level"] != "info"]
    assert "hasty.py, line" in complaint["message"]
    assert complaint["turn_id"] == culprit.id

    fleet.effects.open("block")
    assert outcome(culprit).status == "completed"
    until(lambda: sick.probes() == (200, 200) and sick.scrape()("busy_slots", lane="tools") == 0)
    ran_on = [row["pid"] for row in fleet.effects.rows("start") if row["key"] not in ("block", "sync")]
    assert ran_on == [healthy.pid] * len(victims)


def test_a_worker_whose_loop_stays_blocked_can_be_stopped(fleet):
    worker = fleet.start_worker(PLAIN, environ={"TURNWHEEL_GRACE_SECONDS": "0.1"})
    ask(fleet, "block", key="for ever")
    worker.wait_until(lambda: "is blocking" in worker.output, "the complaint")
    assert worker.stop(30) == 0


def test_a_call_that_another_tool_cancels_is_unknown(fleet):
    fleet.start_worker(PLAIN)
    victim = ask(fleet, "linger", key="k")
    fleet.effects.wait_for("start", "k")
    assert outcome(ask(fleet, "cancel_the_rest")).status == "completed"
    call = outcome(victim)
    assert (call.status, "other code in its worker cancelled it" in call.result) == ("unknown", True)
