import pytest

from tests.admission.helpers import EMPTY_OBJECT, admitted, refusal
from turnwheel.admission import check_against_model
from turnwheel.catalog import Catalog
from turnwheel.errors import AdmissionError
from turnwheel.request import Limits

HAIKU = "anthropic/claude-haiku-4-5"
SONNET = "anthropic/claude-sonnet-5"
OPUS = "anthropic/claude-opus-5-6"
OUTPUT = {"schema": EMPTY_OBJECT}
OUTCOME = {"description": "A reply.", "rubric": "It is polite."}
LOW = {"effort": "low"}


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (HAIKU, {"temperature": 0}),
        (SONNET, {"reasoning": {"effort": "none"}}),
        ("anthropic/claude-opus-5", {"tool_choice": {"name": "a"}, "reasoning": LOW}),
        ("openai/gpt-5.6", {"reasoning": {"effort": "max"}}),
        (HAIKU, {"temperature": 1, "tool_choice": "required"}),
        (HAIKU, {"reasoning": {"budget_tokens": 1024}, "limits": {"max_output_tokens": 1025}}),
        (HAIKU, {"reasoning": {"budget_tokens": 63_999}, "tool_choice": "auto"}),
        (SONNET, {"tool_choice": {"name": "a"}, "tools": ["a"]}),
        (SONNET, {"tool_choice": {"name": "a"}, "tools": [], "client_tools": [{"name": "a"}]}),
        (SONNET, {"tool_choice": {"name": "submit_output"}, "tools": [], "structured_output": OUTPUT}),
        (SONNET, {"web_search": {"max_uses": 2}, "outcome": OUTCOME}),
        (OPUS, {"structured_output": OUTPUT, "reasoning": {"effort": "max"}}),
        ("openai/gpt-5.4", {"temperature": 2}),
        ("openai/gpt-5.5", {"temperature": 0.2, "reasoning": {"effort": "none"}}),
        ("openai/gpt-6-astra", {"tool_choice": "required", "reasoning": LOW}),
        ("xai/grok-4.7", {"temperature": 0.2, "reasoning": LOW, "web_search": {}}),
        (
            "openai/new/模型",
            {"tools": ["a"], "structured_output": OUTPUT, "limits": {"max_output_tokens": 99}},
        ),
    ],
)
def test_advertised_controls_are_admitted(model, options):
    assert admitted(model=model, **options).options.model == model


@pytest.mark.parametrize(
    ("model", "options", "path", "words"),
    [
        (SONNET, {"temperature": 0}, "temperature", "leave it out"),
        ("google/gemini-3.8-flash", {"temperature": 1}, "temperature", "leave it out"),
        (HAIKU, {"temperature": 1.01}, "temperature", "0 to 1"),
        (HAIKU, {"temperature": -0.01}, "temperature", "0 to 1"),
        (HAIKU, {"reasoning": LOW}, "reasoning.effort", "budget_tokens from 1024 to 63999"),
        (HAIKU, {"reasoning": {"budget_tokens": 1023}}, "reasoning.budget_tokens", "from 1024"),
        (HAIKU, {"reasoning": {"budget_tokens": 64_000}}, "reasoning.budget_tokens", "to 63999"),
        (SONNET, {"reasoning": {"budget_tokens": 2048}}, "reasoning.budget_tokens", "effort none/low/"),
        ("openai/gpt-6-astra", {"reasoning": {"effort": "none"}}, "reasoning.effort", "effort low/"),
        (OPUS, {"tool_choice": "required"}, "tool_choice", "auto, none"),
        (OPUS, {"tool_choice": {"name": "a"}}, "tool_choice", "auto, none"),
        ("xai/grok-4.3", {"web_search": {"max_uses": 1}}, "web_search.max_uses", "without one"),
        ("google/gemini-4-neon", {"web_search": {"max_uses": 1}}, "web_search.max_uses", "without one"),
        ("openai/new", {"temperature": 1}, "temperature", "not in the catalog"),
        ("openai/new", {"reasoning": LOW}, "reasoning.effort", "not in the catalog"),
        ("openai/new", {"tool_choice": "none"}, "tool_choice", "not in the catalog"),
        ("openai/new", {"web_search": {}}, "web_search", "not in the catalog"),
    ],
)
def test_other_controls_are_refused_with_what_would_do(model, options, path, words):
    assert words in refusal("unsupported_control", path, model=model, **options)


