"""The console over plain HTTP: signing in, rights and headers. tests/browser has the rest."""

import html
import re
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from tests.admission.helpers import block, picture
from tests.support.consoles import Visitor
from tests.support.features import new_session, waiting
from tests.support.gateways import API_TOKEN, APPROVER_TOKEN, NEXT_API_TOKEN, Gateway, bearer
from turnwheel_worker.inbound.gateway.access import Holder, Role
from turnwheel_worker.inbound.gateway.console import passes
from turnwheel_worker.inbound.gateway.console.pages import actions, fleet, inboxes, turn, turns
from turnwheel_worker.testing import Call, Reply

WIRE = [Reply(calls=[Call("wire", {"key": "k"})]), "ok"]


@pytest.fixture
def visit(gateway):
    with ExitStack() as stack:

        def visit(token=None, **fields):
            browser = stack.enter_context(Visitor(base_url=gateway.url, trust_env=False, verify=False))
            assert token is None or browser.sign_in(token, **fields).status_code == 303
            return browser

        yield visit
    for tenant in ("ours", "theirs"):
        gateway.fleet.client.delete_tenant(tenant)
    gateway.fleet.effects.clear()


def waiting_call(gateway, script=WIRE, **options):
    [call] = waiting(gateway.fleet.submit("Go.", script, tenant="ours", **options))
    return call


def now_of(gateway, call):
    return gateway.fleet.client.turn(call.turn_id).receipt(call.id)


def routes():
    modules = (actions, fleet, inboxes, turn, turns)
    return [(*route.methods, f"/console{route.path}") for each in modules for route in each.router.routes]


def test_a_stranger_gets_only_the_sign_in(gateway, visit):
    stranger = visit()
    for method, path in routes():
        reply = stranger.request(method, re.sub(r"{\w+}", "x", path), headers=bearer(API_TOKEN))
        assert reply.status_code == (303 if method == "GET" else 401), path
    form = stranger.get("/console/fleet?within=day", follow_redirects=True)
    assert 'name="next" value="/console/fleet?within=day"' in form.text
    for token in ("", "wrong", API_TOKEN[:-1], API_TOKEN + "\0", "é"):
        assert stranger.sign_in(token).status_code == 401
    assert stranger.sign_in("x" * 20_000).status_code == 413
    stranger.get("/console/sign-in", params={"token": API_TOKEN})
    assert not stranger.cookies


@pytest.mark.parametrize(
    "place", ["//example.com", "https://example.com/console", "/consoled", "/console/\r\nA: b"]
)
def test_signing_in_leads_only_into_the_console(visit, place):
    assert visit().sign_in(API_TOKEN, next=place).headers["location"] == "/console"
    assert visit().sign_in(API_TOKEN, next="/console/fleet").headers["location"] == "/console/fleet"


def test_the_cookie_is_guarded_and_opens_nothing_else(visit):
    browser = visit()
    cookie = browser.sign_in(API_TOKEN).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Path=/console"} <= set(cookie.split("; "))
    assert API_TOKEN not in cookie
    assert browser.get("/v1/turns", headers={"Cookie": cookie.partition(";")[0]}).status_code == 401
    secure = {"Origin": "https://agents.example", "Sec-Fetch-Site": "same-origin"}
    assert (
        "Secure"
        in visit().post("/console/sign-in", data={"token": API_TOKEN}, headers=secure).headers["set-cookie"]
    )
    browser.post("/console/sign-out", data={"form_key": browser.form_key})
    assert browser.get("/console").status_code == 303


def test_another_replica_accepts_a_sign_in_while_it_has_the_token(gateway, visit):
    kept, removed = visit(API_TOKEN), visit(NEXT_API_TOKEN)
    with Gateway(gateway.fleet, environ={"TURNWHEEL_API_TOKENS": API_TOKEN}) as other:
        assert removed.get(f"{other.url}/console").status_code == 303
        assert kept.form_key in kept.get(f"{other.url}/console").text


def test_a_pass_cannot_be_changed_or_kept_for_ever(monkeypatch):
    issuer = passes.Passes({"a": Holder((Role.API,), "ours"), "b": Holder((Role.APPROVER,), None)})
    ours, other = (issuer.issue(token, "Zoë").split(".") for token in "ab")
    assert issuer.check(".".join(ours)).name == "Zoë"
    for position in range(3):
        for part in (other[position], "", "é"):
            assert issuer.check(".".join([*ours[:position], part, *ours[position + 1 :]])) is None
    monkeypatch.setattr(passes, "LIFE_SECONDS", -1)
    assert issuer.check(issuer.issue("a", None)) is None


def test_every_reply_has_the_policy(visit):
    browser = visit(API_TOKEN)
    paths = [
        "/console",
        "/console/sign-in",
        "/console/nowhere",
        "/console/static/live.js",
        "/console?status=x",
    ]
    replies = [*map(browser.get, paths), visit().get("/console")]
    assert [reply.status_code for reply in replies] == [200, 200, 404, 200, 422, 303]
    for reply in replies:
        policy = dict(each.split(" ", 1) for each in reply.headers["content-security-policy"].split("; "))
        assert set(policy.values()) == {"'none'", "'self'"}
        assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert reply.headers["x-content-type-options"] == "nosniff"
    assert replies[0].headers["cache-control"] == "no-store"


