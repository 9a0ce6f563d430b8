"""An MCP tool result as a turnwheel one."""

import asyncio
import base64
from collections.abc import Callable
from typing import Any

from turnwheel.admission.content import MAX_MEDIA_BLOCKS, MAX_MEDIA_BYTES
from turnwheel.errors import AdmissionError
from turnwheel.media import inspect_media
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.outbound.providers.messages import Media
from turnwheel_worker.tools.base import ToolError, WithMedia


async def result_of(result: JsonObject, redact: Callable[[str], str]) -> Any:
    """Give the structured content, or else the text. Raise `ToolError` for a failure."""
    blocks = result["content"]
    # Checking images is too slow for the shared loop.
    only_text = all(block["type"] == "text" for block in blocks)
    text, images = _read(blocks) if only_text else await asyncio.to_thread(_read, blocks)
    if result.get("isError"):
        raise ToolError(
            redact(text or str(result.get("structuredContent", "The tool failed and gave no reason.")))
        )
    value = result.get("structuredContent", text)
    return WithMedia(value, tuple(images)) if images else value


def _read(blocks: list[JsonObject]) -> tuple[str, list[Media]]:
    images: list[Media] = []
    return "\n".join(_as_text(block, images) for block in blocks), images


def _as_text(block: JsonObject, images: list[Media]) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "name": name, "uri": uri}:
            return f"[resource {name}: {uri}]"
        case {"type": "image", "data": encoded}:
            return _keep_image(encoded, images)
        case {"resource": {"mimeType": str(media_type), "blob": encoded}} if media_type.startswith("image/"):
            return _keep_image(encoded, images)
        case {"resource": {"uri": uri}}:
            return f"[binary resource left out: {uri}]"
        case _:
            return f"[{block['type']} left out]"


def _keep_image(encoded: str, images: list[Media]) -> str:
    # An image that a provider refuses would fail the turn's next step, so only a note of it is kept.
    try:
        data = base64.b64decode(encoded)
        if (
            len(images) == MAX_MEDIA_BLOCKS
            or len(data) + sum(len(kept.data) for kept in images) > MAX_MEDIA_BYTES
        ):
            raise ValueError("the result has too many images, or too large ones")
        media_type = inspect_media(data).media_type
        if not media_type.startswith("image/"):
            raise ValueError("it is not an image")
    except (ValueError, AdmissionError) as error:
        return f"[image left out: {error}]"
    images.append(Media(media_type, data))
    return f"[image {len(images)}]"
