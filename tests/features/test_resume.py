"""Going on from a turn that stopped."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.cli.command import run, run_json
from tests.support.features import new_session
from tests.support.fleets import SHOP, calls_of
from turnwheel import ConflictError
from turnwheel_worker.testing import Call, Failure, Reply

REFUND = Reply(calls=[Call("refund", {"key": "a"})], reasoning="Hm.")


def stopped(fleet, failure="quota", **options):
    turn = fleet.submit("Refund a.", [REFUND, Failure(failure)], **options)
    assert turn.wait(timeout=30).status == "failed"
    fleet.model.script = [REFUND, "done"]
    return turn


@pytest.mark.parametrize("in_session", [False, True])
@pytest.mark.parametrize("model", [None, "google/gemini-3.8-flash"])
def test_a_resumption_goes_on_where_the_turn_stopped(shop, in_session, model):
    turn = stopped(shop, session=new_session() if in_session else None, metadata={"user": 7})
    resumed = turn.resume(model)
    report = resumed.result(timeout=30)
    assert (report.text, report.session, report.model) == (
        "done",
        turn.report().session,
        model or turn.report().model,
    )
    assert (shop.effects.keys("refund"), shop.model.requests[-1].prompts) == (["a"], ["Refund a."])
    assert turn.resume().id == resumed.id != turn.id
    assert turn.report().status == "failed"


def test_limits_count_afresh_and_can_be_raised(shop):
    script = [Reply(calls=[Call("echo", {"value": 1})])] * 5 + ["done"]
    turn = shop.submit("Go.", script, limits={"max_iterations": 2})
    assert turn.wait(timeout=30).stop_reason == "max_iterations"
    second = turn.resume()
    assert (second.wait(timeout=30).stop_reason, len(calls_of(second))) == ("max_iterations", 2)
    assert second.resume(limits={"max_iterations": 9}).result(timeout=30).text == "done"


def test_a_resumption_inherits_the_guard_against_repeating_an_unknown_call(shop):
    hold = Reply(calls=[Call("hold", {"key": "k"})])
    turn = shop.submit("Go.", [hold, hold, "done"])
    shop.effects.wait_for("start", "k")
    turn.cancel()
    turn.resume().result(timeout=30)
    unknown, refused = shop.model.requests[-1].results
    assert ("is unknown" in unknown.text, "was not run" in refused.text) == (True, True)
    assert shop.effects.keys("start") == ["k"]


def test_a_reply_that_was_cut_short_is_followed_by_a_word_to_go_on(shop):
    turn = shop.submit("Go.", [Reply("Once upon", stop="truncated")])
    assert turn.wait(timeout=30).status == "incomplete"
    shop.model.script = lambda request: "a time"
    assert turn.resume().result(timeout=30).text == "a time"
    assert "interrupted" in shop.model.requests[-1].prompts[-1]


def test_a_turn_that_never_started_is_resumed_with_its_input(fleet):
    turn = fleet.submit("Hello.", ["ok"], session="s")
    turn.cancel()
    fleet.start_worker(SHOP)
    turn.resume().result(timeout=30)
    assert fleet.model.requests[-1].prompts == ["Hello."]


def test_only_a_sessions_last_turn_is_resumed_and_only_if_it_stopped_early(shop):
    turn = stopped(shop, session=(session := new_session()))
    later = shop.submit("Never mind.", ["ok"], session=session)
    later.result(timeout=30)
    for each, code in ((turn, "session_moved_on"), (later, "not_resumable")):
        with pytest.raises(ConflictError) as refusal:
            each.resume()
        assert refusal.value.code == code


def test_the_command_resumes_every_turn_that_failed_with_one_code(fleet):
    fleet.start_worker(SHOP)
    chosen, other = [stopped(fleet) for _ in range(3)], stopped(fleet, "authentication")
    command = ("resume", "--code", "provider_quota_exhausted", "--since")
    assert run(fleet.environ, *command, "1h", "--dry-run").stdout.split() == [turn.id for turn in chosen]
    assert run_json(fleet.environ, *command, "2999-01-01T00:00") == {"turns": []}

    rows = run_json(fleet.environ, *command, "1h")["turns"]
    assert [fleet.client.turn(row["resumed_as"]).result(timeout=30).text for row in rows] == ["done"] * 3
    assert run_json(fleet.environ, *command, "1h")["turns"] == rows
    assert run(fleet.environ, "resume", other.id).stdout.strip() == other.resume().id
    assert len(fleet.effects.keys("refund")) == 4


def test_the_command_says_what_needs_no_resuming_and_gets_past_what_is_refused(fleet):
    fleet.start_worker(SHOP)
    fleet.model.script = [Failure("quota")]
    full = fleet.client.for_tenant("full")
    refused = full.submit("Go.", model="openai/gpt-5.5")
    refused.wait(timeout=30)
    fleet.client.set_quota("full", max_queued=1)
    full.submit("Later.", model="openai/gpt-5.5", not_before=datetime.now(UTC) + timedelta(days=1))
    earlier, last, twice = (stopped(fleet, session=session) for session in ("s", "s", None))
    fleet.model.script = lambda request: Failure("authentication")
    again = twice.resume().wait(timeout=30)
    fleet.model.script = lambda request: "done"

    command = ("resume", "--code", "provider_quota_exhausted", "--since", "1h")
    rows = {row.pop("id"): row for row in run_json(fleet.environ, *command, exit_code=1)["turns"]}
    assert "error" in rows[refused.id]
    assert rows[earlier.id] == {"skipped": "session_moved_on"}
    assert rows[twice.id] == {"resumed_as": again.id, "stopped_again": "provider_authentication"}
    assert fleet.client.turn(rows[last.id]["resumed_as"]).result(timeout=30).text == "done"
    fleet.client.set_quota("full")
    assert run(fleet.environ, *command).returncode == 0
