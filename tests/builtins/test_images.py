import asyncio
import base64
import hashlib
import json
import os
from collections import UserList
from decimal import Decimal

import pytest

from tests.providers.synthetic import json_reply
from tests.support.replay import ReplayServer
from turnwheel.errors import ConfigurationError
from turnwheel_worker import Runtime
from turnwheel_worker.builtins import ImageGeneration
from turnwheel_worker.outbound.providers import Media
from turnwheel_worker.testing import Call, Reply
from turnwheel_worker.testing.scripted.server import Server
from turnwheel_worker.tools import ToolContext, ToolError, Tools, WithMedia

IMAGE = b"\x89PNG and so on"


@pytest.fixture
def open_tools(monkeypatch):
    for provider in ("ANTHROPIC", "OPENAI", "XAI", "GEMINI"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
    opened = []

    def open_tools(model=None):
        opened.append(Tools([ImageGeneration(model)]))
        asyncio.run(opened[-1].open())
        return opened[-1]

    yield open_tools
    for tools in opened:
        asyncio.run(tools.close())


@pytest.fixture
def image_requests(open_tools, monkeypatch):
    """An Images API that draws anything but dogs."""
    requests = UserList()

    def respond(connection, body):
        requests.append(json.loads(body))
        if "dog" in requests[-1]["prompt"]:
            connection.send_json(400, b'{"error": {"message": "No dogs."}}', {})
        else:
            connection.send_json(200, b'{"data": [{"b64_json": "%s"}]}' % base64.b64encode(IMAGE), {})

    server = Server(0, respond)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    requests.url = f"http://127.0.0.1:{server.server_address[1]}/v1"
    monkeypatch.setenv("OPENAI_BASE_URL", requests.url)
    yield requests
    server.stop()


def draw(tools, prompt):
    return tools.get("generate_image").invoke({"prompt": prompt}, ToolContext("receipt", "turn"))


def test_the_model_gets_the_digest_and_the_engine_gets_the_image(open_tools, image_requests):
    value = {"digest": hashlib.sha256(IMAGE).hexdigest(), "media_type": "image/png"}
    expected = WithMedia(value, (Media("image/png", IMAGE),), show_to_model=False)
    assert draw(open_tools("openai/painter"), "a cat") == expected
    assert image_requests == [{"model": "painter", "prompt": "a cat"}]


def test_a_providers_refusal_is_a_tool_error(open_tools, image_requests):
    with pytest.raises(ToolError, match="No dogs"):
        draw(open_tools(), "a dog")


def test_a_tenants_image_is_made_with_its_own_key(turnwheel):
    async def key_for(provider, tenant):
        return f"{provider}-key-of-{tenant}"

    with ReplayServer([json_reply({"data": [{"b64_json": base64.b64encode(IMAGE).decode()}]})]) as server:
        source = ImageGeneration("openai/painter", exposure="direct_only")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("OPENAI_BASE_URL", server.url)
            patch.delitem(turnwheel.fleet.addresses, "OPENAI_BASE_URL")
            turnwheel.start(Runtime(Tools([source]), credentials=key_for))
        turnwheel.model.script = [Reply(calls=[Call("generate_image", {"prompt": "a cat"})]), "Drawn."]
        turn = turnwheel.client.for_tenant("acme").submit("Draw.", model="anthropic/claude-sonnet-5")
        assert turnwheel.follow(turn).calls[0].status == "completed"
    assert server.requests[0].headers["authorization"] == "Bearer openai-key-of-acme"


@pytest.mark.parametrize(("price", "drawn"), [("0.4", 2), (None, 0)])
@pytest.mark.parametrize("bound", ["cap", "budget"])
def test_images_count_against_a_cap_and_a_budget(image_requests, turnwheel, price, drawn, bound):
    del turnwheel.fleet.addresses["OPENAI_BASE_URL"]
    os.environ["OPENAI_BASE_URL"] = image_requests.url
    turnwheel.start(Runtime(Tools([ImageGeneration("openai/painter", usd_per_image=price)])))
    refused, wanted = ([Call("generate_image", {"prompt": prompt})] for prompt in ("a dog", "a cat"))
    turnwheel.model.script = [Reply(calls=refused), Reply(calls=wanted * 5), "Drawn."]
    turnwheel.client.set_quota("acme", usd_per_day=1 if bound == "budget" else None)
    limits = {"max_estimated_cost_usd": 1 if bound == "cap" else None}
    acme = turnwheel.client.for_tenant("acme")
    run = turnwheel.follow(acme.submit("Draw.", model="anthropic/claude-sonnet-5", limits=limits))
    assert [each["prompt"] for each in image_requests].count("a cat") == drawn
    assert (run.status, round(run.estimated_cost_usd, 1)) == ("completed", drawn * Decimal("0.4"))


@pytest.mark.parametrize("model", [None, "xai/painter"])
def test_without_a_key_the_tool_is_not_offered(open_tools, caplog, model):
    assert open_tools(model).specs == ()
    assert "generate_image is not offered" in caplog.text


@pytest.mark.parametrize("model", ["painter", "anthropic/painter", "openai/"])
def test_a_model_names_a_provider_that_draws(model):
    with pytest.raises(ConfigurationError, match="openai/<id>"):
        ImageGeneration(model)
