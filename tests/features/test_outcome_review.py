import threading

import pytest

from tests.support.features import in_order, strings_in
from tests.support.fleets import EVERY_DIALECT, SHOP, events_of
from turnwheel_worker.testing import Call, Reply

OUTCOME = {"description": "A refund, confirmed.", "rubric": "Names the {order} and the amount."}
REFUND = Reply(calls=[Call("refund", {"key": "a"})])


def reviews_in(request):
    return sum(OUTCOME["rubric"] in value for value in strings_in(request.body))


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_the_review_comes_once_when_the_model_would_finish_and_may_use_tools(shop, model):
    turn = shop.submit("Go.", in_order(REFUND, "Draft.", REFUND, "Final."), model=model, outcome=OUTCOME)
    assert turn.result(timeout=30).text == "Final."
    assert list(map(reviews_in, shop.model.requests)) == [0, 0, 1, 1]
    assert OUTCOME["description"] in shop.model.requests[2].prompt
    assert len(events_of(turn, "turn.ended")) == 1


def test_a_review_that_adds_nothing_leaves_the_draft_as_the_answer(shop):
    assert shop.submit("Go.", in_order("Draft.", ""), outcome=OUTCOME).result(timeout=30).text == "Draft."


@pytest.mark.parametrize(
    "limits", [{"max_iterations": 1}, {"max_estimated_cost_usd": "0.000001"}, {"max_output_tokens": 2}]
)
def test_the_review_is_under_the_turns_limits(shop, limits):
    report = shop.submit("Go.", ["Draft."], outcome=OUTCOME, limits=limits).wait(timeout=30)
    assert (report.status, report.stop_reason, report.text) == ("incomplete", *limits, "Draft.")
    assert len(shop.model.requests) == 1


def test_a_worker_killed_during_the_review_does_not_cause_a_second(fleet):
    doomed = fleet.start_worker(SHOP)
    script = in_order("Draft.", Reply("Fin", hold=threading.Event()), "Final.")
    turn = fleet.submit("Go.", script, outcome=OUTCOME)
    fleet.model.wait_for_request(2)
    doomed.kill()
    fleet.start_worker(SHOP)
    assert turn.result(timeout=30).text == "Final."
    assert list(map(reviews_in, fleet.model.requests)) == [0, 1, 1]
