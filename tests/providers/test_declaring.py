"""`Provider`: its checks, and what it changes in a request."""

import json

import pytest

from tests.providers.synthetic import json_reply, saying
from turnwheel import ConfigurationError
from turnwheel.catalog import Catalog
from turnwheel_worker import Provider, Runtime
from turnwheel_worker.outbound.providers import ProviderSetup, identities

LOCAL = {"name": "local", "api": "chat", "base_url": "http://vllm.invalid/v1"}


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        *(
            ({"name": name}, "begin with a letter")
            for name in ("Local", "a/b", "a b", "", None, "a" * 41, "a\n")
        ),
        ({"name": "claude"}, "'anthropic'"),
        ({"api": "openai"}, "chat, responses, messages, gemini"),
        ({"catalog": "claude"}, "anthropic, openai"),
        *(
            ({"base_url": url}, "http or https")
            for url in ("vllm:8000", "", None, "ftp://h", "http://h:99999")
        ),
        ({"base_url": "http://me:hunter2@h/v1"}, "credentials"),
        ({"base_url": "http://h/v1?key=hunter2"}, "query"),
        ({"base_url": "http://h/v1/chat/completions"}, "leave /chat/completions out"),
        ({"base_url": "http://h/v1/", "api": "messages"}, "leave /v1 out"),
        ({"key_env": "sk-hunter2"}, "name of an environment variable"),
        ({"key_env": "gsk_hunter2AbC"}, "name of an environment variable"),
        ({"headers": {"X-Key": "hunter2\r\nX-Other: 1"}}, "X-Key"),
        ({"headers": {"X-Key": None}}, "X-Key"),
        ({"headers": {"X-Key: hunter2": "1"}}, "no colon"),
        ({"headers": {"Content-Length": "1"}}, "leave out"),
        ({"headers": ["hunter2"]}, "must map"),
    ],
)
def test_a_mistake_says_what_to_change_and_shows_no_secret(changes, advice):
    with pytest.raises(ConfigurationError, match=advice) as raised:
        Provider(**LOCAL | changes)
    assert "hunter2" not in raised.value.message


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: Runtime(providers=[Provider(**LOCAL), Provider(**LOCAL)]), "Two providers"),
        (lambda: Runtime(providers=Provider(**LOCAL)), "takes a list"),
        (lambda: Runtime(credentials={"acme": "key"}), "must be a function"),
        (lambda: Provider.azure(), "resource"),
        (lambda: Provider.azure(resource="r", credential="token"), "DefaultAzureCredential"),
        (lambda: Provider.azure(resource="r", key_env="KEY", credential=object()), "not both"),
        (lambda: Provider.bedrock(region="other.invalid/"), "us-east-1"),
        (lambda: Provider.vertex(project="p/../q"), "my-project"),
        (lambda: Provider.vertex(project="p", api="chat"), "for Claude"),
    ],
)
def test_other_mistakes(make, advice):
    with pytest.raises(ConfigurationError, match=advice):
        make()


@pytest.mark.parametrize(
    ("cloud", "place"),
    [("azure", {"resource": "r"}), ("bedrock", {"region": "r"}), ("vertex", {"project": "p"})],
)
def test_a_missing_extra_is_named_unless_there_is_a_key(monkeypatch, cloud, place):
    monkeypatch.setattr(identities, "find_spec", lambda module: None)
    with pytest.raises(ConfigurationError, match=rf"turnwheel\[{cloud}\]"):
        getattr(Provider, cloud)(**place)
    assert getattr(Provider, cloud)(**place, key_env="KEY").route.identity is None


def test_one_that_replaces_a_built_in_keeps_its_models_and_not_its_key(converse, server):
    provider = Provider(
        "anthropic", api="messages", base_url=f"{server.url}/proxy", headers={"X-Team": "blue"}
    )
    converse("anthropic", providers=[provider]).step(saying("anthropic", "Hi."))
    [request] = server.requests
    assert (request.path, request.headers["x-team"]) == ("/proxy/v1/messages", "blue")
    assert "x-api-key" not in request.headers
    assert ProviderSetup.of([provider]).catalog(None).find("anthropic/claude-sonnet-5").pricing.rates


def test_headers_stay_out_of_errors(converse, server):
    provider = Provider(**LOCAL | {"base_url": server.url}, headers={"Authorization": "Bearer hunter2"})
    reply = json_reply({"error": {"message": f"No route for hunter2 at {server.url}."}}, 400)
    error = converse("local", providers=[provider]).failure(reply)
    assert error.message == "local: HTTP 400: No route for [redacted] at [redacted]."
    assert "hunter2" not in repr(provider) + repr(provider.route)


def test_a_catalog_file_prices_and_adds_to_what_a_cloud_borrows(tmp_path):
    rates = {"pricing": {"rates": {"input": "9", "output": "9"}}}
    entries = {
        "anthropic/claude-next": {"like": "anthropic/claude-sonnet-5"},
        "bedrock/claude-sonnet-5": rates,
        "azure/prod": {"like": "openai/gpt-5.5"},
    }
    (path := tmp_path / "catalog.json").write_text(json.dumps(entries))
    clouds = Provider.bedrock(region="r", key_env="KEY"), Provider.azure(resource="r", key_env="KEY")
    find = ProviderSetup.of(clouds).catalog(path).find

    assert find("bedrock/anthropic.claude-sonnet-5").pricing.rates.input == 9
    assert (find("bedrock/claude-next").cataloged, find("bedrock/claude-next").controls.web_search) == (
        True,
        None,
    )
    assert find("azure/prod").controls == find("openai/gpt-5.5").controls
    assert {find(name).pricing.status for name in ("azure/prod", "azure/gpt-5.5")} == {"unpriced"}


def test_a_built_in_provider_advertises_only_what_it_can_send(tmp_path):
    budget = {"controls": {"reasoning": {"budget_tokens": {"minimum": 1, "maximum": 9}}}}
    (overrides := tmp_path / "catalog.json").write_text(json.dumps({"openai/tuned": budget}))
    *bundled, tuned = ProviderSetup().catalog(overrides).list_models()
    assert (bundled, tuned.controls.reasoning.budget_tokens) == (Catalog.load().list_models(), None)
