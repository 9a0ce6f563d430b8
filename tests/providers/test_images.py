"""Image generation. The replies are synthetic."""

import pytest

from tests.providers.synthetic import google, json_reply, stream
from turnwheel_worker.outbound.providers import Fault, Media, ProviderError
from turnwheel_worker.plumbing.interrupt import Interrupt


@pytest.fixture
def generate(converse, server):
    def generate(model, reply):
        server.replies.append(reply)
        return converse("openai").providers.generate_image("A wave.", model=model, interrupt=Interrupt())

    return generate


def test_openai_generates_an_image(generate, server):
    reply = json_reply({"data": [{"b64_json": "cGl4ZWxz"}], "output_format": "webp"})
    assert generate("openai/painter", reply) == Media("image/webp", b"pixels")
    [request] = server.requests
    assert (request.path, request.body) == (
        "/v1/images/generations",
        {"model": "painter", "prompt": "A wave."},
    )


def test_google_generates_an_image_and_its_drafts_are_passed_over(generate, server):
    image = {"inlineData": {"mimeType": "image/png", "data": "cGl4ZWxz"}, "thoughtSignature": "c2VhbGVk"}
    draft = {"inlineData": {"mimeType": "image/png", "data": "ZHJhZnQ="}, "thought": True}
    assert generate("google/painter", stream(google(image, draft))) == Media("image/png", b"pixels")
    assert server.requests[0].body["generationConfig"] == {"responseModalities": ["TEXT", "IMAGE"]}


@pytest.mark.parametrize(
    ("model", "reply", "fault"),
    [
        ("anthropic/m", None, Fault.MODEL_NOT_FOUND),
        ("painter", None, Fault.MODEL_NOT_FOUND),
        ("openai/m", json_reply({"error": {"code": "moderation_blocked"}}, 400), Fault.REJECTED),
        ("openai/m", json_reply({"data": []}), Fault.BAD_RESPONSE),
        ("openai/m", json_reply({"data": [{"b64_json": "not base64"}]}), Fault.BAD_RESPONSE),
        (
            "xai/m",
            json_reply({"data": [{"b64_json": "cGl4ZWxz", "mime_type": "text/html"}]}),
            Fault.BAD_RESPONSE,
        ),
        ("google/m", stream(google(finish="IMAGE_SAFETY")), Fault.REJECTED),
        ("google/m", stream(google({"text": "I cannot draw that."})), Fault.REJECTED),
    ],
)
def test_no_image_is_a_provider_error(generate, model, reply, fault):
    with pytest.raises(ProviderError) as raised:
        generate(model, reply)
    assert raised.value.fault is fault
