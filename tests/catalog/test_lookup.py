import json
from decimal import Decimal

import pytest

from turnwheel import Usage
from turnwheel.catalog import PROVIDERS, Catalog, ModelDescriptor
from turnwheel.errors import AdmissionError, ConfigurationError

SONNET = "anthropic/claude-sonnet-5"
BUNDLED = Catalog.load()


@pytest.fixture
def load(tmp_path):
    def load(entries):
        path = tmp_path / "ours.json"
        path.write_text(entries if isinstance(entries, str) else json.dumps(entries))
        return Catalog.load(path)

    return load


@pytest.mark.parametrize("provider", PROVIDERS)
def test_every_bundled_model_is_fully_described(provider):
    models = BUNDLED.list_models(provider)
    assert {model.provider for model in models} == {provider}
    for model in models:
        assert model == BUNDLED.get_model(provider, model.id)
        assert model == ModelDescriptor.model_validate_json(model.model_dump_json())
        assert model.context_tokens > (model.max_output_tokens or 0)
        assert None not in (model.pricing.rates, model.pricing.source, model.pricing.date)
        if budget := model.controls.reasoning.budget_tokens:
            assert budget.maximum < model.max_output_tokens
        if provider == "anthropic":
            assert None not in (model.thinking, model.max_output_tokens)
        if provider == "google":
            assert model.input_media == ("image/jpeg", "image/png", "image/webp")


def test_an_alias_keeps_the_id_that_was_asked_for():
    dated = BUNDLED.get_model("anthropic", "claude-haiku-4-5-20251001")
    assert (dated.id, dated.aliases) == ("claude-haiku-4-5-20251001", ("claude-haiku-4-5",))
    assert dated.pricing == BUNDLED.get_model("anthropic", "claude-haiku-4-5").pricing
    assert dated not in BUNDLED.list_models()


@pytest.mark.parametrize(
    ("provider", "id"),
    [
        ("anthropic", "claude-sonnet-5-typo"),
        ("anthropic", "Claude-Sonnet-5"),
        ("google", "claude-sonnet-5"),
        ("openai", "ft:org/模型?v=1"),
    ],
)
def test_only_exact_ids_are_cataloged(provider, id):
    model = BUNDLED.get_model(provider, id)
    assert (model.id, model.cataloged, model.tools, model.input_media) == (id, False, True, ())
    assert model.pricing.status == "unknown"


def test_a_family_name_is_refused_with_its_provider():
    with pytest.raises(AdmissionError, match="did you mean 'google'"):
        BUNDLED.list_models("gemini")
    with pytest.raises(AdmissionError, match="did you mean 'xai'"):
        BUNDLED.get_model("grok", "grok-4.7")


def test_an_override_changes_only_the_fields_it_names(load):
    before = BUNDLED.find(SONNET)
    changes = {"pricing": {"rates": {"input": 1.1}}, "controls": {"web_search": None}}
    after = load({SONNET: changes}).find(SONNET)
    assert (str(after.pricing.rates.input), after.pricing.rates.output) == (
        "1.1",
        before.pricing.rates.output,
    )
    assert (after.pricing.source, after.pricing.date) == ("ours.json", None)
    assert (after.controls.web_search, after.controls.reasoning) == (None, before.controls.reasoning)
    assert Catalog.load().find(SONNET).controls.web_search is not None


def test_an_override_leaves_the_models_like_it_alone(load):
    catalog = load({"anthropic/claude-opus-5": {"context_tokens": 5}})
    assert catalog.find(SONNET) == BUNDLED.find(SONNET)


def test_a_new_model_is_like_another_except_in_price_and_aliases(load):
    like = "anthropic/claude-haiku-4-5"
    model = load({"anthropic/next": {"like": like}}).find("anthropic/next")
    assert (model.cataloged, model.controls) == (True, BUNDLED.find(like).controls)
    assert (model.aliases, model.pricing.status) == ((), "unpriced")


def test_rates_price_a_model_and_a_status_unprices_it(load):
    catalog = load(
        {
            "xai/ours": {"aliases": ["ours-1"], "pricing": {"rates": {"input": "1", "output": "2"}}},
            SONNET: {"pricing": {"status": "unpriced"}},
        }
    )
    assert catalog.find("xai/ours-1").pricing.status == "priced"
    assert catalog.find(SONNET).pricing.rates is None


LIST_PRICE = {
    "rates": {"input": "2", "output": "10", "cache_read": "0.2"},
    "tiers": [{"above_input_tokens": 1000, "input": "4", "output": "15", "cache_read": "0.4"}],
}


