"""Backlogs, schedules and quotas on real workers. tests/machine has the exact order."""

import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.cli.command import run_json
from tests.support.features import new_session
from tests.support.fleets import SHOP
from turnwheel import AdmissionError
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply


def test_a_person_gets_the_next_tool_slot_and_the_queue_depth_counts_what_is_held(fleet):
    fleet.start_worker(SHOP, "--concurrency", "2")

    def script(request):
        keys = [f"b{number}" for number in range(60)] if request.prompt == "batch" else ["person"]
        return "ok" if request.step else Reply(calls=[Call("hold", {"key": key}) for key in keys])

    def depth():
        return next(
            each["depth"] for each in run_json(fleet.environ, "status")["queues"] if each["name"] == "tools"
        )

    batch = fleet.submit("batch", script, priority="batch")
    fleet.effects.wait_for("start", count=2)
    fleet.effects.open("b0")
    fleet.effects.wait_for("start", count=3)
    fleet.effects.open("person")
    person = fleet.submit("person")
    until(lambda: depth() == 58)
    # Once in a while the batch has its small share.
    for key in ("b1", "b2", "b3"):
        fleet.effects.open(key)
    person.result(timeout=30)
    assert len(fleet.effects.keys("start")) <= 7
    batch.cancel()


def test_a_stock_celery_worker_works_through_a_backlog(fleet):
    script = [Reply(calls=[Call("echo", {"value": number}) for number in range(20)]), "ok"]
    turns = [fleet.submit("Go.", script, priority="batch") for _ in range(3)]
    fleet.spawn(sys.executable, "-m", "celery", "-A", "tests.support.apps.shop", "worker", "--pool", "solo")
    assert {turn.result(timeout=60).text for turn in turns} == {"ok"}


def test_a_turn_starts_no_sooner_than_not_before(shop):
    due = datetime.now(UTC) + timedelta(seconds=1)
    assert shop.submit("Go.", ["ok"], not_before=due).result(timeout=30).started_at >= due - timedelta(
        milliseconds=1
    )
    assert shop.submit("Go.", not_before="2020-01-01T00:00:00+02:00").result(timeout=30).text == "ok"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"not_before": datetime(2030, 1, 1)}, "invalid_value"),
        ({"not_before": 1_900_000_000}, "invalid_value"),
        ({"not_before": datetime.now(UTC) + timedelta(days=366)}, "limit_exceeded"),
        ({"not_before": datetime.now(UTC), "session": "s", "if_busy": "supersede"}, "incompatible_options"),
    ],
    ids=["naive", "number", "too far", "supersede"],
)
def test_a_bad_schedule_is_refused(shop, options, code):
    with pytest.raises(AdmissionError) as refusal:
        shop.submit("Go.", **options)
    assert (refusal.value.code, refusal.value.path) == (code, "not_before")


def test_lifting_a_quota_lets_held_turns_run(shop):
    shop.client.set_quota(tenant := new_session(), max_running=1)
    shop.model.script = [Reply(calls=[Call("hold", {"key": "k"})]), "ok"]
    turns = [shop.client.for_tenant(tenant).submit("Go.", model="openai/gpt-5.5") for _ in range(3)]
    shop.effects.wait_for("start", "k")
    assert [turn.report().blocked_by for turn in turns] == [None, "quota", "quota"]
    shop.client.set_quota(tenant)
    shop.effects.wait_for("start", count=3)
    shop.effects.open("k")
    assert {turn.result(timeout=30).text for turn in turns} == {"ok"}
