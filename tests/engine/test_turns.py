"""A turn from submit to report."""

import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from tests.support.fleets import EVERY_DIALECT, calls_of, events_of, next_event
from turnwheel import AdmissionError, NotFoundError, TurnError, TurnwheelError, Usage, WaitTimeoutError
from turnwheel_worker.testing import Call, Failure, Reply


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_a_turn_calls_its_tools_and_answers(shop, model):
    script = [
        Reply("Looking.", [Call("echo", {"value": 1}), Call("echo", {"value": "two"})], reasoning="Hmm."),
        Reply(calls=[Call("refund", {"key": "42"})]),
        Reply(["All ", "done."]),
    ]
    turn = shop.submit("Refund 42.", script, model=model)
    report = turn.result(timeout=30)

    assert (report.status, report.stop_reason, report.text) == ("completed", "end_turn", "All done.")
    assert [result.text for result in shop.model.requests[-1].results] == ["1", "two", "refunded 42"]
    assert shop.effects.keys("refund") == ["42"]
    assert [(receipt.kind, receipt.status) for receipt in turn.receipts()] == [
        (kind, "completed") for kind in ("model", "tool", "tool", "model", "tool", "model")
    ]
    assert turn.report() == report


def test_events_tell_the_turn_in_order_and_resume_from_any_cursor(shop):
    script = [
        Reply(
            "One moment.",
            [
                Call(
                    "echo",
                    {
                        "value": [],
                    },
                )
            ],
            reasoning="Think.",
        ),
        Reply(["a", "b"], pace=0.05),
    ]
    turn = shop.submit("Go.", script)
    events = list(turn.events(timeout=30))

    kinds = [event.type for event in events if not event.type.endswith(".delta")]
    assert kinds == [
        "turn.started",
        "assistant.message",
        "tool.call",
        "tool.result",
        "assistant.message",
        "turn.ended",
    ]
    assert "".join(data["text"] for data in events_of(turn, "assistant.delta")) == "One moment.ab"
    assert "".join(data["text"] for data in events_of(turn, "reasoning.delta")) == "Think."
    call = calls_of(turn)[0]
    assert events_of(turn, "tool.call") == [{"receipt_id": call.id, "name": "echo", "input": {"value": []}}]
    assert events_of(turn, "tool.result") == [
        {"receipt_id": call.id, "name": "echo", "status": "completed", "result": []}
    ]
    for position, event in enumerate(events):
        assert list(turn.events(after=event.cursor, timeout=30)) == events[position + 1 :]


def test_tokens_reach_a_reader_while_the_model_is_still_streaming(shop):
    finish = threading.Event()
    turn = shop.submit("Go.", [Reply("Early words", hold=finish)])
    assert next_event(turn, "assistant.delta").data["text"] == "Early words"
    assert turn.report().status == "running"
    finish.set()
    assert turn.result(timeout=30).text == "Early words"


def test_json_survives_the_store_exactly(shop):
    value = {"empty": [], "none": {}, "big": 2**70 + 1, "text": "é \u2028 \x00 \"'\\", "float": 0.1}
    turn = shop.submit("Go.", [Reply(calls=[Call("echo", {"value": value})]), "ok"])
    turn.result(timeout=30)
    assert shop.model.requests[-1].results[0].json == value
    assert calls_of(turn)[0].result == value


def test_a_report_adds_up_usage_and_cost(shop):
    usage = Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=400)
    script = [Reply(calls=[Call("echo", {"value": 1})], usage=usage), Reply("ok", usage=usage)]
    report = shop.submit("Go.", script).result(timeout=30)
    assert report.usage == usage + usage
    price = shop.client.get_model("anthropic", "claude-sonnet-5").pricing.cost(usage)
    assert report.estimated_cost_usd == 2 * price > Decimal(0)


def test_sixteen_racing_submits_make_one_turn(shop):
    shop.model.script = [Reply(calls=[Call("refund", {"key": "once"})]), "ok"]
    start = threading.Barrier(16)

    def submit(_):
        start.wait()
        return shop.submit("Refund.", request_id="race \n{1}")

    with ThreadPoolExecutor(16) as threads:
        turns = list(threads.map(submit, range(16)))
    assert len({turn.id for turn in turns}) == 1
    assert {turn.result(timeout=30).text for turn in turns} == {"ok"}
    assert shop.effects.keys("refund") == ["once"]


def test_a_request_id_cannot_be_reused_for_another_request(shop):
    shop.submit("One.", ["ok"], request_id="used").wait(timeout=30)
    with pytest.raises(AdmissionError) as refusal:
        shop.submit("Two.", request_id="used")
    assert (refusal.value.code, refusal.value.path) == ("request_conflict", "request_id")


@pytest.mark.parametrize("name", ["no_such_tool", "hidden"])
def test_a_request_for_a_tool_that_no_worker_offers_is_refused(shop, name):
    with pytest.raises(AdmissionError, match="echo") as refusal:
        shop.submit("Go.", tools=["echo", name])
    assert (refusal.value.code, refusal.value.path) == ("unknown_tool", "tools[1]")


@pytest.mark.parametrize("turn_id", ["turn_" + "0" * 24, "", "nonsense\n*"])
def test_an_unknown_turn_is_named(shop, turn_id):
    with pytest.raises(NotFoundError, match="no turn"):
        shop.client.turn(turn_id)


def test_a_bad_cursor_is_refused(shop):
    turn = shop.submit("Go.", ["ok"])
    turn.wait(timeout=30)
    with pytest.raises(TurnwheelError) as refusal:
        next(turn.events(after="+"))
    assert refusal.value.code == "invalid_cursor"


def test_result_raises_with_the_report_of_a_turn_that_failed(shop):
    turn = shop.submit("Go.", [Failure("quota")], model="openai/gpt-5.5")
    with pytest.raises(TurnError) as failure:
        turn.result(timeout=30)
    assert failure.value.code == failure.value.report.error.code == "provider_quota_exhausted"
    assert len(shop.model.requests) == 1


def test_a_wait_that_times_out_leaves_the_turn_running(shop):
    finish = threading.Event()
    turn = shop.submit("Go.", [Reply("ok", hold=finish)])
    with pytest.raises(WaitTimeoutError):
        turn.wait(timeout=0.01)
    finish.set()
    assert turn.result(timeout=30).text == "ok"


@pytest.mark.parametrize("first", [Reply("half a rep", cut=True), Failure("server_error", mid_stream=True)])
def test_a_broken_stream_is_retried_and_readers_can_drop_its_text(shop, first):
    answers = iter([first, "Whole reply."])
    turn = shop.submit("Go.", lambda request: next(answers))
    assert turn.result(timeout=30).text == "Whole reply."

    [retry] = events_of(turn, "model.retrying")
    deltas = events_of(turn, "assistant.delta")
    assert {delta["attempt"] for delta in deltas} == {1, 2}
    assert (
        "".join(delta["text"] for delta in deltas if delta["attempt"] != retry["attempt"]) == "Whole reply."
    )
