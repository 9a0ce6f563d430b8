"""Providers that a runtime declares, used by a client that has no configuration for them."""

import json
from decimal import Decimal

import pytest

from tests.support.features import afresh, new_session, running
from tests.support.fleets import SHOP, events_of
from turnwheel import AdmissionError, Client
from turnwheel.usage import Usage
from turnwheel_worker import Provider, Runtime
from turnwheel_worker.testing import Call, Reply

ROUTED = "tests.support.apps.routed"
WARM = {"controls": {"temperature": {"minimum": 0, "maximum": 2}}}
CATALOG = {
    "local/qwen3": {**WARM, "pricing": {"rates": {"input": "1", "output": "2"}}},
    "gateway/prod": {"like": "anthropic/claude-haiku-4-5"},
    "openai/tuned": WARM,
    "elsewhere/model": {},
}
THINKING = [Reply(calls=[Call("echo", {"value": 1})], reasoning="Let me see."), "ok"]


@pytest.fixture(scope="module")
def _routed(redis_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("catalog") / "catalog.json"
    path.write_text(json.dumps(CATALOG))
    environ = {"TURNWHEEL_CATALOG": str(path), "GATEWAY_KEY": "gateway-key"}
    with running(redis_server, tmp_path_factory, f"{ROUTED}:declared", environ) as fleet:
        yield fleet


@pytest.fixture
def routed(_routed):
    with afresh(_routed) as fleet:
        yield fleet


def test_each_has_its_own_key_and_headers(routed):
    for model in ("local/any/id", "gateway/prod"):
        assert routed.submit("Go.", THINKING, model=model).result(timeout=30).text == "ok"
    sent = {
        (each.provider, each.model, each.key, each.headers.get("x-team")) for each in routed.model.requests
    }
    assert sent == {("local", "any/id", None, None), ("gateway", "prod", "gateway-key", "blue")}


@pytest.mark.parametrize("model", ["local/qwen3", "openai/tuned"])
def test_admission_goes_by_the_workers_catalog(routed, model):
    with Client(routed.redis_url, prefix=routed.prefix) as fresh:
        routed.model.script = ["ok"]
        fresh.submit("Go.", model=model, temperature=0.5).result(timeout=30)
    assert routed.model.requests[-1].body["temperature"] == 0.5


@pytest.mark.parametrize(
    ("model", "options", "code", "words"),
    [
        ("local/other", {"temperature": 0}, "unsupported_control", "not in the catalog"),
        ("local/qwen3", {"reasoning": {"effort": "low"}}, "unsupported_control", "the effort"),
        ("gateway/prod", {"web_search": {}}, "unsupported_control", "web search"),
        ("gateway/prod", {"reasoning": {"budget_tokens": 2000}}, "unsupported_control", "a budget"),
        ("gateway/prod", {"limits": {"max_estimated_cost_usd": 1}}, "pricing_unavailable", "prices"),
        ("claude/sonnet", {}, "unknown_provider", "did you mean 'anthropic'"),
        ("locl/qwen3", {}, "unknown_provider", "google, local, gateway, claude-eu"),
        ("elsewhere/model", {}, "unknown_provider", "not a provider"),
        ("unkeyed/model", {}, "provider_not_configured", "key_env"),
        ("local/qwen3", {"fallback_models": ["locl/x"]}, "unknown_provider", "fallback_models"),
    ],
)
def test_what_a_route_cannot_do_is_refused(routed, model, options, code, words):
    with pytest.raises(AdmissionError, match=words) as refusal:
        routed.submit("Go.", model=model, **options)
    assert refusal.value.code == code


def test_the_worker_says_what_it_leaves_out(routed):
    assert "NEVER_SET is not set" in routed.workers[0].output
    assert "models of elsewhere" in routed.workers[0].output


def test_models_are_looked_up_at_the_workers(routed):
    assert [model.name for model in routed.client.list_models("local")] == ["local/qwen3"]
    borrowed = routed.client.get_model("claude-eu", "claude-sonnet-5")
    assert borrowed.controls == routed.client.get_model("anthropic", "claude-sonnet-5").controls


def test_a_model_that_answers_under_another_name_keeps_its_price(routed):
    reply = Reply("ok", model="/models/qwen3.gguf", usage=Usage(input_tokens=1000, output_tokens=1000))
    turn = routed.submit("Go.", [reply], model="local/qwen3", limits={"max_estimated_cost_usd": 1})
    assert turn.result(timeout=30).estimated_cost_usd == Decimal("0.003")


def test_signed_reasoning_goes_back_only_to_the_route_that_issued_it(routed):
    session, carried = new_session(), []
    for provider in ("local", "gateway", "claude-eu", "anthropic"):
        turn = routed.submit("Go.", THINKING, model=f"{provider}/claude-sonnet-5", session=session)
        turn.result(timeout=30)
        assert not events_of(turn, "history.compacted")
        carried.append([json.dumps(each.body).count('"signature"') for each in routed.model.requests[-2:]])
    assert carried == [[0, 1]] * 4


def test_a_session_outlasts_a_change_of_its_providers_api(fleet):
    for target in ("declared", "local_as_responses", "declared"):
        worker = fleet.start_worker(f"{ROUTED}:{target}")
        fleet.submit("Go.", THINKING, model="local/m", session="s").result(timeout=30)
        worker.stop()
    assert len(fleet.model.requests[-1].all_results) == 3
    assert not fleet.model.refusals

    # With no worker running, a new client still knows the provider. It may since have been dropped.
    with Client(fleet.redis_url, prefix=fleet.prefix) as fresh:
        fresh.submit("Go.", model="local/m").cancel()
        fleet.start_worker(SHOP)
        with pytest.raises(AdmissionError, match="no worker has a key for local"):
            fresh.submit("Go.", model="local/m")


def test_a_client_follows_a_change_of_the_workers_catalog(fleet, tmp_path):
    (path := tmp_path / "catalog.json").write_text(json.dumps({"local/m": WARM}))
    worker = fleet.start_worker(f"{ROUTED}:declared", environ={"TURNWHEEL_CATALOG": str(path)})
    fleet.submit("Go.", ["ok"], model="local/m", temperature=1).result(timeout=30)
    fleet.start_worker(f"{ROUTED}:declared")
    worker.stop()
    with pytest.raises(AdmissionError, match="not in the catalog"):
        fleet.submit("Go.", model="local/m", temperature=1)


def test_the_kit_stands_in_for_every_declared_provider(turnwheel):
    providers = [
        Provider("mistral", api="chat", base_url="https://chat.invalid/v1", key_env="NEVER_SET"),
        Provider.azure(resource="unused", key_env="NEVER_SET"),
        Provider.bedrock(region="eu-west-1", key_env="NEVER_SET"),
        Provider.vertex(project="p", key_env="NEVER_SET"),
        Provider.vertex("claude-vertex", project="p", api="messages", key_env="NEVER_SET"),
    ]
    turnwheel.start(Runtime(providers=providers, credentials=lambda provider, tenant: f"{tenant}-key"))
    turnwheel.model.script = [Reply(calls=[Call("missing")], reasoning="Hm."), "ok"]
    for provider in providers:
        turn = turnwheel.client.for_tenant("acme").submit("Go.", model=f"{provider.name}/m", session="s")
        assert turnwheel.follow(turn).text == "ok"
        request = turnwheel.model.requests[-1]
        assert (request.provider, request.model, request.key) == (provider.name, "m", "acme-key")
