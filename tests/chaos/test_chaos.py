"""A short chaos run, and proof that its measurements can fail. `test_checks.py` does that for its audit."""

import pytest

from tests.chaos import takeover, vitals
from tests.chaos.redis_limits import ScriptWatch, connect
from tests.chaos.rig import Rig
from tests.chaos.storm import Storm


@pytest.mark.timeout(300)
def test_the_guarantees_hold_under_one_fault_of_each_kind(real_redis, tmp_path):
    with Rig(tmp_path, stall_seconds=3) as rig:
        storm = Storm(rig, seed=1, crowded=True)
        storm.blow(turns=150, faults=len(storm.faults.kinds), rate=10)
        assert storm.judge() == []


def test_a_long_script_is_noticed(redis_server):
    watch = ScriptWatch([redis_server.url])
    with connect(redis_server.url) as server:
        server.eval("for _ = 1, 1e8 do end", 0)
    assert watch.stop() > 50
    assert [violation.endswith("do end 0") for violation in watch.new_violations()] == [True]


def test_a_leak_is_told_from_caches_that_fill():
    filling = [vitals.Sample(second, 90 + min(second, 300) * 0.5, 60, 40) for second in range(2100)]
    leaking = [vitals.Sample(second, 90 + second * 0.2, 60, 40 + second // 5) for second in range(2100)]
    assert vitals.growth(filling) == []
    assert [message.split()[2] for message in vitals.growth(leaking)] == ["megabytes", "connections"]


def test_takeovers_are_timed_from_the_kill(real_redis, tmp_path):
    taken = takeover.measure(tmp_path, trials=2, seed=1, ways=["kill"])
    assert [seconds > 0 for seconds in taken["kill"]] == [True, True]
    assert takeover.judge({"kill": [1.0] * 98 + [3.5] * 2}) == ["takeover after a kill took 3.50 s at p99"]
