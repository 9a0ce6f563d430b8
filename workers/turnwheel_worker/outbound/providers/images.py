"""Image generation: the Images API at OpenAI and xAI, an ordinary stream at Google."""

from base64 import b64decode
from typing import Any

from turnwheel.plumbing.jsontext import dumps
from turnwheel_worker.outbound.providers.adapter import Request, present
from turnwheel_worker.outbound.providers.exchange import Fault, ModelResponse, ProviderError, Stop
from turnwheel_worker.outbound.providers.failures import bad_response
from turnwheel_worker.outbound.providers.google import stream_path
from turnwheel_worker.outbound.providers.messages import Media
from turnwheel_worker.outbound.providers.reader import MISSHAPEN, as_text, misshapen, parse

_DEFAULT_FORMATS = {"openai": "png", "xai": "jpeg"}
_MEDIA_TYPES = {"image/png", "image/jpeg", "image/webp"}


def image_request(provider: str, model_id: str, prompt: str) -> Request:
    if provider == "google":
        body = {
            "contents": [{"role": "user", "parts": [{"text": prompt}]}],
            "generationConfig": {"responseModalities": ["TEXT", "IMAGE"]},
        }
        return Request(stream_path(model_id), dumps(body))
    # xAI answers with a URL by default. OpenAI always sends the data, and rejects the field.
    response_format = "b64_json" if provider == "xai" else None
    return Request(
        "/images/generations", dumps(present(model=model_id, prompt=prompt, response_format=response_format))
    )


def image_in_body(provider: str, body: bytes) -> Media:
    try:
        reply = parse(body)
        image = reply["data"][0]
        image_format = reply.get("output_format") or _DEFAULT_FORMATS[provider]
        return _decoded(image.get("mime_type") or f"image/{image_format}", image["b64_json"])
    except MISSHAPEN as error:
        raise misshapen(error) from None


def image_in_response(response: ModelResponse) -> Media:
    if response.stop is Stop.REFUSAL:
        raise ProviderError(Fault.REJECTED, "a safety filter blocked the image")
    # Images marked as thoughts are drafts.
    parts = [part for part in response.message.native if "inlineData" in part and not part.get("thought")]
    if not parts:
        raise ProviderError(Fault.REJECTED, f"the model made no image. {response.message.text}".strip())
    try:
        return _decoded(parts[-1]["inlineData"]["mimeType"], parts[-1]["inlineData"]["data"])
    except MISSHAPEN as error:
        raise misshapen(error) from None


def _decoded(media_type: Any, data: Any) -> Media:
    if media_type not in _MEDIA_TYPES or not data:
        raise bad_response("the response holds no PNG, JPEG or WebP image")
    return Media(media_type, b64decode(as_text(data), validate=True))
