"""An exception's message reaches the model without its credentials."""

import pytest

from tests.support.hasty import PLAIN, ask, outcome
from turnwheel_worker.plumbing.credentials import redacted

SECRET = "s3cr3tV4lue"


def test_neither_the_model_nor_the_events_nor_the_log_get_them(fleet):
    worker = fleet.start_worker(PLAIN, environ={"PAY_KEY": "from-the-environment"})
    turns = [ask(fleet, "leak", wrapped=wrapped) for wrapped in (False, True)]
    for turn in turns:
        assert "https://pay.test/charges?order=42&api_key=[redacted]" in outcome(turn).result
    assert "HTTPStatusError" in worker.output
    events = [event.data for turn in turns for event in turn.events()]
    everything = f"{events} {[request.body for request in fleet.model.requests]} {worker.output}"
    assert "in-the-url" not in everything
    assert "from-the-environment" not in everything


@pytest.mark.parametrize(
    "template",
    [
        "Server error '500' for url 'https://a.test/v1?q=1&api_key=%s&page=2'",
        "Max retries exceeded with url: /v1/forecast?appid=%s (Caused by Timeout)",
        "https://a.test/maps?key=%s",
        "https://a.test/#access_token=%s&state=1",
        "https://a.test/b?X-Amz-Signature=%s&X-Amz-Expires=60",
        "https://a.test/b?sv=2024&sig=%s",
        "https://a.test/b?subscription-key=%s",
        "https://%s@git.test/repo.git",
        "postgresql+psycopg://shop:%s@db:5432/shop",
        "redis://:%s@cache:6379/0",
        "amqp://guest:%s@mq",
        "shop:%s@tcp(db:3306)/shop",
        "jdbc:oracle:thin:scott/%s@db:1521",
        "host=db user=shop password=%s dbname=shop",
        "Server=db;Uid=shop;Pwd=%s;Encrypt=yes",
        "AccountName=shop;AccountKey=%s;EndpointSuffix=x",
        "https://hooks.slack.com/services/%s failed",
        "https://api.telegram.org/bot%s",
        "Authorization: Bearer %s\nAccept: */*",
        "Proxy-Authorization: Basic %s",
        "X-Api-Key: %s, Accept: json",
        "{'Authorization': '%s', 'Accept': 'json'}",
        '{"x-goog-api-key": "%s"}',
        '{"client_secret":"%s","grant_type":"x"}',
        "[(b'host', b'a.test'), (b'x-api-key', b'%s')]",
        "Illegal header value b'%s'",
        "Cookie: %s",
    ],
)
def test_only_the_secret_goes(template):
    secret = f"123:{SECRET}" if "telegram" in template else SECRET
    assert redacted(template % secret) == template % "[redacted]"


@pytest.mark.parametrize(
    "text",
    [
        "mysql://root:p@ss/s3cr3t#1@db/shop",
        "mysql://root:123s3cr3t@db/shop",
        "password='two s3cr3t words' host=db",
        "PWD={a;s3cr3t};UID=x",
        "https://a.test/?k=0123456789abcdef0123s3cr3t",
        "Invalid API Key provided: sk_live_0123456789s3cr3t",
        'Authorization: Digest username="a", response="s3cr3t"',
        "401 for Bearer s3cr3t.s3cr3t",
    ],
)
def test_awkward_secrets_go_whole(text):
    assert "s3cr3t" not in redacted(text)


@pytest.mark.parametrize(
    "text",
    [
        "Client error '404' for url 'https://a.test:8443/users/ann@b.test?page_token=abc&sort=name'",
        "https://a.test/orders?order_id=0b9f3c1e-52aa-4c3e-9d57-6c1f0e2a7b44",
        "Invalid arguments: password: String should have at least 8 characters",
        "Unexpected token: '}' near key=alpha, with max_tokens=100",
        "Basic authentication is required; send a Bearer token. Authorization: required",
        "no value stored under key 'alpha'",
    ],
)
def test_what_the_model_needs_stays(text):
    assert redacted(text) == text


def test_secret_variables_go_however_they_are_written(monkeypatch):
    for name, value in {
        "STRIPE_KEY": "one/two three",
        "PGPASSWORD": "swordfish",
        "DATABASE_URL": "postgres://shop:in%2Fthe-url@db/shop",
        "TURNWHEEL_TENANT_TOKENS": "acme=first-one,globex=second-one",
        "TOKENIZERS_PARALLELISM": "parallel",
        "SSH_AUTH_SOCK": "/run/agent",
        "API_KEY_HEADER": "X-Shop",
        "USE_TOKEN": "enabled",
    }.items():
        monkeypatch.setenv(name, value)
    hidden = ["one/two three", "one%2Ftwo+three", "swordfish", "in/the-url", "first-one", "second-one"]
    assert [redacted(f"<{each}>") for each in hidden] == ["<[redacted]>"] * len(hidden)
    assert redacted(kept := "parallel /run/agent X-Shop enabled shop") == kept
