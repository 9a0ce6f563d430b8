"""What a request's settings become on the wire, and who has the last word on them."""

import pytest

from tests.support.features import run_calls
from tests.support.fleets import MODELS, SHOP
from turnwheel import AdmissionError
from turnwheel.usage import Usage
from turnwheel_worker.testing import Call, Reply

ALWAYS_SENT = {
    "anthropic": {"model", "messages", "stream", "max_tokens", "cache_control"},
    "openai": {"model", "input", "stream", "store", "include", "prompt_cache_key"},
    "xai": {"model", "input", "stream", "store", "include", "prompt_cache_key"},
    "google": {"contents"},
}


def sent(fleet, model, **options):
    fleet.submit("Hello.", ["ok"], model=model, tools=[], **options).result(timeout=30)
    return fleet.model.requests[-1]


@pytest.mark.parametrize("model", MODELS)
def test_an_omitted_setting_is_not_sent(shop, model):
    request = sent(shop, model, metadata={"for": "tools only"})
    assert request.body.keys() == ALWAYS_SENT[request.provider]


@pytest.mark.parametrize(
    ("model", "options", "on_the_wire"),
    [
        ("anthropic/claude-sonnet-4-6", {"temperature": 0}, {"temperature": 0}),
        ("anthropic/claude-sonnet-5", {"reasoning": {"effort": "low"}}, {"output_config": {"effort": "low"}}),
        (
            "anthropic/claude-haiku-4-5",
            {"reasoning": {"budget_tokens": 2048}},
            {"thinking": {"type": "enabled", "budget_tokens": 2048}},
        ),
        (
            "openai/gpt-5.5",
            {"temperature": 0.5, "reasoning": {"effort": "none"}},
            {"temperature": 0.5, "reasoning": {"effort": "none"}},
        ),
        ("xai/grok-4.3", {"reasoning": {"effort": "high"}}, {"reasoning": {"effort": "high"}}),
        (
            "google/gemini-3.8-flash",
            {"reasoning": {"effort": "low"}},
            {"generationConfig": {"thinkingConfig": {"includeThoughts": True, "thinkingLevel": "LOW"}}},
        ),
    ],
)
def test_a_setting_is_sent_as_given(shop, model, options, on_the_wire):
    request = sent(shop, model, instructions="Be brief.", **options)
    assert {field: request.body.get(field) for field in on_the_wire} == on_the_wire
    assert request.instructions == "Be brief."


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("choice", "steps_bound"), [("required", 1), ({"name": "echo"}, 1), ("auto", 2)])
def test_a_forced_tool_choice_binds_the_first_step_only(shop, model, choice, steps_bound):
    run_calls(shop, Call("echo", {"value": 1}), model=model, tool_choice=choice)
    bound = [bool(request.body.keys() & {"tool_choice", "toolConfig"}) for request in shop.model.requests]
    assert bound == [True, steps_bound == 2]


@pytest.mark.parametrize(
    ("model", "options", "least"),
    [(MODELS[1], {}, 16), ("anthropic/claude-haiku-4-5", {"reasoning": {"budget_tokens": 1024}}, 1025)],
)
def test_no_step_starts_with_fewer_output_tokens_than_the_provider_takes(shop, model, options, least):
    script = [Reply(calls=[Call("echo", {"value": 1})], usage=Usage(output_tokens=100)), "ok"]
    for left, ending in ((least, "end_turn"), (least - 1, "max_output_tokens")):
        turn = shop.submit("Go.", script, model=model, limits={"max_output_tokens": 100 + left}, **options)
        assert turn.wait(timeout=30).stop_reason == ending


def test_a_control_that_only_the_clients_catalog_allows_is_never_sent(fleet, workers_catalog):
    options = {"model": "anthropic/claude-opus-4-6", "temperature": 0}
    early = fleet.submit("Hello.", ["ok"], **options)
    fleet.start_worker(SHOP, environ=workers_catalog)
    with pytest.raises(AdmissionError, match="does not support a temperature"):
        fleet.submit("Hello.", **options)
    report = early.wait(timeout=30)
    assert (report.status, report.error.code) == ("failed", "unsupported_control")
    assert not fleet.model.requests


def test_a_turn_is_priced_by_the_workers_catalog(studio):
    script = [Reply("ok", usage=Usage(input_tokens=1000, output_tokens=1000))]
    turn = studio.submit("Hello.", script, model="anthropic/claude-opus-4-7")
    assert turn.result(timeout=30).estimated_cost_usd == 3


@pytest.mark.parametrize("provider", ALWAYS_SENT)
def test_an_uncataloged_model_runs_text_and_tools(shop, provider):
    model_id = "tuned/modèle 模型?#1"
    turn = shop.submit(
        "Go.", [Reply(calls=[Call("echo", {"value": 1})]), "ok"], model=f"{provider}/{model_id}"
    )
    report = turn.result(timeout=30)
    assert (report.text, report.estimated_cost_usd) == ("ok", None)
    assert (shop.model.requests[-1].model, shop.model.requests[-1].results[0].json) == (model_id, 1)


def test_a_missing_key_is_named_at_the_first_step_and_then_at_admission(fleet):
    early = fleet.submit("Hello.", ["ok"], model="xai/grok-4.3")
    fleet.start_worker(SHOP, environ={"XAI_API_KEY": ""})
    error = early.wait(timeout=30).error
    assert error.code == "provider_not_configured"
    assert "XAI_API_KEY" in error.message

    with pytest.raises(AdmissionError, match="XAI_API_KEY") as refusal:
        fleet.submit("Hello.", model="xai/grok-4.3", session="never begun")
    assert (refusal.value.code, refusal.value.path) == ("provider_not_configured", "model")
    assert not fleet.client.delete_session("never begun")
