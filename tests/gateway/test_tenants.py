"""Tenants over HTTP: the header, bound tokens, quotas and listings."""

import pytest

from tests.support.features import new_session
from tests.support.gateways import API_TOKEN, bearer, problem_of
from turnwheel import ConfigurationError
from turnwheel_worker.inbound.gateway.settings import GatewaySettings
from turnwheel_worker.testing import Call, Reply

REQUEST = {"input": "Go.", "model": "anthropic/claude-sonnet-5"}


def acting_for(tenant):
    return {"Turnwheel-Tenant": tenant.encode()}


def test_the_header_and_a_bound_token_name_the_same_tenant_as_the_client(gateway):
    gateway.fleet.model.script = ["ok"]
    for tenant, headers in (("Zoë/1", acting_for("Zoë/1")), ("theirs", bearer("theirs-api=="))):
        id = gateway.api.post("/v1/turns", json=REQUEST, headers=headers).json()["id"]
        assert gateway.fleet.client.for_tenant(tenant).turn(id).result(timeout=30).tenant == tenant
        assert gateway.api.get(f"/v1/turns/{id}", headers=headers).json()["tenant"] == tenant
    assert gateway.api.get("/v1/turns", headers=headers | acting_for("theirs")).status_code == 200
    assert problem_of(gateway.api.get("/v1/turns", headers=headers | acting_for("ours")))[:2] == (
        403,
        "forbidden",
    )


@pytest.mark.parametrize("values", [[b""], [b"a", b"b"], [b"\xff"], [b"x" * 257]])
def test_an_unclear_header_never_means_the_operator(gateway, values):
    reply = gateway.api.get("/v1/turns", headers=[("Turnwheel-Tenant", value) for value in values])
    assert problem_of(reply) == (422, "invalid_value", "Turnwheel-Tenant")


def test_only_the_operator_sets_a_quota_or_deletes_a_tenant(gateway):
    path, own = f"/v1/tenants/{(tenant := new_session())}", acting_for(tenant)
    report = gateway.fleet.submit("Go.", ["ok"], tenant=tenant).result(timeout=30)
    assert gateway.api.put(f"{path}/quota", json={"usd_per_day": 0, "max_queued": 5}).status_code == 204
    assert problem_of(gateway.api.post("/v1/turns", json=REQUEST, headers=own))[:2] == (422, "quota_exceeded")
    assert gateway.api.put(f"{path}/quota", json={}, headers=own).status_code == 403
    assert gateway.api.delete(path, headers=own).status_code == 403
    quota = gateway.api.get(f"{path}/quota", headers=own).json()
    assert quota == {"usd_per_day": "0", "max_running": None, "max_queued": 5}
    [row] = gateway.api.get(f"{path}/spend", headers=own, params={"since": "2020-01-01"}).json()["spend"]
    assert row["estimated_cost_usd"] == f"{report.estimated_cost_usd:f}"

    assert gateway.api.delete(path).status_code == 204
    assert gateway.api.get(f"{path}/spend").json() == {"spend": []}
    assert gateway.api.get(f"/v1/turns/{report.id}").status_code == 404


def test_setting_one_part_of_a_quota_keeps_the_others(gateway):
    path = f"/v1/tenants/{new_session()}/quota"
    for changes in ({"usd_per_day": "25", "max_queued": 5}, {"max_running": 2}, {"max_queued": None}, None):
        assert gateway.api.put(path, json=changes).status_code == 204
    assert gateway.api.get(path).json() == {"usd_per_day": "25", "max_running": 2, "max_queued": None}


def test_turns_and_calls_are_listed_a_page_at_a_time(gateway):
    label, script = f"run={new_session()}=1", [Reply(calls=[Call("wire", {"key": key}) for key in "ab"])]
    paths = [gateway.submit(script, labels=dict([label.split("=", 1)])) for _ in range(3)]
    for path in paths:
        gateway.first_event(path, "turn.waiting")

    def pages(kind, limit):
        query = {"label": label, "status": "waiting", "limit": limit}
        while True:
            page = gateway.approver.get(f"/v1/{kind}", params=query).json()
            yield from page[kind]
            if not page["next"]:
                return
            query["after"] = page["next"]

    assert list(pages("turns", 2)) == [gateway.api.get(path).json() for path in reversed(paths)]
    receipts = [each for path in paths for each in gateway.api.get(f"{path}/receipts").json()["receipts"][1:]]
    assert sorted(pages("calls", 4), key=str) == sorted(receipts, key=str)
    assert problem_of(gateway.api.get("/v1/turns", params={"label": "run"})) == (
        422,
        "invalid_value",
        "label",
    )
    for path in paths:
        gateway.api.post(f"{path}/cancel")


@pytest.mark.parametrize(
    "tokens", ["secret", "a=", "=secret", "a=secret,b=secret", f"a={API_TOKEN}", "a=x secret"]
)
def test_a_token_that_is_not_clearly_one_tenants_stops_the_start(monkeypatch, tokens):
    monkeypatch.setenv("TURNWHEEL_API_TOKENS", API_TOKEN)
    monkeypatch.setenv("TURNWHEEL_TENANT_TOKENS", tokens)
    with pytest.raises(ConfigurationError, match="TURNWHEEL_TENANT_TOKENS") as refusal:
        GatewaySettings.from_environ()
    assert "secret" not in str(refusal.value)