def test_a_form_from_elsewhere_does_nothing(gateway, visit):
    call, browser = waiting_call(gateway), visit(APPROVER_TOKEN)
    elsewhere = [{"Sec-Fetch-Site": site} for site in ("cross-site", "same-site")]
    elsewhere += [{"Origin": origin} for origin in ("http://127.0.0.1:1", "null", "http://[")]
    for headers in elsewhere:
        assert browser.act(call, "approve", headers).status_code == 403
        assert visit().post("/console/sign-in", data={"token": API_TOKEN}, headers=headers).status_code == 403
    for key in ("", "é", visit(APPROVER_TOKEN).form_key):
        assert browser.act(call, "approve", form_key=key).status_code == 403
    assert now_of(gateway, call).status == "waiting"
    assert browser.act(call, "approve", {"Origin": gateway.url}).status_code == 303


def test_each_token_has_its_own_rights(gateway, visit):
    api, approver = visit("ours-api=="), visit("ours-approver", name="On call")
    call = waiting_call(gateway, instructions="Our rules.")
    for browser, names in (
        (api, ("approve", "deny", "reconcile")),
        (approver, ("answer", "cancel", "resume")),
    ):
        shown = browser.get(f"/console/turns/{call.turn_id}").text
        for action in names:
            assert browser.act(call, action, happened="yes").status_code == 403, action
            assert f'/{action}"' not in shown
    step = f"/console/turns/{call.turn_id}/receipts/{call.parent_id}"
    assert ["Our rules." in browser.get(step).text for browser in (api, approver)] == [True, False]
    assert approver.act(call, "deny", reason="Too\r\nmuch.").json()["message"] == "Denied."
    denied = now_of(gateway, call)
    assert (denied.decision.by, denied.result.endswith("Too\nmuch.")) == ("On call", True)
    gateway.fleet.client.turn(call.turn_id).wait(30)

    for fields, result in (({"is_json": "1"}, 2**70), ({}, str(2**70))):
        asked = waiting_call(gateway, [Reply(calls=[Call("ask")]), "ok"], client_tools=[{"name": "ask"}])
        assert api.act(asked, "answer", result=str(2**70), **fields).is_success
        assert now_of(gateway, asked).result == result
        gateway.fleet.client.turn(asked.turn_id).wait(30)

    call = waiting_call(gateway)
    assert api.act(call, "cancel").json()["message"] == "Cancelled."
    resumed = api.act(call, "resume", limits='{"max_iterations": 7}').json()["location"]
    assert gateway.fleet.client.turn(resumed.rpartition("/")[2]).request()["limits"]["max_iterations"] == 7
    assert f'href="/console/turns/{call.turn_id}"' in api.get(resumed).text


@pytest.mark.parametrize(
    "text",
    ["", "null", "[]", "{", '{"key": []}', *(f'{{"key": {"[" * n}{"]" * n}}}' for n in (600, 5000))],
    ids=len,
)
def test_a_bad_edit_approves_nothing(gateway, visit, text):
    call = waiting_call(gateway)
    assert visit(APPROVER_TOKEN).act(call, "approve", edit="1", input=text).json()["path"] == "input"
    assert now_of(gateway, call).status == "waiting"


@pytest.mark.parametrize("token", ["theirs-api==", "theirs-approver"])
def test_no_page_or_action_reaches_another_tenant(gateway, visit, token):
    owners = gateway.fleet.submit([block(picture())], WIRE, tenant="ours", session="s", request_id="r")
    [call], intruder = waiting(owners), visit(token)
    values = {"turn_id": owners.id, "receipt_id": call.id, "digest": owners.request()["input"][0]["digest"]}
    form = {"form_key": intruder.form_key, "happened": "yes"}
    for method, template in routes():
        if "{turn_id}" in template:
            reply = intruder.request(
                method, template.format(**values), data=form if method == "POST" else None
            )
            assert reply.status_code in (403, 404), template
        elif method == "GET":
            for query in ({}, {"q": "s"}, {"q": "r"}):
                reply = intruder.get(template, params=query)
                assert (reply.status_code, owners.id in reply.text) == (200, False), template
            assert intruder.get(template, params={"tenant": "ours"}).status_code == 422
            assert intruder.get(template, headers={"Turnwheel-Tenant": "ours"}).status_code == 403
    assert now_of(gateway, call).status == "waiting"

    file = visit("ours-approver").get("/console/turns/{turn_id}/media/{digest}".format(**values))
    assert (file.status_code, file.headers["content-disposition"]) == (200, "attachment")
    assert "sandbox" in file.headers["content-security-policy"]


def listed(browser, path="/console", **query):
    """The ids on every page."""
    text = browser.get(path, params=query or None).text
    older = re.search(r'rel="next" href="([^"]+)"', text)
    found = re.findall(r'<(?:tr id="|article [^>]*id="card-)([\w-]+)"', text)
    return found + (listed(browser, html.unescape(older[1])) if older else [])


