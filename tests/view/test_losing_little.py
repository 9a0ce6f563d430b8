"""What compaction keeps when one part of a history is out of all proportion."""

import pytest

from tests.view.test_any_transcript import FILE, IMAGE
from turnwheel.catalog import Catalog
from turnwheel.transcript.entries import Call, Input, Omission, Refusal, Response, Result, Update
from turnwheel_worker.core.view import Draft, Renderer, View
from turnwheel_worker.outbound.providers import Media
from turnwheel_worker.outbound.providers.routes import BUILT_IN_ROUTES

ANN = "My name is Ann."


def said(text, *files):
    return Input("turn", [{"type": "text", "text": text}, *files])


def answer(text, *blocks):
    native = [*blocks, {"type": "text", "text": text}]
    return Response("turn-1", "anthropic", "claude-sonnet-5", "end", text, (), native)


def draft_of(*entries):
    model = Catalog.load().find("anthropic/claude-sonnet-5").model_copy(update={"context_tokens": 12_000})
    route = next(route for route in BUILT_IN_ROUTES if route.name == "anthropic")
    view = View(Renderer(model, route, lambda block: Media("image/png", IMAGE)))
    view.extend([said(ANN), answer("Hello."), *entries])
    return Draft(view, 0)


def sent(draft):
    return b"".join(draft.view.fragments()).decode()


def test_a_providers_own_search_results_go_before_the_answer_that_they_led_to():
    found = [{"type": "web_search_result", "encrypted_content": "x" * 60_000}]
    search = (
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": found},
    )
    request = sent(draft_of(said("Who won?"), answer("Spain won.", *search), said("By how much?")))
    assert (ANN in request, "Spain won." in request, "xxx" in request) == (True, True, False)


def test_refused_news_of_a_call_is_left_out_when_no_earlier_turn_stands():
    again = Input("turn", [{"type": "text", "text": "No."}], None, 0)
    news = Update("id", "pay", None, happened=True, note="poison")
    draft = draft_of(again, Refusal("rejected"), news, said("Hi."))
    assert "poison" in sent(draft)
    assert draft.leave_out_suspect("provider_rejected")
    assert ("poison" in sent(draft), "pay" in sent(draft)) == (False, True)


def test_a_refusal_of_the_files_costs_the_oldest_files_and_no_text():
    turns = [entry for number in range(10) for entry in (said(f"Picture {number}.", FILE), answer("Nice."))]
    draft = draft_of(*turns, said("And this?", FILE))
    assert draft.shorten("media")
    assert [bool(each.files) for each in draft.view.passages[2::2]] == [False] * 7 + [True] * 4
    while draft.load.files > 1:
        assert draft.shorten("media")
    assert (ANN in sent(draft), sent(draft).count("Picture")) == (True, 10)


def test_a_summary_takes_the_same_room_in_any_script():
    loads = []
    for letter in "a語":
        draft = draft_of(*[said("word " * 1000), answer("ok")] * 10, said("Go on."))
        draft.add_summary(letter * 50_000)
        loads.append(draft.load.size)
    assert abs(loads[0] - loads[1]) < 3


def test_a_turn_that_is_refused_once_all_its_steps_are_folded_still_tells_of_its_calls():
    refund = Response("turn-1", "", "model", "end", "", [Call("refund", {}, receipt_id="turn-1-1")], ())
    folded = Omission("context_exceeded", "steps", 2, 5, keep=20)
    turn = said("Refund it."), refund, Result("turn-1-1", "completed", "ok"), folded, Refusal("overflowed")
    request = sent(draft_of(*turn, said("Continue.")))
    assert ("Refund it." in request, "refund {}: completed" in request) == (True, True)


def step(number, name, result):
    call = Call(name, {"order": number}, receipt_id=f"turn-{number}-1")
    return Response(f"turn-{number}", "", "model", "end", "", [call], ()), Result(
        call.receipt_id, "completed", result
    )


@pytest.mark.parametrize(
    "large",
    [
        pytest.param(step(4, "read", "word " * 7000), id="a result that fits"),
        pytest.param(step(4, "read", "word " * 70_000), id="a result that must be cut"),
        pytest.param((answer("word " * 9000), said("Go on.")), id="an earlier turn's answer"),
    ],
)
def test_a_short_list_of_calls_is_not_given_up_for_one_large_part(large):
    refunds = [entry for number in range(4) for entry in step(number, "refund", "ok " * 900)]
    request = sent(draft_of(said("Refund them."), *refunds, *large)).replace("\\", "")
    assert [f'{{"order":{number}}}' in request for number in range(4)] == [True] * 4
