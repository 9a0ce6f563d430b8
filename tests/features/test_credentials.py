"""Tenants' own keys."""

import json

import pytest

from tests.support.fleets import events_of
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Failure

MODEL = "anthropic/claude-sonnet-5"
OPERATORS = "scripted-anthropic-key"
KEYS = {"acme": "sk-acme-0123456789", "globex": "sk-globex-0123456789", "broken": "sk-broken-0123456789"}


@pytest.fixture
def start(fleet, tmp_path):
    fleet.keys = tmp_path / "keys.json"
    fleet.keys.write_text(json.dumps(KEYS))
    fleet.model.checks_keys = False

    def start(runtime="keyed", **environ):
        target = f"tests.support.apps.routed:{runtime}"
        return fleet.start_worker(target, environ={"KEYS_FILE": str(fleet.keys), **environ})

    return start


def ask(fleet, tenant):
    client = fleet.client.for_tenant(tenant) if tenant else fleet.client
    return client.submit(tenant or "operator", model=MODEL)


def test_each_request_has_its_own_tenants_key_and_no_key_is_kept(fleet, start, raw_redis):
    fleet.model.script = ["ok"]
    worker = start("keyed_async", TURNWHEEL_MODEL_ATTEMPTS="2")
    with raw_redis.monitor() as monitor:
        broken = ask(fleet, "broken")
        for turn in [ask(fleet, tenant) for tenant in ("acme", "globex", "keyless", None) * 5]:
            turn.result(timeout=30)
        error = broken.wait(timeout=30).error
        raw_redis.echo("all-seen")
        commands = []
        while b"all-seen" not in (command := monitor.connection.read_response(disable_decoding=True)):
            commands.append(command)

    used = {(request.prompt, request.key) for request in fleet.model.requests}
    own = {(tenant, KEYS[tenant]) for tenant in ("acme", "globex")}
    assert used == own | {("keyless", OPERATORS), ("operator", OPERATORS)}
    assert error.code == "provider_not_configured"
    assert "credentials() raised RuntimeError" in error.message
    assert b"globex" in b"".join(commands)
    assert "0123456789" not in str(commands) + worker.output


@pytest.mark.parametrize(("limited", "sharing"), [("acme", "acme"), ("keyless", None), (None, "keyless")])
def test_a_rate_limit_holds_up_only_those_who_use_that_key(fleet, start, limited, sharing):
    key = KEYS.get(limited, OPERATORS)
    fleet.model.script = lambda request: Failure("rate_limit", retry_after=60) if request.key == key else "ok"
    start()
    first = ask(fleet, limited)
    until(lambda: first.report().blocked_by == "rate")
    second = ask(fleet, sharing)
    until(lambda: second.report().blocked_by == "rate")

    for tenant in {"acme": ("globex", "keyless", None)}.get(limited, ("acme", "globex")):
        assert ask(fleet, tenant).result(timeout=20).text == "ok"
    assert [request.key for request in fleet.model.requests].count(key) == 1
    second.cancel()
    assert not events_of(second, "model.retrying")


def test_each_key_has_a_models_rate_to_itself(fleet, start):
    fleet.model.script = ["ok"]
    start(TURNWHEEL_RATE_LIMITS=json.dumps({MODEL: {"requests_per_minute": 1}}))
    for tenant in ("keyless", "acme", "globex"):
        ask(fleet, tenant).result(timeout=20)
    for turn in [ask(fleet, tenant) for tenant in ("acme", "keyless", "also keyless", None)]:
        until(lambda turn=turn: turn.report().blocked_by == "rate")
    assert len(fleet.model.requests) == 3


def test_a_revoked_key_fails_only_its_tenant_and_its_successor_is_used_at_once(fleet, start):
    revoked = {KEYS["acme"]}
    fleet.model.script = lambda request: Failure("authentication") if request.key in revoked else "ok"
    start(ANTHROPIC_API_KEY="")
    error = ask(fleet, "acme").wait(timeout=30).error
    assert (error.code, "the tenant's own key" in error.message) == ("provider_authentication", True)
    ask(fleet, "globex").result(timeout=30)
    assert ask(fleet, "keyless").wait(timeout=30).error.code == "provider_not_configured"

    fleet.keys.write_text(json.dumps({"acme": "sk-acme-new"}))
    assert ask(fleet, "acme").result(timeout=30).text == "ok"