def test_search_and_filters(gateway, visit):
    session, browser = f"={new_session()}==", visit(APPROVER_TOKEN)
    done = gateway.fleet.submit("Go.", ["ok"], tenant="ours", session=session, request_id="a=b").result(30).id
    call = waiting_call(gateway, labels={"plan": "a=b"})
    for query, found in [
        ({"q": "", "status": "", "before": "", "min_cost": ""}, [call.turn_id, done]),
        ({"status": "completed", "within": "hour"}, [done]),
        ({"q": f" {session} "}, [done]),
        ({"q": "plan=a=b"}, [call.turn_id]),
        ({"agent": "nobody"}, []),
        ({"min_cost": "5"}, []),
        ({"before": "2020-01-01T00:00"}, []),
    ]:
        assert listed(browser, tenant="ours", **query) == found, query
    for words, place in ((done, done), ("a=b", done), (call.id, f"{call.turn_id}/receipts/{call.id}")):
        reply = browser.get("/console", params={"q": words, "tenant": "ours"})
        assert reply.headers["location"] == f"/console/turns/{place}"


def test_pages_miss_nothing_and_repeat_nothing(gateway, visit):
    # The calls of one response share a millisecond.
    many = gateway.fleet.submit(
        "Go.", [Reply(calls=[Call("wire", {"key": str(n)}) for n in range(45)])], tenant="ours"
    )
    calls = [call.id for call in waiting(many, 45)]
    later = {"not_before": datetime.now(UTC) + timedelta(days=1), "if_busy": "queue"}
    ids = [many.id, *(gateway.fleet.submit("Go.", tenant="ours", **later).id for _ in range(60))]
    browser = visit("ours-approver")
    assert (listed(browser), listed(browser, "/console/waiting")) == (ids[::-1], calls[::-1])


def test_an_approver_is_shown_all_of_an_input_or_cannot_approve(gateway, visit):
    call = waiting_call(gateway, [Reply(calls=[Call("wire", {"key": "x" * 9000 + "\u202e001"})])])
    browser = visit("ours-approver")
    assert '/approve"' not in browser.get("/console/waiting").text
    own = browser.get(f"/console/turns/{call.turn_id}/receipts/{call.id}").text
    assert '/approve"' in own
    assert "x" * 9000 + "\\u202e001" in own
    assert "\u202e" not in own


def test_a_long_turn_folds_its_conversation_and_keeps_every_row(gateway, visit):
    script = [*[Reply(calls=[Call("echo", {"value": 1})] * 14)] * 18, "ok"]
    report = gateway.fleet.submit("Go.", script, tenant="ours").result(60)
    page = visit("ours-approver").get(f"/console/turns/{report.id}").text
    folded = sum(map(int, re.findall(r"(\d+) (?:more )?calls, in the timeline", page)))
    assert (page.count('class="call"'), folded) == (16 * 12, 18 * 14 - 16 * 12)
    assert page.count('id="row-') == 18 * 14 + 19


def test_an_odd_search_finds_nothing_or_is_refused(visit):
    browser = visit("theirs-approver")
    for query in [
        *({"before": time} for time in ("0001-01-01T00:00+23:00", "9999-12-31T23:59-23:00")),
        *({"after": place} for place in ("9" * 13, "0.turn_0")),
        *({"q": words} for words in ("\0", "=", "turn_", "\u202e%s {}")),
        {"min_cost": "1e999999"},
    ]:
        assert "No turn matches" in browser.get("/console", params=query).text, query
    assert browser.get("/console", params={"q": "x" * 300}).status_code == 422


def test_a_row_shows_how_its_input_began(gateway, visit):
    inputs = {"\n Where is\n<my> parcel?": "Where is <my> parcel?", "x" + "é" * 50: "x" + "é" * 39 + "…"}
    for given, shown in inputs.items():
        waiting(stopped := gateway.fleet.submit(given, WIRE, tenant="ours"))
        stopped.cancel()
        assert stopped.resume().report().input_preview == shown
        assert visit("ours-approver").get("/console").text.count(html.escape(shown)) == 2
    assert gateway.fleet.submit([block(picture())], ["ok"], tenant="ours").result(30).input_preview == ""


def test_an_edit_takes_effect_as_it_was_typed_or_not_at_all(gateway, visit):
    call, browser = waiting_call(gateway), visit(APPROVER_TOKEN)
    for more in ('"n": 12345678901234567.89', '"n": 1e-400', '"n": 1e-99999999999999999999', '"key": "j"'):
        refusal = browser.act(call, "approve", edit="1", input=f'{{"key": "k", {more}}}').json()
        assert re.search("would become|more than once", refusal["detail"]), more
    browser.act(call, "deny")

    asked = waiting_call(gateway, [Reply(calls=[Call("ask")]), "ok"], client_tools=[{"name": "ask"}])
    assert visit(API_TOKEN).act(asked, "answer", is_json="1", result=f"[19.90, 1E22, {2**70 + 1}]").is_success
    assert now_of(gateway, asked).result == [19.9, 1e22, 2**70 + 1]
