"""What a backend in another language does with turns, sessions and models."""

import threading
from urllib.parse import quote

import pytest

from tests.admission.helpers import block, picture, text
from tests.support.gateways import problem_of
from turnwheel import Usage
from turnwheel_worker.testing import Call, Reply

BIG = 2**70 + 1
GOOD = '"input": "Go.", "model": "anthropic/claude-sonnet-5"'


def test_a_turn_runs_and_large_integers_stay_exact(gateway):
    turn = gateway.submit([Reply(calls=[Call("whoami")]), "Done."], metadata={"order": BIG})
    report = gateway.ended(turn)
    assert (report["status"], report["text"]) == ("completed", "Done.")
    receipts = gateway.approver.get(f"{turn}/receipts").json()["receipts"]
    assert [receipt["kind"] for receipt in receipts] == ["model", "tool", "model"]
    assert receipts[1]["result"]["metadata"] == {"order": BIG}


def test_a_turn_is_found_by_its_request_id_with_what_it_and_its_step_asked(gateway):
    turn = gateway.submit(["ok"], request_id="on call/1", metadata={"order": BIG})
    report = gateway.ended(turn)
    step = f"{turn}/receipts/{report['id']}-1/model-request"

    assert gateway.approver.get(f"/v1/find/{quote('on call/1', safe='')}").json() == report
    assert gateway.api.get(f"{turn}/request").json()["metadata"] == {"order": BIG}
    assert gateway.api.get(step).json() == gateway.fleet.model.requests[-1].body
    assert gateway.approver.get(step).status_code == 403


def test_a_tiny_cost_is_written_without_an_exponent(gateway):
    turn = gateway.submit([Reply("ok", usage=Usage(input_tokens=1, cache_read_tokens=1))])
    assert gateway.ended(turn)["estimated_cost_usd"].startswith("0.000000")


def test_a_wait_that_runs_out_gives_the_present_report_and_cancel_ends_the_turn(gateway):
    turn = gateway.submit([Reply("Thinking", hold=threading.Event())])
    gateway.first_event(turn, "assistant.delta")
    assert gateway.api.get(turn, params={"wait": 0.05}).json()["status"] == "running"
    assert gateway.api.post(f"{turn}/cancel").json()["status"] == "cancelled"
    assert gateway.api.post(f"{turn}/cancel").json() == gateway.ended(turn)


def test_submitting_is_idempotent(gateway):
    assert gateway.submit(["ok"], request_id="once") == gateway.submit(request_id="once")
    other = gateway.api.post(
        "/v1/turns", json={"input": "No.", "model": "xai/grok-4.3", "request_id": "once"}
    )
    assert problem_of(other) == (409, "request_conflict", "request_id")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("{", (400, "invalid_json", None)),
        ("[" * 100_000, (400, "invalid_json", None)),
        (b'"\xff"', (400, "invalid_json", None)),
        (f'{{{GOOD}, "temperature": NaN}}', (400, "invalid_json", None)),
        ("null", (422, "invalid_value", "")),
        ("", (422, "missing_field", "model")),
        (f'{{{GOOD}, "self": 1}}', (422, "unknown_field", "self")),
        (f'{{{GOOD}, "limits": {{"max_iterations": "5"}}}}', (422, "invalid_value", "limits.max_iterations")),
        (f'{{{GOOD}, "tools": ["echo", "nope"]}}', (422, "unknown_tool", "tools[1]")),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_request_gets_the_librarys_code_and_path(gateway, body, expected):
    assert problem_of(gateway.api.post("/v1/turns", content=body)) == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/v1/turns/x", (404, "turn_not_found", None)),
        (f"/v1/turns/turn_{'0' * 24}/events", (404, "turn_not_found", None)),
        ("/v1/turns/x/events?after=soon", (422, "invalid_cursor", None)),
        ("/v1/turns/x?wait=301", (422, "invalid_value", "wait")),
        ("/v1/turns/x?wait=nan", (422, "invalid_value", "wait")),
        ("/v1/sessions/%FF", (422, "invalid_value", "session")),
        ("/v1/models?provider=claude", (422, "unknown_provider", "provider")),
        ("/v1/turns/x/cancel", (405, "method_not_allowed", None)),
        ("/v1/turns?status=done", (422, "invalid_value", "status")),
        ("/v1/calls?since=2027", (422, "invalid_value", "since")),
        ("/docs", (404, "route_not_found", None)),
    ],
)
def test_a_bad_url_gets_a_problem(gateway, path, expected):
    assert problem_of(gateway.api.get(path)) == expected


def test_each_decision_reaches_its_own_call(gateway):
    calls = [Call("wire", {"key": "first"}), Call("wire", {"key": "second"})]
    turn = gateway.submit([Reply(calls=calls), "ok"])
    waiting = gateway.first_event(turn, "turn.waiting").data["calls"]
    first, second = (f"{turn}/receipts/{call['receipt_id']}" for call in waiting)

    assert problem_of(gateway.approver.post(f"{second}/approve", json={"by": 5})) == (
        422,
        "invalid_value",
        "by",
    )
    assert gateway.approver.post(f"{second}/approve", json={"by": "ana"}).status_code == 204
    assert gateway.approver.post(f"{second}/approve").status_code == 204
    assert problem_of(gateway.approver.post(f"{second}/deny")) == (409, "already_decided", None)
    assert gateway.approver.post(f"{first}/deny", json={"reason": "Too much."}).status_code == 204

    gateway.ended(turn)
    _, denied, approved, _ = gateway.api.get(f"{turn}/receipts").json()["receipts"]
    assert "Too much." in denied["result"]
    assert (approved["result"], approved["decision"]["by"]) == ("wired second", "ana")
    assert not gateway.fleet.effects.rows("wire", "first")


