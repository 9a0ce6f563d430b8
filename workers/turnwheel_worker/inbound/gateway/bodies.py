"""Reading request bodies: bounded, and parsed as the library parses JSON."""

import asyncio
from typing import TypeVar
from urllib.parse import parse_qsl

from fastapi import Request
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.schemas.explain import validated
from turnwheel_worker.inbound.gateway.budget import MIB, Share
from turnwheel_worker.inbound.gateway.memory import shares_of
from turnwheel_worker.inbound.gateway.problems import HttpError

M = TypeVar("M", bound=BaseModel)

#: Room for a request's media in base64, and its text with JSON's escapes.
LARGEST_BODY = 32 * MIB
LARGEST_DECISION = 64 * 1024

#: A body of unknown length is taken to be this small until it proves larger.
_USUAL_BODY = 64 * 1024
# About how many bytes Python needs for what each mark begins.
_BYTES_FOR = {b"{": 190, b"[": 90, b",": 40, b":": 40, b'"': 30}
_LARGEST_STRUCTURE = 80 * MIB
# Checking and storing a request makes copies, and one emoji makes a whole string four bytes wide.
_COPIES_OF_STRUCTURE = 3
_COPIES_OF_TEXT = 10
_MOST_FORM_FIELDS = 32


async def read_object(request: Request, limit: int = LARGEST_BODY) -> JsonObject:
    """An empty body is an empty object."""
    shares = shares_of(request)
    body = await _read(request, shares.upload, limit) or b"{}"
    structure = _marks_size(body)
    if structure > _LARGEST_STRUCTURE:
        await shares.work.reserve(_COPIES_OF_TEXT * len(body))
        structure = await asyncio.to_thread(_structure_size, body)
        shares.work.release()
    if structure > _LARGEST_STRUCTURE:
        raise HttpError(
            413, "body_too_large", "The body has too many JSON values. Send large data as a string."
        )
    await shares.work.reserve(_COPIES_OF_STRUCTURE * structure + _COPIES_OF_TEXT * len(body))
    try:
        value = loads(body)
    except ValueError as error:
        raise HttpError(400, "invalid_json", f"The body is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise AdmissionError("invalid_value", "", "The body must be a JSON object.")
    return value


async def read_model(request: Request, model: type[M], limit: int = LARGEST_BODY) -> M:
    return validated(model, await read_object(request, limit))


async def read_form(request: Request, limit: int) -> dict[str, str]:
    """As a browser sends one without files."""
    shares = shares_of(request)
    body = await _read(request, shares.upload, limit)
    await shares.work.reserve(_COPIES_OF_TEXT * len(body))
    return form_in(body)


def form_in(body: bytes) -> dict[str, str]:
    try:
        fields = parse_qsl(body.decode(), errors="strict", max_num_fields=_MOST_FORM_FIELDS)
    except ValueError:
        raise AdmissionError("invalid_value", "", "The body must be a form, in UTF-8.") from None
    # A browser sends each line break as two characters.
    return {name: value.replace("\r\n", "\n") for name, value in fields}


async def _read(request: Request, share: Share, limit: int) -> bytes:
    declared = int(request.headers.get("content-length", 0))
    _check_size(declared, limit)
    await share.reserve(declared or _USUAL_BODY)
    body, chunks = bytearray(), request.stream()
    try:
        while True:
            with share.transferring() as transfer:
                async for chunk in chunks:
                    body += chunk
                    share.moved(len(chunk))
                    _check_size(len(body), limit)
                    if len(body) > share.size:
                        break
                else:
                    share.hold(len(body))
                    return bytes(body)
            if transfer.cancelled_caught:
                raise HttpError(408, "body_too_slow", "The body came too slowly while others were waiting.")
            await share.reserve(limit)
    except ClientDisconnect:
        raise HttpError(400, "invalid_json", "The body was cut short.") from None


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HttpError(413, "body_too_large", f"This route takes a body of at most {limit:,} bytes.")


def _marks_size(text: bytes) -> int:
    """The most that parsing could take besides the text itself. Marks inside strings count too."""
    return sum(size * text.count(mark) for mark, size in _BYTES_FOR.items())


def _structure_size(body: bytes) -> int:
    """As `_marks_size`, without what is inside strings."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    size, in_string = _BYTES_FOR[b'"'] * unescaped.count(b'"'), False
    # In slices, since splitting it all at once could take as much as parsing it.
    for start in range(0, len(unescaped), _USUAL_BODY):
        parts = unescaped[start : start + _USUAL_BODY].split(b'"')
        size += _marks_size(b"".join(parts[in_string::2]))
        in_string ^= len(parts) % 2 == 0
    return size
