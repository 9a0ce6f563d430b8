"""Every method of the clients and every route of the gateway, tried with another tenant's ids.

The lists come from the classes and the OpenAPI document, and arguments are chosen by name. So a new
method or route is tried without a change here, or fails until its arguments have values below.
"""

import asyncio
import inspect
import re
from dataclasses import dataclass

import pytest

from tests.admission.helpers import block, picture
from tests.support.features import waiting
from tests.support.gateways import API_TOKEN, APPROVER_TOKEN, bearer
from turnwheel import AsyncClient, AsyncTurn, Client, Turn, TurnwheelError
from turnwheel.client.awaitable import Offload
from turnwheel.client.core import TurnHandle
from turnwheel_worker.testing import Call, Reply

MODEL, SECRET = "anthropic/claude-sonnet-5", "our secret"
#: Arguments that name nothing of a tenant's.
NEUTRAL = {"provider": "anthropic", "id": "claude-sonnet-5", "input": "Go.", "model": MODEL, "result": 1}
NEUTRAL |= {"happened": False, "messages": [{"role": "user", "content": "Hi."}], "new_session": "copy"}
NEUTRAL |= {"agent": "desk", "protocol": "ai-sdk"}


@dataclass
class Victim:
    """A tenant with a stopped turn, an unknown call, waiting calls, media, spend and a quota."""

    client: Client
    turns: list[Turn]
    #: For each turn, the values of arguments by their names.
    arguments: list[dict]

    def everything(self):
        client = self.client
        return (
            *(list(client.turns()), list(client.calls()), [turn.receipts() for turn in self.turns]),
            *(client.transcript("our-chat"), client.spend("ours"), client.quota("ours")),
        )

    def check_unseen_in(self, answer):
        hidden = [SECRET, self.arguments[0]["digest"], *(turn.id for turn in self.turns)]
        assert not [each for each in hidden if each in str(answer)]


@pytest.fixture
def victim(gateway):
    fleet, options = gateway.fleet, {"tenant": "ours", "session": "our-chat", "labels": {"our": "label"}}
    fleet.client.set_quota("ours", usd_per_day=100)
    # A tool that heeded the cancel would add its late result to the receipt at any moment.
    held = Call("hold_deaf", {"key": SECRET})
    stopped = fleet.submit([block(picture())], [Reply(SECRET, [held])], **options)
    fleet.effects.wait_for("start", SECRET)
    stopped.cancel()
    fleet.model.script = lambda _: Reply(SECRET, [Call("wire", {"key": SECRET}), Call("ask")])
    live = fleet.submit(SECRET, client_tools=[{"name": "ask"}], request_id="our-id", **options)
    calls = [stopped.receipts()[1], *waiting(live, 2)]
    fleet.model.script = lambda _: "ok"

    client = fleet.client.for_tenant("ours")
    digest = client.transcript("our-chat")[0]["content"][0]["digest"]
    shared = {**NEUTRAL, "tenant": "ours", "name": "ours", "session": "our-chat", "digest": digest}
    shared |= {"labels": options["labels"], "label": "our=label", "request_id": "our-id"}
    victim = Victim(
        client,
        [stopped, live],
        [{**shared, "turn_id": call.turn_id, "receipt_id": call.id, "reference": call.id} for call in calls],
    )
    before = victim.everything()
    yield victim
    after = victim.everything()
    fleet.effects.open(SECRET)
    fleet.effects.wait_for("end", SECRET)
    for tenant in ("ours", "theirs"):
        fleet.client.delete_tenant(tenant)
    fleet.effects.clear()
    assert after == before


def methods_of(target):
    names = [name for name in dir(type(target)) if not name.startswith("_") and name != "over"]
    # Those that give the intruder a session of the same name go last, or they would hide a leak elsewhere.
    return sorted(names, key=lambda name: name in ("import_session", "submit"))


