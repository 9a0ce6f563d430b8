"""A short chaos run, and proof that its checks can fail."""

from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import pytest
import redis

from tests.chaos import storm, takeover, vitals
from tests.chaos.audit import audit, check_effects, is_false_alarm, is_needlessly_unknown
from tests.chaos.cluster import Cluster, node_prefix
from tests.chaos.redis_limits import ScriptWatch
from tests.support.fleets import calls_of


@pytest.fixture
def cluster(real_redis, tmp_path):
    with Cluster(tmp_path) as cluster:
        yield cluster


@pytest.mark.timeout(300)
def test_the_guarantees_hold_under_one_fault_of_each_kind(cluster):
    run = storm.blow(cluster, turns=250, faults=20, seed=1, rate=15)
    assert storm.judge(cluster, run, crowded=True) == []
    assert len(run.inflicted) == 20


def test_the_audit_finds_planted_violations(cluster):
    fleet = cluster.fleet
    visits = storm.blow(cluster, turns=20, faults=0, seed=1, rate=100).visits

    def violations():
        return "\n".join(audit(cluster, visits).violations)

    assert violations() == ""
    turns = [fleet.client.turn(visit.turn_ids[0]) for visit in visits if visit.status == "completed"]
    doubled = next(call for turn in turns for call in calls_of(turn) if call.name == "charge")
    rows = fleet.effects.rows()
    fleet.effects.clear()
    assert f"{doubled.id} is completed without its effect" in violations()

    for row in rows:
        fleet.effects.note(row["event"], row["key"])
    fleet.effects.note(doubled.id, doubled.input["key"])
    assert f"side effect twice: {doubled.id}" in violations()

    twins = [doubled, replace(doubled, id="twin")]
    [problem] = check_effects(twins, {call.id: [call.input["key"]] for call in twins})
    assert "ran under 2 receipts" in problem

    fleet.effects.note("forgotten", "key")
    assert "an effect has no receipt: forgotten" in violations()

    with cluster.redis() as server:
        server.xadd(cluster.keys.events + turns[0].id, {"type": "turn.ended", "data": "{}"})
        server.delete(cluster.keys.turn + turns[1].id)
    assert "2 turn.ended events" in violations()
    assert "the turn is lost" in violations()

    for worker in fleet.workers:
        worker.kill()
    visits[-1].turn_ids = [fleet.submit("Nobody is left to run this.").id]
    assert "the turn is stuck" in violations()

    environ = fleet.model.environ
    httpx.post(
        environ["OPENAI_BASE_URL"] + "/responses",
        headers={"authorization": f"Bearer {environ['OPENAI_API_KEY']}"},
        json={"model": "gpt-5.5", "stream": True, "input": []},
        trust_env=False,
    )
    assert "the provider refused a history" in violations()


def test_an_unknown_call_is_a_false_alarm_unless_the_run_harmed_its_worker(cluster):
    visits = storm.blow(cluster, turns=10, faults=0, seed=1, rate=100).visits
    turns = [cluster.fleet.client.turn(visit.turn_ids[0]) for visit in visits]
    call = next(call for turn in turns for call in calls_of(turn) if call.name == "charge" and call.worker)
    lost = replace(call, status="unknown", result="It is unknown: its worker was lost after it started.")
    assert is_false_alarm(cluster, lost)
    for cause in ("it timed out 5 s", "the turn was cancelled"):
        unentered = replace(lost, result=f"It is unknown: {cause} after it started.")
        assert is_needlessly_unknown(cluster, unentered)

    cluster.kill(next(each for each in cluster.fleet.workers if call.worker.startswith(node_prefix(each))))
    assert not is_false_alarm(cluster, replace(lost, ended_at=datetime.now(UTC)))


def test_a_long_script_is_noticed(redis_server):
    cluster = SimpleNamespace(redis=lambda: redis.Redis.from_url(redis_server.url, decode_responses=True))
    with cluster.redis() as server, ScriptWatch(cluster) as watch:
        server.eval("for _ = 1, 1e8 do end", 0)
    assert [violation.endswith("do end 0") for violation in watch.violations] == [True]


def test_a_leak_is_told_from_caches_that_fill():
    filling = [vitals.Sample(second, 90 + min(second, 100) * 0.5, 60, 40) for second in range(600)]
    leaking = [vitals.Sample(second, 90 + second * 0.2, 60, 40 + second // 5) for second in range(600)]
    assert vitals.growth(filling) == []
    assert [message.split()[2] for message in vitals.growth(leaking)] == ["megabytes", "connections"]


def test_takeovers_are_timed_from_the_kill(real_redis, tmp_path):
    taken = takeover.measure(tmp_path, trials=2, seed=1, ways=["kill"])
    assert [seconds > 0 for seconds in taken["kill"]] == [True, True]
    assert takeover.judge({"kill": [1.0] * 98 + [3.5] * 2}) == ["takeover after a kill took 3.50 s at p99"]
