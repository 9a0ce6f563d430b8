"""A session whose files are on a machine that has gone. The test is the workers, and the clock."""

from tests.machine.model import Claim
from tests.machine.rig import planned
from tests.machine.test_fair_shares import NOTIFY, WORKER, desk, url  # noqa: F401
from turnwheel.transcript.results import fit
from turnwheel_worker.store.grants import Attempt, CallEnding, Member, NotGranted
from turnwheel_worker.store.work import WorkStore

# ruff: noqa: F811


def test_a_call_waits_for_its_files_and_then_says_that_they_are_gone(desk):
    rig, turn = desk.rig, desk.submit("turn", session="s")
    plans = [planned(NOTIFY, key) for key in range(3)]
    rules = {"version": "1", "uses_volume": True, "parallel": None}
    calls = [each._replace(receipt=each.receipt | rules) for each in plans]
    desk.work.commit_step(desk.start(), Attempt(), status="completed", calls=calls)

    def take(number, volume):
        rig.raw.sadd(f"{rig.keys.offer}offer.{volume}", "runs:notify:1", f"volume:{volume}")
        claim = Claim(f"{turn}-1-{number}", f"{rig.pass_time(0):016x}", WORKER)
        [answer] = WorkStore(rig.link, Member(WORKER, f"offer.{volume}")).claim_calls([claim])
        if not isinstance(answer, NotGranted):
            desk.work.commit_calls([(claim, CallEnding("completed", fit("Done.")))])
        return rig.turns.receipt(turn, claim.receipt_id)

    assert (take(1, "aa").status, take(2, "bb").status) == ("completed", "queued")
    desk.pass_time(16_000)
    assert "files is gone" in take(2, "bb").result
    assert take(3, "bb").status == "completed"