def attempt(target, name, values):
    """Gives what a method returned, or its error's code. It gets every argument that `values` names."""
    parameters = inspect.signature(getattr(target, name)).parameters.values()
    required = {
        each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD
    }
    assert required <= values.keys(), f"Give {name}'s arguments values that belong to the victim."
    given = {each.name: values[each.name] for each in parameters if each.name in values}
    if name == "submit":
        given |= {"session": values["session"], "request_id": values["request_id"], "if_busy": "supersede"}

    async def finished():
        answer = getattr(target, name)(**given)
        if inspect.isasyncgen(answer):
            return [item async for item in answer]
        answer = await answer if inspect.isawaitable(answer) else answer
        return list(answer) if inspect.isgenerator(answer) else answer

    try:
        return asyncio.run(finished())
    except TurnwheelError as error:
        return error.code


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_no_method_reaches_another_tenants_data(gateway, victim, kind):
    operator = kind(gateway.fleet.redis_url, prefix=gateway.fleet.prefix)
    intruder = operator.for_tenant("theirs")
    for values in victim.arguments:
        # No public method gives such a handle, but the gateway makes them.
        handle = TurnHandle(intruder._core, values["turn_id"])
        turn = Turn(handle) if kind is Client else AsyncTurn(handle, Offload())
        for name in methods_of(turn):
            for edited in (None, {"key": "theirs"}):
                assert attempt(turn, name, values | {"timeout": 5, "input": edited}) == "turn_not_found", name
        for name in methods_of(intruder):
            answer = attempt(intruder, name, values)
            victim.check_unseen_in(answer)
            needs = inspect.signature(getattr(intruder, name)).parameters
            if "turn_id" in needs or "reference" in needs:
                assert answer == "turn_not_found", name
            if "tenant" in needs or name == "for_tenant":
                assert answer == "invalid_value", name
            if name in ("media", "transcript", "fork_session"):
                assert answer == "session_not_found", name
        gateway.fleet.client.for_tenant("theirs").delete_session(values["session"])
    attempt(operator, "close", {})


CREDENTIALS = {
    "bound tokens": {"apiToken": bearer("theirs-api=="), "approverToken": bearer("theirs-approver")},
    "the header": {
        "apiToken": bearer(API_TOKEN) | {"Turnwheel-Tenant": "theirs"},
        "approverToken": bearer(APPROVER_TOKEN) | {"Turnwheel-Tenant": "theirs"},
    },
}


def chat_body(values):
    """In both protocols at once: an approval of the victim's call."""
    approval = {"id": values["receipt_id"], "approved": True}
    part = {"state": "approval-responded", "approval": approval}
    resume = {"interruptId": values["receipt_id"], "status": "resolved", "payload": approval}
    messages = [{"id": values["turn_id"], "role": "assistant", "parts": [part]}]
    chat = {"id": values["session"], "threadId": values["session"], "runId": "run"}
    return {**chat, "messages": messages, "resume": [resume]}


def body_for(operation, schemas, values):
    if operation["tags"] == ["chats"]:
        return chat_body(values)
    reference = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"]
    schema = schemas[reference.rpartition("/")[2]]
    known = ("session", "request_id", "model") & schema["properties"].keys()
    return {name: values[name] for name in (*schema.get("required", ()), *known)}


@pytest.mark.parametrize("way", CREDENTIALS)
def test_no_route_reaches_another_tenants_data(gateway, victim, way):
    document = gateway.api.get("/openapi.json").json()
    routes = [(path, *each) for path, methods in document["paths"].items() for each in methods.items()]
    assert len(routes) > 20
    for values in victim.arguments:
        for template, method, operation in routes:
            path = re.sub(r"{(\w+)}", lambda name, values=values: values[name[1]], template)
            body = (
                body_for(operation, document["components"]["schemas"], values)
                if "requestBody" in operation
                else None
            )
            filters = {each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"}
            for [scheme] in operation.get("security", [["apiToken"]]):
                for query in ({}, *({name: values[name]} for name in filters & values.keys())):
                    reply = gateway.api.request(
                        method, path, params=query, json=body, headers=CREDENTIALS[way][scheme]
                    )
                    gateway.fleet.client.for_tenant("theirs").delete_session(values["session"])
                    code = reply.json()["code"] if reply.is_error else None
                    if "{turn_id}" in template or "{reference}" in template:
                        assert (reply.status_code, code) == (404, "turn_not_found"), (method, template)
                    elif "{tenant}" in template:
                        assert code == "forbidden", (method, template)
                    elif reply.is_error:
                        # Any other refusal would mean that the request was never really tried.
                        assert code == "session_not_found", (method, template, reply.text)
                    else:
                        victim.check_unseen_in(reply.text)
                        assert reply.headers.get("content-type", "application/json") == "application/json"
