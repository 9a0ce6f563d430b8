"""Direct tool calls: errors, order, timeouts and what a tool is told."""

import pytest

from tests.support.fleets import EVERY_DIALECT, MODELS, calls_of, events_of
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply


def run(fleet, *calls, **options):
    turn = fleet.submit("Go.", [Reply(calls=calls), "ok"], **options)
    assert turn.result(timeout=30).text == "ok"
    return turn, fleet.model.requests[-1].results


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (Call("fail", {"message": "no such order"}), "no such order"),
        (Call("fail_in_group", {"message": "no such order"}), "no such order"),
        (Call("refund", {"key": [5]}), "key"),
        (Call("refund", {}), "key"),
        (Call("made_up"), "Unknown tool 'made_up'"),
        (Call("misbehave", {"how": "object"}), "not JSON"),
        (Call("misbehave", {"how": "exit"}), "SystemExit"),
        (Call("exit_async"), "SystemExit"),
        (Call("refund", "[1]"), "not a JSON object"),
    ],
)
def test_a_bad_call_is_a_tool_error_and_the_turn_goes_on(shop, call, told):
    turn, [result, sibling] = run(shop, call, Call("echo", {"value": "fine"}), model="openai/gpt-5.5")
    assert result.is_error
    assert told in result.text
    assert sibling.text == "fine"
    assert [receipt.status for receipt in calls_of(turn)] == ["failed", "completed"]
    assert len(events_of(turn, "tool.call")) == len(events_of(turn, "tool.result")) == 2
    assert not shop.effects.rows()


def test_operators_get_the_traceback_and_the_model_only_the_message(shop):
    turn, [result] = run(shop, Call("fail", {"message": "the ledger is locked"}))
    assert result.text == "the ledger is locked"
    [line] = [
        line for worker in shop.workers for line in worker.output.splitlines() if calls_of(turn)[0].id in line
    ]
    assert "Traceback" in line
    assert turn.id in line


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_a_lone_surrogate_in_a_result_is_replaced(shop, model):
    _, [result] = run(shop, Call("misbehave", {"how": "surrogate"}), model=model)
    assert result.text == "a\ufffdb"


@pytest.mark.parametrize("model", MODELS[:3])
def test_a_truncated_call_never_runs(shop, model):
    cut = Reply(calls=[Call("refund", {"key": "whole"}), Call("refund", '{"key": "ha')], stop="truncated")
    turn = shop.submit("Go.", [cut], model=model, session=f"cut-{model}")
    report = turn.wait(timeout=30)
    assert (report.status, report.stop_reason) == ("incomplete", "max_output_tokens")
    assert {receipt.status for receipt in calls_of(turn)} == {"cancelled"}
    assert shop.submit("Again.", ["ok"], model=model, session=f"cut-{model}").result(timeout=30)
    assert not shop.effects.rows()


def test_calls_run_in_order_with_parallel_neighbours_together(shop):
    calls = [Call("hold", {"key": "p1"}), Call("hold_async", {"key": "p2"})]
    calls += [Call("hold_alone", {"key": "s"}), Call("hold", {"key": "p3"})]
    turn = shop.submit("Go.", [Reply(calls=calls), "ok"])
    shop.effects.wait_for("start", count=2)
    shop.effects.open("p2")
    until(lambda: calls_of(turn)[1].status == "completed")
    assert [receipt.status for receipt in calls_of(turn)] == ["running", "completed", "queued", "queued"]
    for key in ("p1", "s", "p3"):
        shop.effects.open(key)
    turn.result(timeout=30)

    log = [(row["event"], row["key"]) for row in shop.effects.rows()]
    assert log[2:] == [
        ("end", "p2"),
        ("end", "p1"),
        ("start", "s"),
        ("end", "s"),
        ("start", "p3"),
        ("end", "p3"),
    ]
    assert [result.text for result in shop.model.requests[-1].results] == [
        "done p1",
        "done p2",
        "done s",
        "done p3",
    ]


def test_a_tool_learns_its_receipt_turn_session_and_metadata(shop):
    turn, [result] = run(shop, Call("whoami"), session="customer 7", metadata={"tenant": [1]})
    expected = {"receipt_id": calls_of(turn)[0].id, "turn_id": turn.id}
    assert result.json == {**expected, "session": "customer 7", "metadata": {"tenant": [1]}}


def test_a_sync_tool_that_times_out_is_unknown_and_its_late_result_is_kept(shop):
    turn, [result] = run(shop, Call("overrun", {"key": "slow"}))
    assert "unknown" in result.text
    assert "timed out" in result.text
    shop.effects.open("slow")
    late = until(lambda: calls_of(turn)[0].late_result)
    assert late == {"status": "completed", "result": "done slow"}
    assert (calls_of(turn)[0].status, calls_of(turn)[0].result) == ("unknown", result.text)


def test_an_async_tool_that_times_out_is_cancelled(shop):
    turn, _ = run(shop, Call("overrun_async", {"key": "slow"}))
    assert calls_of(turn)[0].status == "unknown"
    shop.effects.wait_for("cancelled", "slow")


def test_max_concurrency_holds_in_each_worker_and_blocks_no_other_tool(shop):
    calls = [Call("hold_limited", {"key": f"k{number}"}) for number in range(6)]
    turn = shop.submit("Go.", [Reply(calls=[*calls, Call("echo", {"value": 1})]), "ok"])
    shop.effects.wait_for("start", count=2)
    until(lambda: calls_of(turn)[-1].status == "completed")
    assert [receipt.status for receipt in calls_of(turn)].count("running") == 2
    for number in range(6):
        shop.effects.open(f"k{number}")
    turn.result(timeout=30)
    for worker in shop.workers:
        events = [row["event"] for row in shop.effects.rows() if row["pid"] == worker.pid]
        assert events == ["start", "end"] * (len(events) // 2)


@pytest.mark.parametrize(("size", "is_cut"), [(256 * 1024, False), (256 * 1024 + 1, True)])
def test_a_long_result_is_cut_with_a_marker(shop, size, is_cut):
    _, [result] = run(shop, Call("big", {"size": size}))
    assert len(result.text) == 256 * 1024
    assert ("Truncated" in result.text) == is_cut


def test_calls_past_256_in_one_response_are_tool_errors(shop):
    _, results = run(shop, *(Call("echo", {"value": number}) for number in range(257)))
    assert [result.json for result in results[:256]] == list(range(256))
    assert "at most 256" in results[256].text


@pytest.mark.parametrize(
    ("name", "options"), [("hidden", {}), ("cell_only", {}), ("direct_only", {"tools": ["echo"]})]
)
def test_a_tool_that_is_not_offered_cannot_be_reached_by_its_name(shop, name, options):
    _, [result] = run(shop, Call(name), **options)
    assert result.is_error
    assert name not in shop.model.requests[0].tools
    assert not shop.effects.rows()
