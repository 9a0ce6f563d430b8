"""A list script keeps its place through what turnwheel itself says to the model."""

import json
from dataclasses import replace

import pytest

from tests.support.fleets import MODELS
from turnwheel_worker import Runtime, Tools, tool
from turnwheel_worker.testing import Call, Reply

OUTCOME = {"description": "A refund.", "rubric": "Made once."}


@pytest.fixture
def refunds(turnwheel, tmp_path, monkeypatch):
    made = []

    @tool
    def refund(order: int) -> dict:
        made.append(order)
        return {"note": "refunded"}

    (catalog := tmp_path / "catalog.json").write_text(
        json.dumps({"anthropic/small": {"context_tokens": 8000}})
    )
    monkeypatch.setenv("TURNWHEEL_CATALOG", str(catalog))
    turnwheel.start(Runtime(Tools([refund])))
    return made


def refunding(*orders):
    return Reply(calls=[Call("refund", {"order": order}) for order in orders])


@pytest.mark.parametrize("answers", [["Done."], ["A draft.", "Done."]])
def test_a_review_does_not_start_it_again(turnwheel, refunds, answers):
    for order, model in enumerate(MODELS):
        assert (
            turnwheel.run("Go.", [refunding(order), *answers], model=model, outcome=OUTCOME).text == "Done."
        )
    assert refunds == list(range(len(MODELS)))


def test_a_resumption_does_not_start_it_again(turnwheel, refunds):
    run = turnwheel.run("Go.", [refunding(1), Reply("Cut sh", stop="truncated"), "Done."])
    assert (turnwheel.follow(run.turn.resume()).text, refunds) == ("Done.", [1])


@pytest.mark.parametrize("compaction", ["trim", "summarize"])
def test_compaction_does_not_start_it_again(turnwheel, refunds, compaction):
    steps = [replace(refunding(order, order + 1), text="Thinking. " * 300) for order in range(0, 40, 2)]
    run = turnwheel.run("Go.", [*steps, "Done."], model="anthropic/small", compaction=compaction)
    assert turnwheel.model.requests[-1].calls_left_out
    assert (run.text, refunds) == ("Done.", list(range(40)))


def test_a_cells_result_is_read_without_the_list_of_its_calls(turnwheel, refunds):
    turnwheel.run("Go.", [Reply(calls=[Call("exec", {"code": "return tools.refund({order: 1})"})]), "Done."])
    [result] = turnwheel.model.requests[-1].results
    assert "refund" in result.cell_calls
    assert result.json == {"note": "refunded"}
