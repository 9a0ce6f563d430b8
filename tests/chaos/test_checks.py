"""Each check of the chaos run can fail: a few calm turns pass the audit, until a violation is planted."""

import copy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count, islice

import httpx
import pytest

from tests.chaos import records
from tests.chaos.audit import Audit
from tests.chaos.callers import visit
from tests.chaos.checks.effects import is_false_alarm, is_needlessly_unknown
from tests.chaos.model import check_request
from tests.chaos.plans import plan_for
from tests.chaos.rig import Rig, node_prefix
from tests.chaos.storm import Storm
from turnwheel import Usage
from turnwheel.report import ErrorDetail, ReceiptStatus, TurnStatus

pytestmark = pytest.mark.xdist_group("chaos-checks")

SEED = 1


def plans(is_wanted):
    """Quick ones, which complete, and belong to a tenant."""
    for plan in (plan_for(SEED, number) for number in count()):
        is_quick = not any(name in repr(plan.tasks) for name in ("export", "render", "convert", "exec"))
        is_plain = not (plan.cancels or plan.correction or "limits" in plan.options)
        if is_quick and is_plain and plan.tenant == "acme" and is_wanted(plan):
            yield plan


class Calm:
    """A turn with a session, and one with sub-agents."""

    def __init__(self, rig):
        self.rig = rig
        self.storm = Storm(rig, seed=SEED)
        chosen = [
            *islice(plans(lambda p: "session" in p.options and "charge" in repr(p.tasks)), 1),
            *islice(plans(lambda p: "agent" in p.options and "session" not in p.options), 1),
        ]
        chosen = [replace(plan, is_probed=True) for plan in chosen]
        with ThreadPoolExecutor() as callers:
            self.visits = list(callers.map(lambda plan: visit(rig, self.storm.model, plan), chosen))
        self.bills, self.rows = copy.deepcopy(self.storm.model.bills), rig.fleet.effects.rows()
        self.turn = self.visits[0].turns[0].turn
        self.charge = next(receipt for receipt in self.turn.receipts() if receipt.name == "charge")

    def violations(self, visits=None):
        found, model = [], self.storm.model
        model.bills = copy.deepcopy(self.bills)
        audit = Audit(self.rig, model, found.append)
        for each in visits or self.visits:
            audit.check(each)
        audit.check_whole()
        return "\n".join(found)

    def log_effects(self, rows):
        self.rig.fleet.effects.clear()
        for row in rows:
            self.rig.fleet.effects.note(row["event"], row["key"])


@pytest.fixture(scope="module")
def _calm(real_redis, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("calm"), mortals=0) as rig:
        yield Calm(rig)


@pytest.fixture
def calm(_calm):
    assert _calm.violations() == ""
    yield _calm
    _calm.log_effects(_calm.rows)


def in_report(**changes):
    def plant(record):
        record.report = replace(record.report, **changes)

    return plant


def in_receipts(kind, **changes):
    def plant(record):
        record.receipts = [
            replace(each, **changes) if each.kind == kind else each for each in record.receipts
        ]

    return plant


def used_more(record):
    in_report(usage=record.report.usage + Usage(output_tokens=1))(record)


def cost_more(record):
    in_report(estimated_cost_usd=record.report.estimated_cost_usd + Decimal("1e-15"))(record)


def ran_again(record):
    record.receipts += record.calls


def lose_calls(record):
    record.receipts = record.steps


def lose_messages(record):
    record.events = [event for event in record.events if event.type != "assistant.message"]


def end_twice(record):
    record.events.append(record.events[-1])


def steer(record):
    record.events.insert(0, replace(record.events[0], type="turn.steered"))


def start_twice(record):
    record.children *= 2


def failed_with(code):
    return in_report(status=TurnStatus.FAILED, error=ErrorDetail(code, "."))


@pytest.mark.parametrize(
    ("plant", "violation"),
    [
        (in_report(status=TurnStatus.RUNNING), "is stuck"),
        (in_report(citations=({},)), "its caller was told"),
        (in_report(citations=({},)), "has reports that have changed"),
        (in_receipts("tool", attempts=2), "reads otherwise than when it ended"),
        (in_report(text="Something else."), "ended with the text"),
        (in_report(text="Something else."), "and its child completed"),
        (in_report(status=TurnStatus.CANCELLED, stop_reason="cancelled"), "for no fault of the run"),
        (failed_with("provider_overloaded"), "for no fault of the run"),
        (failed_with("worker_lost"), "for no fault of the run"),
        (lose_calls, "calls are lost"),
        (lose_calls, "0 calls have"),
        (end_twice, "has 2 turn.ended events"),
        (steer, "has 1 turn.steered events"),
        (start_twice, "has other children"),
        (in_receipts("tool", status=ReceiptStatus.RUNNING), "outlive their turn"),
        (in_receipts("tool", status=ReceiptStatus.CANCELLED), "had its effect, and is cancelled"),
        (ran_again, "ran under 2 receipts"),
        (in_report(tenant="globex"), "acme was given"),
        (in_receipts("tool", result="done for ~globex~"), "has words of ['globex']"),
        (in_receipts("model", usage=Usage(1, 1)), "which was never billed"),
        (lose_messages, "and is charged for"),
        (used_more, "and with its estimates was billed"),
        (cost_more, "besides its estimates"),
    ],
)
def test_a_wrong_record_is_found(calm, monkeypatch, plant, violation):
    def read(*arguments, truly=records.read):
        plant(record := truly(*arguments))
        return record

    monkeypatch.setattr(records, "read", read)
    assert violation in calm.violations()


