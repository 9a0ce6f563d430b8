import asyncio
from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel

from tests.support.features import new_session, run_calls, submit_calls
from tests.support.fleets import EVERY_DIALECT, MODELS, calls_of
from turnwheel import AsyncClient
from turnwheel_worker.testing import Call, Reply

SCHEMA = {"type": "object", "properties": {"count": {"type": "integer", "minimum": 1}}, "required": ["count"]}
COUNT = {"schema": SCHEMA}


class Team(Enum):
    BILLING = "billing"
    OTHER = "other"


class Order(BaseModel):
    id: int
    note: str | None


class Triage(BaseModel):
    team: Team
    orders: list[Order]
    urgent: bool = False


def submission(**fields):
    return Call("submit_output", fields)


@pytest.mark.parametrize("model", EVERY_DIALECT)
def test_an_invalid_submission_returns_with_its_reason_and_the_first_valid_one_wins(shop, model):
    script = [
        Reply(calls=[submission(count=0)]),
        Reply(calls=[submission(count=1), submission(count=2)]),
        Reply(calls=[submission(count=3)]),
        "Submitted.",
    ]
    turn = shop.submit("Count.", script, model=model, structured_output=COUNT)
    report = turn.result(timeout=30)
    assert (report.output, report.text) == ({"count": 1}, "Submitted.")
    assert [receipt.status for receipt in calls_of(turn)] == ["failed", "completed", "failed", "failed"]
    rejected = shop.model.requests[1].results[0]
    assert rejected.is_error
    assert "count" in rejected.text


@pytest.mark.parametrize("answer", ["One.", '{"count": 1}', '```json\n{"count": 1}\n```'])
def test_text_is_never_a_submission(shop, answer):
    report = shop.submit("Count.", [answer], structured_output=COUNT).wait(timeout=30)
    assert (report.status, report.error.code, report.output) == (
        "failed",
        "structured_output_unsatisfied",
        None,
    )
    assert len(shop.model.requests) == 3


@pytest.mark.parametrize(
    ("model", "reasoning", "is_forced"),
    [
        *((model, None, True) for model in MODELS),
        ("anthropic/claude-opus-5-6", None, False),
        ("anthropic/claude-haiku-4-5", {"budget_tokens": 1024}, False),
    ],
)
def test_a_model_that_answers_in_prose_is_reminded_and_forced_where_it_can_be(
    shop, model, reasoning, is_forced
):
    script = ["One.", Reply(calls=[submission(count=1)]), "Submitted."]
    turn = shop.submit("Count.", script, model=model, reasoning=reasoning, structured_output=COUNT)
    assert turn.result(timeout=30).output == {"count": 1}
    choices = [each.body.get("tool_choice") or each.body.get("toolConfig") for each in shop.model.requests]
    assert ["submit_output" in str(choice) for choice in choices] == [False, is_forced, False]
    assert "submit_output" in shop.model.requests[1].prompt


@pytest.mark.parametrize("call", [submission(count=0), Call("submit_output", '{"count": ')])
def test_endless_invalid_submissions_fail_after_a_few(shop, call):
    turn = shop.submit("Count.", lambda request: Reply(calls=[call, call]), structured_output=COUNT)
    assert turn.wait(timeout=30).error.code == "structured_output_unsatisfied"
    assert len(shop.model.requests) == 5


@pytest.mark.parametrize("model", EVERY_DIALECT)
@pytest.mark.parametrize("others", [[], [Call("echo", {"value": 1})]])
def test_end_on_output_asks_for_no_closing_response_and_lets_other_calls_run(shop, model, others):
    script, session = [Reply(calls=[submission(count=1), *others])], new_session()
    options = {"structured_output": COUNT, "end_on_output": True, "limits": {"max_iterations": 1}}
    turn = shop.submit("Count.", script, model=model, session=session, **options)
    assert turn.result(timeout=30).output == {"count": 1}
    assert [call.status for call in calls_of(turn)] == ["completed"] * (1 + len(others))
    assert len(shop.model.requests) == 1
    assert shop.submit("Thanks.", ["Welcome."], model=model, session=session).result(timeout=30).text


@pytest.mark.parametrize("model", EVERY_DIALECT)
@pytest.mark.parametrize(
    ("asked", "sent", "output"),
    [
        (list[Order], [{"id": "7"}], [Order(id=7, note=None)]),
        (list[Order], [], []),
        ({"json_schema": {"type": "boolean"}}, False, False),
    ],
)
def test_an_output_that_is_no_object_comes_back_unwrapped(shop, model, asked, sent, output):
    turn = submit_calls(shop, submission(output=sent), model=model, structured_output=asked)
    assert turn.result(timeout=30).output == output


def test_a_submission_in_a_truncated_response_does_not_count(shop):
    script = [Reply(calls=[submission(count=1)], stop="truncated")]
    report = shop.submit("Count.", script, structured_output=COUNT).wait(timeout=30)
    assert (report.status, report.output) == ("incomplete", None)


def test_a_number_is_never_rounded_on_its_way_to_the_output(shop):
    class Invoice(BaseModel):
        total: Decimal

    calls = [Call("submit_output", f'{{"total": {total}}}') for total in ("1.000000000000000001", "19.99")]
    turn = submit_calls(shop, *calls, structured_output=Invoice)
    assert turn.result(timeout=30).output.total == Decimal("19.99")
    assert "too many digits" in shop.model.requests[1].results[0].text


def test_it_needs_no_forced_tool(shop):
    assert "required" not in shop.client.get_model("anthropic", "claude-opus-5-6").controls.tool_choice.modes
    turn = submit_calls(shop, submission(count=1), model="anthropic/claude-opus-5-6", structured_output=COUNT)
    assert turn.result(timeout=30).output == {"count": 1}
    first = shop.model.requests[0].body
    assert "tool_choice" not in first
    assert first["tools"][-1]["input_schema"] == SCHEMA


def test_the_reserved_tool_exists_only_when_it_is_asked_for(shop):
    [result] = run_calls(shop, submission(count=1))
    assert "Unknown tool" in result.text


def test_a_pydantic_class_comes_back_as_an_instance_from_both_clients(shop):
    async def ask():
        async with AsyncClient(shop.redis_url, prefix=shop.prefix) as client:
            turn = await client.submit("Go.", model=MODELS[0], structured_output=Triage)
            return (await turn.result(timeout=30)).output

    turn = submit_calls(shop, submission(team="billing", orders=[{"id": 42}]), structured_output=Triage)
    expected = Triage(team=Team.BILLING, orders=[Order(id=42, note=None)])
    assert turn.result(timeout=30).output == expected
    assert asyncio.run(ask()) == expected