@pytest.mark.parametrize("result", [None, {"id": BIG, "tags": []}])
def test_a_client_tool_is_answered(gateway, result):
    turn = gateway.submit([Reply(calls=[Call("ask")]), "ok"], client_tools=[{"name": "ask"}])
    receipt = gateway.first_event(turn, "turn.waiting").data["calls"][0]["receipt_id"]
    answer = f"{turn}/receipts/{receipt}/answer"
    assert problem_of(gateway.api.post(answer)) == (422, "missing_field", "result")
    assert problem_of(gateway.api.post(answer, content='{"result": 1e999}'))[:2] == (422, "invalid_answer")
    assert gateway.api.post(answer, json={"result": result}).status_code == 204
    assert gateway.first_event(turn, "tool.result").data["result"] == result
    gateway.ended(turn)


@pytest.mark.parametrize("name", ["acme/transcript", "a%2Fb", "/ ?#\n\0é😀", ".."])
def test_a_session_may_have_any_name(gateway, name):
    report = gateway.ended(gateway.submit(["Hello."], session=name))
    session = f"/v1/sessions/{quote(name, safe='').replace('.', '%2E')}"
    assert gateway.api.get(session).json() == {
        "name": name,
        "turn_ids": [report["id"]],
        "pending_turn_ids": [],
    }

    first = gateway.api.get(f"{session}/transcript", params={"limit": 1}).json()
    second = gateway.api.get(
        f"{session}/transcript", params={"start": first["next_start"], "limit": 1}
    ).json()
    assert [entry["role"] for entry in first["entries"] + second["entries"]] == ["user", "assistant"]
    assert second["next_start"] is None

    assert gateway.api.delete(session).status_code == 204
    assert problem_of(gateway.api.delete(session)) == (404, "session_not_found", None)
    assert gateway.api.get(f"/v1/turns/{report['id']}").status_code == 404


def test_media_comes_back_in_a_form_that_a_browser_will_not_run(gateway):
    image = picture()
    turn = gateway.submit(["A circle."], input=[text("What is it?"), block(image)], session="gallery")
    gateway.ended(turn)
    digest = gateway.api.get("/v1/sessions/gallery/transcript").json()["entries"][0]["content"][1]["digest"]
    for owner in (turn, "/v1/sessions/gallery"):
        reply = gateway.api.get(f"{owner}/media/{digest}")
        assert (reply.content, reply.headers["content-type"]) == (image, "image/png")
        assert reply.headers["content-disposition"] == "attachment"
        assert reply.headers["x-content-type-options"] == "nosniff"
        assert "sandbox" in reply.headers["content-security-policy"]
        assert problem_of(gateway.api.get(f"{owner}/media/{'0' * 64}")) == (404, "media_not_found", None)


def test_models_are_listed_and_described(gateway):
    listed = gateway.api.get("/v1/models", params={"provider": "xai"}).json()["models"]
    assert listed == [model.model_dump(mode="json") for model in gateway.fleet.client.list_models("xai")]
    assert gateway.api.get(f"/v1/models/xai/{listed[0]['id']}").json() == listed[0]
    for spelling, id in [("org%2Ftuned", "org/tuned"), ("org/tuned", "org/tuned"), ("a%252Fb", "a%2Fb")]:
        model = gateway.api.get(f"/v1/models/openai/{spelling}").json()
        assert (model["id"], model["cataloged"]) == (id, False)


def test_a_declared_providers_models_come_from_the_workers(gateway):
    assert gateway.api.get("/v1/models/chat/gpt-5.5").json()["cataloged"]
    assert problem_of(gateway.api.get("/v1/models/chta/gpt-5.5")) == (422, "unknown_provider", "provider")


def test_a_session_is_imported_and_forked(gateway):
    messages = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}]
    assert gateway.api.post("/v1/sessions/old/import", json={"messages": messages}).status_code == 204
    assert gateway.api.post("/v1/sessions/old/fork", json={"new_session": "new"}).status_code == 204
    assert gateway.api.get("/v1/sessions/new/transcript").json()["entries"][1]["text"] == "Hi."
    malformed = gateway.api.post("/v1/sessions/other/import", json={"messages": [*messages, {}]})
    assert problem_of(malformed) == (422, "missing_field", "messages[2].role")


def test_only_an_approver_reconciles(gateway):
    turn = gateway.submit([Reply(calls=[Call("hold", {"key": "reconciled"})])])
    gateway.fleet.effects.wait_for("start", "reconciled")
    gateway.api.post(f"{turn}/cancel")
    call = gateway.api.get(f"{turn}/receipts").json()["receipts"][1]["id"]
    path, finding = f"{turn}/receipts/{call}/reconcile", {"happened": False, "by": "ann"}
    assert gateway.api.post(path, json=finding).status_code == 403
    assert gateway.approver.post(path, json=finding).status_code == 204
    assert (
        finding.items() <= gateway.api.get(f"{turn}/receipts").json()["receipts"][1]["reconciliation"].items()
    )