@pytest.mark.parametrize(
    ("changes", "usd"),
    [
        ({"rates": {"input": "1", "output": "3"}}, "4.2"),
        ({"rates": {"input": "0", "output": "0", "cache_read": "0"}}, "0"),
        ({"rates": {"input": "1"}}, "16.4"),
        ({"rates": {"cache_read": "0.1"}}, "19.1"),
        ({"rates": {"cache_read": None}}, "23"),
        ({"rates": {"input": "1", "output": "3"}, "tiers": LIST_PRICE["tiers"]}, "19.4"),
        ({"web_searches": "1"}, "19.4"),
    ],
)
def test_no_old_tier_undoes_a_new_rate(load, changes, usd):
    listed = {"aliases": ["ours"], "pricing": LIST_PRICE}
    catalog = load({"xai/listed": listed, "xai/ours": {"pricing": changes}})
    million_of_each = Usage(input_tokens=2_000_000, cache_read_tokens=1_000_000, output_tokens=1_000_000)
    assert catalog.find("xai/ours").pricing.cost(million_of_each) == Decimal(usd)
    assert catalog.find("xai/listed").pricing.cost(million_of_each) == Decimal("19.4")


def test_new_rates_replace_the_tiers_of_every_bundled_model(load):
    tiered = [model.name for model in BUNDLED.list_models() if model.pricing.tiers]
    catalog = load({name: {"pricing": {"rates": {"input": "1", "output": "3"}}} for name in tiered})
    assert {catalog.find(name).pricing.cost(Usage(input_tokens=1_000_000)) for name in tiered} == {1}


def test_an_entry_for_an_alias_starts_from_its_model(load):
    catalog = load({"openai/gpt-5.6": {"context_tokens": 5}})
    alias, model = catalog.find("openai/gpt-5.6"), catalog.find("openai/gpt-5.6-sol")
    assert (alias.context_tokens, alias.pricing) == (5, model.pricing)
    assert (model.context_tokens, model.aliases) == (1_050_000, ())


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ('{"xai/a": {},}', "not valid JSON.*line 1"),
        ('{"xai/a": {}, "xai/a": {}}', "appears twice"),
        ([], "must have the form"),
        ({"grok/a": {}}, "did you mean 'xai'"),
        ({"a": {}}, "provider/id"),
        ({"xai/a": {"context": 5}}, "'xai/a': context: unknown field.*context_tokens"),
        ({"xai/a": {"id": "b"}}, "id: follows from the entry's key"),
        ({"xai/a": {"tools": "yes"}}, "tools: must be a valid boolean"),
        ({"xai/a": {"like": SONNET}}, "like: must name an earlier model of the same provider"),
        ({"xai/a": {"pricing": {"rates": {"input": 1}}}}, "pricing.rates.output: is required"),
        ({"xai/a": {"pricing": {"status": "priced"}}}, "needs `rates`"),
        ({"xai/a": {"controls": {"temperature": {"minimum": 2, "maximum": 1}}}}, "above its maximum"),
        ({"xai/a": {"aliases": ["grok-4"]}}, "'grok-4' names both"),
        ({"xai/a": {"aliases": ["grok-4.3"]}}, "'grok-4.3' names both"),
    ],
)
def test_a_bad_file_says_what_is_wrong_and_where(load, entries, words):
    with pytest.raises(ConfigurationError, match=rf"ours\.json.*{words}"):
        load(entries)


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(ConfigurationError, match="cannot be read"):
        Catalog.load(tmp_path / "absent.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(tmp_path, encoding):
    path = tmp_path / "ours.json"
    path.write_text('{\r\n"xai/é": {}}', encoding=encoding)
    assert Catalog.load(path).find("xai/é").cataloged


def test_a_retirement_is_told_as_of_today_and_is_not_inherited(load):
    catalog = load({"openai/own": {"like": "openai/gpt-5"}, SONNET: {"retires_on": "2999-01-01"}})
    assert catalog.find("openai/gpt-5-2025-08-07").retirement == "retired on 2026-12-11"
    assert catalog.find(SONNET).retirement == "retires on 2999-01-01"
    assert catalog.find("openai/own").retirement is None


def test_an_input_limit_leaves_room_for_the_response():
    limited = [model for model in BUNDLED.list_models() if model.max_input_tokens]
    assert "openai/gpt-5.4-mini" in [model.name for model in limited]
    assert all(each.max_input_tokens + each.max_output_tokens <= each.context_tokens for each in limited)
