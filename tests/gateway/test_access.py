"""Tokens, and what the gateway will read."""

import re
from contextlib import suppress

import pytest

from tests.support.gateways import API_TOKEN, APPROVER_TOKEN, NEXT_API_TOKEN, bearer, problem_of
from turnwheel_worker.testing import Call, Reply

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
PROBES = ("/healthz", "/readyz")


def operations(gateway):
    for template, methods in gateway.api.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), re.sub(r"{\w+}", "x", template), operation


def test_without_a_token_all_but_the_probes_get_the_same_answer(gateway):
    others = ["/", "/openapi.json", "/docs", "/redoc", "/nothing", "/healthz/", "/healthz%0A", "/v1/turns/"]
    paths = {path for _, path, _ in operations(gateway)} | set(others)
    refusal = gateway.stranger.get("/nothing")
    assert problem_of(refusal) == (401, "unauthorized", None)
    assert refusal.headers["www-authenticate"] == "Bearer"
    for path in paths:
        for method in METHODS:
            reply = gateway.stranger.request(method, path)
            if method == "GET" and path in PROBES:
                assert (reply.status_code, reply.json()) == (200, {"status": "ok"})
            else:
                assert (reply.content, set(reply.headers)) == (refusal.content, set(refusal.headers)), path


@pytest.mark.parametrize(
    ("authorization", "status"),
    [
        (f"Bearer {NEXT_API_TOKEN}", 200),
        (f"bearer {API_TOKEN}", 200),
        (f"Bearer {API_TOKEN[:-1]}", 401),
        (f"Bearer {API_TOKEN}0", 401),
        (f"Bearer {API_TOKEN}, {NEXT_API_TOKEN}", 401),
        (f"Basic {API_TOKEN}", 401),
        (API_TOKEN, 401),
        ("Bearer", 401),
        ("Bearer é".encode(), 401),
    ],
)
def test_only_a_whole_bearer_token_is_accepted(gateway, authorization, status):
    assert gateway.stranger.get("/v1/models", headers={"Authorization": authorization}).status_code == status


def test_each_kind_of_token_may_do_only_its_part(gateway):
    forbidden = {"apiToken": set(), "approverToken": set()}
    for method, path, operation in operations(gateway):
        for scheme, client in (("apiToken", gateway.api), ("approverToken", gateway.approver)):
            if client.request(method, path).status_code == 403:
                forbidden[scheme].add(operation["operationId"])
                assert {scheme: []} not in operation["security"]
            elif path not in PROBES:
                assert {scheme: []} in operation["security"]
    assert forbidden == {
        "apiToken": {"approve_call", "reconcile_call"},
        "approverToken": {
            "submit_turn",
            "cancel_turn",
            "resume_turn",
            "answer_call",
            "delete_session",
            "import_session",
            "fork_session",
            "set_quota",
            "stop_chat",
            "get_request",
            "get_model_request",
            "delete_tenant",
        },
    }


def test_a_service_cannot_get_round_an_approval_by_answering_it(gateway):
    turn = gateway.submit([Reply(calls=[Call("wire", {"key": "own"})]), "ok"])
    receipt = gateway.first_event(turn, "turn.waiting").data["calls"][0]["receipt_id"]
    answer = gateway.api.post(f"{turn}/receipts/{receipt}/answer", json={"result": "wired"})
    assert problem_of(answer) == (409, "wrong_decision", None)
    assert gateway.api.get(turn).json()["status"] == "waiting"


def test_a_service_can_fail_its_client_tool_but_not_deny_an_approval(gateway):
    script = [Reply(calls=[Call("ask"), Call("wire", {"key": "denied"})]), "ok"]
    turn = gateway.submit(script, client_tools=[{"name": "ask"}])
    calls = gateway.first_event(turn, "turn.waiting").data["calls"]
    ask, wire = (f"{turn}/receipts/{call['receipt_id']}/deny" for call in calls)

    assert problem_of(gateway.api.post(wire)) == (403, "forbidden", None)
    assert problem_of(gateway.api.post(wire.replace("-1-2/", "-2-1/"))) == (404, "receipt_not_found", None)
    for _ in range(2):
        assert gateway.api.post(ask, json={"reason": "Nobody is there."}).status_code == 204
    _, asked, wired = gateway.api.get(f"{turn}/receipts").json()["receipts"]
    assert (asked["status"], wired["status"]) == ("failed", "waiting")
    assert "Nobody is there." in asked["result"]
    gateway.api.post(f"{turn}/cancel")


@pytest.mark.parametrize(
    ("request_line", "token", "length", "status"),
    [
        ("POST /v1/turns", "unknown", 1000, 401),
        ("GET /healthz", "unknown", 1000, 401),
        ("POST /v1/turns", API_TOKEN, 32 * 1024 * 1024 + 1, 413),
        ("POST /v1/turns/x/receipts/y/deny", APPROVER_TOKEN, 64 * 1024 + 1, 413),
    ],
)
def test_a_refused_body_is_never_asked_for(gateway, request_line, token, length, status):
    headers = {**bearer(token), "Content-Length": str(length), "Expect": "100-continue"}
    with gateway.send_head(request_line, headers) as connection:
        # This reads until the gateway hangs up.
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 %d" % status)


def test_a_chunked_body_is_bounded_too(gateway):
    headers = {**bearer(API_TOKEN), "Transfer-Encoding": "chunked"}
    mebibyte = b"100000\r\n%s\r\n" % (b" " * 0x100000)
    with gateway.send_head("POST /v1/turns", headers) as connection:
        with suppress(ConnectionError):
            for _ in range(33):
                connection.sendall(mebibyte)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_that_is_cut_short_submits_nothing(gateway):
    body = b'{"input": "Go.", "model": "openai/gpt-5.5", "session": "cut"}'
    with gateway.send_head("POST /v1/turns", {**bearer(API_TOKEN), "Content-Length": "100"}) as connection:
        connection.sendall(body)
    assert problem_of(gateway.api.get("/v1/sessions/cut")) == (404, "session_not_found", None)


def test_the_log_has_no_token_and_no_prompt(gateway):
    gateway.ended(gateway.submit(["ok"], input="my secret plan"))
    gateway.api.post("/v1/turns", content=b'{"input": "my secret plan"')
    gateway.stranger.get("/v1/models", headers=bearer("mistyped-token"), params={"token": API_TOKEN})
    assert not re.search(f"secret plan|mistyped|{API_TOKEN}|{APPROVER_TOKEN}", gateway.process.output)


def test_an_offer_of_http2_is_declined_in_silence(gateway):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    assert gateway.api.get("/v1/models", headers=offer).status_code == 200
    assert "upgrade" not in gateway.process.output