@pytest.mark.parametrize(
    ("model", "options", "path"),
    [
        (HAIKU, {"temperature": 0.5, "reasoning": {"budget_tokens": 1024}}, "temperature"),
        ("openai/gpt-5.4", {"temperature": 0.5, "reasoning": LOW}, "temperature"),
        ("openai/gpt-5.5", {"temperature": 0.5}, "temperature"),
        (HAIKU, {"tool_choice": "required", "reasoning": {"budget_tokens": 1024}}, "tool_choice"),
        (
            "anthropic/claude-sonnet-4-6",
            {"tool_choice": "required", "reasoning": {"budget_tokens": 1024}},
            "tool_choice",
        ),
        (SONNET, {"tool_choice": "required", "tools": []}, "tool_choice"),
        (SONNET, {"tool_choice": "required", "tools": [], "web_search": {}}, "tool_choice"),
        (SONNET, {"tool_choice": "none", "structured_output": OUTPUT}, "tool_choice"),
        (SONNET, {"tool_choice": "none", "web_search": {}}, "tool_choice"),
        (SONNET, {"tool_choice": {"name": "submit_output"}}, "tool_choice.name"),
        (SONNET, {"outcome": OUTCOME, "structured_output": OUTPUT}, "outcome"),
        (
            HAIKU,
            {"reasoning": {"budget_tokens": 1024}, "limits": {"max_output_tokens": 1024}},
            "reasoning.budget_tokens",
        ),
    ],
)
def test_options_that_do_not_combine_are_refused(model, options, path):
    refusal("incompatible_options", path, model=model, **options)


@pytest.mark.parametrize(
    ("code", "model", "words"),
    [
        ("unknown_provider", "claude/sonnet-5", "did you mean 'anthropic'"),
        ("unknown_provider", "gemini/4-neon", "did you mean 'google'"),
        ("unknown_provider", "grok/4.7", "did you mean 'xai'"),
        ("unknown_provider", "OpenAI/gpt-5", "did you mean 'openai'"),
        ("unknown_provider", "openrouter/auto", "; the providers are anthropic, openai, xai, google"),
        ("invalid_model", "grok-4.7", "'xai/grok-4.7'"),
        ("invalid_model", "openai/", "not a model id"),
        ("invalid_model", "openai/gpt-5\n", "not a model id"),
    ],
)
def test_a_wrong_model_name_says_what_was_meant(code, model, words):
    assert words in refusal(code, "model", model=model)


def test_a_cost_cap_needs_prices():
    limits = {"max_estimated_cost_usd": "0.5"}
    admitted(limits=limits)
    refusal("pricing_unavailable", "limits.max_estimated_cost_usd", model="openai/new", limits=limits)


@pytest.mark.parametrize("model", ["openai/gpt-5.5", "openai/new"])
def test_an_output_limit_that_openai_would_reject_is_refused(model):
    admitted(model=model, limits={"max_output_tokens": 16})
    admitted(model=SONNET, limits={"max_output_tokens": 1})
    limits = {"max_output_tokens": 15}
    assert "at least 16" in refusal("invalid_value", "limits.max_output_tokens", model=model, limits=limits)


@pytest.mark.parametrize(
    ("code", "path", "options", "words"),
    [
        ("invalid_value", "web_search", {"web_search": True}, "the fields are max_uses"),
        ("invalid_value", "reasoning", {"reasoning": "high"}, "the fields are effort, budget_tokens"),
        ("invalid_schema", "structured_output.schema", {"structured_output": {"schema": Limits}}, "itself"),
    ],
)
def test_a_guessed_spelling_is_refused_with_the_right_one(code, path, options, words):
    assert words in refusal(code, path, **options)


def test_tool_names_are_checked():
    assert "'a'" in refusal("unknown_tool", "tool_choice.name", tools=["a"], tool_choice={"name": "b"})
    refusal("duplicate_tool", "tools[2]", tools=["a", "b", "a"])
    refusal("duplicate_tool", "client_tools[1].name", client_tools=[{"name": "a"}, {"name": "a"}])
    refusal("invalid_tool", "client_tools[0].name", client_tools=[{"name": "exec"}])
    tool = {"name": "a", "parameters": {"type": "string"}}
    refusal("invalid_schema", "client_tools[0].parameters", client_tools=[tool])


@pytest.mark.parametrize(
    ("options", "media_types", "change", "path"),
    [
        ({"structured_output": OUTPUT}, [], {"tools": False}, "structured_output"),
        ({}, ["image/png"], {"input_media": ()}, "input[0].source.media_type"),
    ],
)
def test_a_worker_with_a_stricter_catalog_refuses_an_admitted_turn(options, media_types, change, path):
    options, model = admitted(**options).options, Catalog.load().find(SONNET)
    check_against_model(options, media_types, model)
    with pytest.raises(AdmissionError) as caught:
        check_against_model(options, media_types, model.model_copy(update=change))
    assert caught.value.path == path