def test_effects_that_are_missing_doubled_or_unaccounted_for_are_found(calm):
    calm.log_effects([])
    assert f"{calm.charge.id} is completed without its effect" in calm.violations()
    calm.log_effects([*calm.rows, *calm.rows, {"event": "forgotten", "key": "key"}])
    assert f"side effect twice: {calm.charge.id}" in calm.violations()
    assert "an effect has no receipt, or came long after its turn: forgotten" in calm.violations()


def test_turns_that_are_lost_or_unasked_for_are_found(calm):
    first = calm.visits[0]
    with calm.rig.redis() as server:
        server.rename(key := calm.rig.keys[0].turn + calm.turn.id, "hidden")
        lost, unlisted = (
            calm.violations(),
            calm.violations([replace(first, plan=replace(first.plan, is_probed=False))]),
        )
        server.rename("hidden", key)
    assert ("a turn is lost" in lost, "has lost turns" in unlisted) == (True, True)
    found = calm.violations([replace(first, was_deleted=True)])
    assert ("a deleted turn is back" in found, "a deleted session is back" in found) == (True, True)
    assert "turns of others" in calm.violations([first])
    other = replace(calm.visits[1].plan, tasks=calm.visits[1].plan.tasks | first.plan.tasks)
    assert "one request became two turns" in calm.violations([replace(first, plan=other)])


@pytest.mark.parametrize(
    ("counter", "violation"),
    [
        ("spent output_tokens", "and was billed"),
        ("spent femto_usd", "is charged"),
        ("estimated input_tokens", "has estimates of"),
    ],
)
def test_a_tenant_that_is_charged_more_is_found(calm, counter, violation):
    with calm.rig.redis() as server:
        day, field = server.keys(calm.rig.keys[0].spend + "*")[0], f"{counter} {calm.turn.report().model}"
        server.hincrby(day, field, 1)
        found = calm.violations()
        server.hincrby(day, field, -1)
    assert violation in found


@pytest.mark.parametrize(("mark", "violation"), [("~globex~", "has words of"), ("~acme~", "2 times")])
def test_a_wrong_transcript_is_found(calm, mark, violation):
    with calm.rig.redis() as server:
        transcript = calm.rig.keys[0].transcript + calm.turn.id
        first = server.lindex(transcript, 0)
        server.rpush(transcript, first.replace("~acme~", mark))
        found = calm.violations()
        server.rpop(transcript)
    assert violation in found


def test_a_turn_that_another_tenant_can_find_is_found(calm, monkeypatch):
    monkeypatch.setattr(type(calm.visits[0].plan), "neighbour", "operator")
    assert "another tenant found" in calm.violations()


def test_a_request_with_another_tenants_words_or_key_is_found(calm):
    plan = calm.visits[0].plan
    assert list(check_request(plan, "key-of-acme", "Task ~acme~1.0", "Task ~acme~1.0")) == []
    assert len(list(check_request(plan, "key-of-hooli", "Task ~acme~1.0 Task ~hooli~4.0", None))) == 2


def test_a_request_without_its_sessions_history_is_found(calm):
    [problem] = check_request(calm.visits[0].plan, "key-of-acme", "Task ~acme~7.0", "Task ~acme~1.0")
    assert "without its history" in problem


def test_a_refused_history_is_found(calm):
    url = calm.rig.fleet.model.environ["OPENAI_BASE_URL"] + "/responses"
    httpx.post(url, json={"model": "gpt-5.5", "stream": True, "input": []}, trust_env=False)
    assert "the provider refused a history" in calm.violations()


def test_a_run_fails_for_each_feature_and_fault_that_never_happened(calm):
    assert {"never happened: turns steered", "never happened: worker killed"} <= set(calm.storm.judge())


def test_an_unknown_call_is_a_false_alarm_unless_the_run_harmed_its_worker(calm):
    rig = calm.rig
    lost = replace(
        calm.charge, status="unknown", result="It is unknown: its worker was lost after it started."
    )
    assert lost.worker.startswith(node_prefix(rig.veteran))
    assert is_false_alarm(rig, lost)
    for cause in ("it timed out 5 s", "the turn was cancelled"):
        unentered = replace(lost, result=f"It is unknown: {cause} after it started.")
        assert is_needlessly_unknown(rig, unentered)

    with rig.frozen(rig.veteran):
        assert not is_false_alarm(rig, replace(lost, ended_at=datetime.now(UTC)))
