"""An MCP tool result as a turnwheel one."""

import asyncio
import base64
import re
from collections.abc import Callable
from email.message import Message
from typing import Any

from pydantic_core import from_json

from turnwheel.media.formats import is_media
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel_worker.tools.base import ToolError
from turnwheel_worker.tools.results import Attachments, as_result


async def result_of(result: JsonObject, redact: Callable[[str], str]) -> Any:
    """Give the structured content and the text, with nothing twice. Raise `ToolError` for a failure."""
    blocks, structured = result["content"], result.get("structuredContent")
    attachments = Attachments()

    def read() -> list[str]:
        return [_as_text(block, attachments) for block in blocks]

    # Checking files is too slow for the shared loop.
    texts = read() if all(block["type"] == "text" for block in blocks) else await asyncio.to_thread(read)
    value = "\n".join(texts) if structured is None else _with_text(structured, texts)
    if result.get("isError"):
        raise ToolError(redact(_reason(texts, structured)))
    return attachments.around(value)


def described_result(schema: Any) -> JsonObject | None:
    """What `result_of` gives for a tool with this `outputSchema`."""
    if not isinstance(schema, dict) or schema.get("type", "object") == "object":
        return schema if isinstance(schema, dict) else None
    beside = {"type": "object", "properties": {"result": schema, "text": {"type": "string"}}}
    return {
        "anyOf": [schema, beside],
        **{key: schema[key] for key in ("$defs", "definitions") if key in schema},
    }


def _with_text(structured: Any, texts: list[str]) -> Any:
    known = _Parts(structured)
    if not (more := [text for text in texts if not known.repeated_by(text)]):
        return structured
    # An object keeps its shape, which cells know from the tool's `outputSchema`.
    fields = structured if isinstance(structured, dict) else {"result": structured}
    key = "text"
    while key in fields:
        key = f"_{key}"
    return {**fields, key: "\n".join(more)}


def _reason(texts: list[str], structured: Any) -> str:
    if structured is not None and not any(_parsed(text) == structured for text in texts):
        texts = [*texts, dumps(structured).decode()]
    return "\n".join(filter(None, texts)) or "The tool failed and gave no reason."


class _Parts:
    """Servers repeat structured content as text: whole, without its wrapper, or an item to a block."""

    def __init__(self, structured: Any) -> None:
        members = list(structured.values()) if isinstance(structured, dict) else []
        self._wholes = [structured, *members]
        self._items = [item for whole in self._wholes if isinstance(whole, list) for item in whole]
        self._items.reverse()

    def repeated_by(self, text: str) -> bool:
        if not re.search(r"\w", text) or text in self._wholes:
            return True
        readings = (text, _parsed(text))
        # Items come in order, so only the next one is compared.
        if self._items and self._items[-1] in readings:
            self._items.pop()
            return True
        return readings[1] in self._wholes


def _parsed(text: str) -> Any:
    try:
        return as_result(from_json(text))
    except ValueError:
        return text


def _as_text(block: JsonObject, attachments: Attachments) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "name": name, "uri": uri}:
            about = f" ({block['description']})" if block.get("description") else ""
            return f"[resource {name}: {uri}{about}]"
        case {"type": "image", "data": encoded}:
            try:
                return attachments.add(_decoded(encoded))
            except ValueError as error:
                return f"[image left out: {error}]"
        case {"resource": {"uri": uri, "blob": encoded} as resource}:
            try:
                return _blob(_decoded(encoded), resource.get("mimeType", ""), attachments)
            except ValueError as error:
                return f"[resource {uri} left out: {error}]"
        case _:
            return f"[{block['type']} left out]"


def _decoded(encoded: str) -> bytes:
    """Some servers send a data URL, the URL-safe alphabet, or no padding."""
    return base64.urlsafe_b64decode(encoded.rpartition("base64,")[2] + "==")


def _blob(data: bytes, media_type: str, attachments: Attachments) -> str:
    # By content, since many servers call every file `application/octet-stream`.
    header = Message()
    header["Content-Type"] = media_type
    if is_media(data) and not media_type.startswith("text/"):
        return attachments.add(data)
    try:
        text = data.decode(header.get_content_charset("utf-8"))
    except (UnicodeError, LookupError):
        text = None
    if text is None or "\0" in text:
        raise ValueError(f"{media_type or 'it'} is not UTF-8 text, a picture or a PDF")
    return text.removeprefix("\ufeff")
