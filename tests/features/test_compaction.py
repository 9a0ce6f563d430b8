"""Turns that outgrow their model. The workers' catalog gives `anthropic/small` 12,000 tokens."""

import json
import threading

import pytest

from tests.support.features import STUDIO, in_order, new_session, strings_in
from tests.support.fleets import calls_of, events_of
from turnwheel import Usage
from turnwheel_worker import Provider, Runtime
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Failure, Reply

SMALL, PAGE = "anthropic/small", "word " * 1000


def is_for_summary(request):
    return "Write the notes" in request.prompts[-1]


def reading(pages, *, most_bytes=48_000, bytes_per_token=4, summary=lambda request: "I am reading."):
    """A model that refunds, reads so many pages and stops, whatever it is still shown."""
    replies = iter(
        [Call("refund", {"key": "a"}), *(Call("echo", {"value": f"{n} {PAGE}"}) for n in range(pages))]
    )

    def script(request):
        if (size := len(json.dumps(request.body))) > most_bytes:
            return Failure("context")
        if is_for_summary(request):
            return summary(request)
        usage, call = Usage(int(size / bytes_per_token), 10), next(replies, None)
        return Reply(calls=[call], reasoning="Hm.", usage=usage) if call else Reply("done", usage=usage)

    return script


def read(fleet, script, **options):
    return fleet.submit("Read on.", script, **{"model": SMALL, "tools": ["refund", "echo"], **options})


@pytest.mark.parametrize("model", [SMALL, "openai/unheard-of", "google/unheard-of"])
def test_a_long_turn_finishes_and_is_told_of_every_call(studio, model):
    turn = read(studio, reading(20), model=model, session=(session := new_session()))
    assert turn.result(timeout=60).text == "done"
    last = studio.model.requests[-1]
    told = " ".join([*(f"{each.name} {each.text[:20]}" for each in last.all_results), *last.prompts])
    assert ("Read on." in told, told.count("refund "), told.count("echo ")) == (True, 1, 20)
    assert last.all_results[-1].text == f"19 {PAGE}"
    assert {each["cause"] for each in events_of(turn, "history.compacted")} == {"context_exceeded"}
    assert len(events_of(turn, "history.compacted")) <= 10
    assert f"0 {PAGE}" in strings_in(studio.client.transcript(session))


def test_it_goes_by_the_providers_count_and_so_is_never_refused(studio):
    turn = read(studio, reading(8, most_bytes=30_000, bytes_per_token=2.5))
    turn.result(timeout=60)
    assert len(studio.model.requests) == 10


def test_a_result_larger_than_the_window_is_cut(studio):
    turn = read(studio, in_order(Reply(calls=[Call("echo", {"value": PAGE * 30})]), "done"))
    turn.result(timeout=30)
    [result] = studio.model.requests[-1].all_results
    assert (result.text[:5000], "more characters are left out" in result.text) == (PAGE, True)
    assert calls_of(turn)[0].result == PAGE * 30


def test_a_response_that_fills_the_window_is_asked_for_again_with_less(studio):
    session = new_session()
    studio.submit(PAGE, ["ok"], session=session, tools=[]).result(timeout=30)
    turn = studio.submit(
        "Go.", in_order(Failure("context", mid_stream=True), "done"), session=session, tools=[]
    )
    assert turn.result(timeout=30).text == "done"
    assert [each["code"] for each in events_of(turn, "model.retrying")] == ["context_exceeded"]
    assert PAGE not in studio.model.requests[-1].prompts


def test_a_summary_is_a_step_of_its_own_which_later_requests_begin_with(studio):
    summaries = (f"Summary {number}." for number in range(99))
    script = reading(12, summary=lambda request: Reply(next(summaries), usage=Usage(7, 1000)))
    turn = read(studio, script, compaction="summarize", limits={"max_iterations": 14})
    report = turn.result(timeout=60)

    asked = [request for request in studio.model.requests if is_for_summary(request)]
    assert f"0 {PAGE}" in [result.text for result in asked[0].all_results]
    assert "Summary 0." in asked[1].prompts[0]
    assert f"Summary {len(asked) - 1}." in studio.model.requests[-1].prompts[0]
    assert sum(receipt.kind == "model" for receipt in turn.receipts()) == 14 + len(asked)
    assert report.usage.output_tokens == 14 * 10 + len(asked) * 1000
    assert [each["summarized"] for each in events_of(turn, "history.compacted")] == [True] * len(asked)
    assert "".join(each["text"] for each in events_of(turn, "assistant.delta")) == "done"


@pytest.mark.parametrize("answer", ["", Reply(stop="refusal"), Failure("rejected")])
def test_without_a_summary_the_history_is_trimmed(studio, answer):
    turn = read(studio, reading(6, summary=lambda request: answer), compaction="summarize")
    assert turn.result(timeout=60).text == "done"
    assert {each["summarized"] for each in events_of(turn, "history.compacted")} == {False}


def test_a_summary_of_old_turns_survives_a_crash_and_reaches_another_worker(fleet, workers_catalog):
    first = fleet.start_worker(f"{STUDIO}:runtime", environ=workers_catalog)
    options, stuck = (
        {"model": SMALL, "tools": [], "session": "s", "compaction": "summarize"},
        threading.Event(),
    )
    answers = in_order(Reply("Sum", hold=stuck), "The name is Ann.")
    fleet.model.script = lambda request: answers(request) if is_for_summary(request) else "ok"
    turns = [fleet.submit(f"{number} {PAGE}", **options) for number in range(9)]
    until(lambda: any(map(is_for_summary, list(fleet.model.requests))))
    first.kill()
    second = fleet.start_worker(f"{STUDIO}:runtime", environ=workers_catalog)
    turns[-1].result(timeout=60)
    second.stop()
    fleet.start_worker(f"{STUDIO}:runtime", environ=workers_catalog)
    fleet.submit("Who am I?", **options).result(timeout=30)
    summary, oldest, *_ = fleet.model.requests[-1].prompts
    assert (summary.endswith("The name is Ann."), oldest.startswith("0 ")) == (True, False)


def test_an_input_that_is_too_large_alone_costs_the_history_nothing_though_it_was_summed_up(studio):
    options = {"model": "openai/unheard-of", "session": new_session(), "compaction": "summarize"}
    for number in range(5):
        studio.submit(f"{number} {PAGE}", reading(0), tools=["refund"], **options).result(timeout=30)
    giant = studio.submit(PAGE * 10, reading(0), tools=[], **options)
    assert giant.wait(timeout=30).error.code == "context_exceeded"
    assert any(map(is_for_summary, studio.model.requests))
    read(studio, reading(0), **options).result(timeout=30)
    assert f"0 {PAGE}" in studio.model.requests[-1].prompts


def test_nothing_is_sent_that_ollama_would_cut_in_silence(turnwheel):
    turnwheel.start(Runtime(providers=[Provider("ollama", api="chat", base_url="http://gpu.invalid/v1")]))
    options = {"script": lambda request: "ok", "model": "ollama/qwen3", "session": "s"}
    runs = [turnwheel.run(prompt, **options) for prompt in (*[PAGE] * 4, PAGE * 4, "And now?")]
    assert [run.status for run in runs] == [*["completed"] * 4, "failed", "completed"]
    assert "OLLAMA_CONTEXT_LENGTH" in runs[4].error.message
    assert any(events_of(run.turn, "history.compacted") for run in runs[:4])
    assert max(len("".join(request.prompts)) for request in turnwheel.model.requests) < 4096 * 4
