"""Reading request bodies: bounded, and parsed as the library parses JSON."""

from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.schemas.explain import explain
from turnwheel_worker.inbound.gateway.problems import HttpError

M = TypeVar("M", bound=BaseModel)

#: Room for a request's media in base64, and its text with JSON's escapes.
LARGEST_BODY = 32 * 1024 * 1024
LARGEST_DECISION = 64 * 1024


async def read_object(request: Request, limit: int = LARGEST_BODY) -> JsonObject:
    """An empty body is an empty object."""
    try:
        value = loads(await _read(request, limit) or b"{}")
    except ValueError as error:
        raise HttpError(400, "invalid_json", f"The body is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise AdmissionError("invalid_value", "", "The body must be a JSON object.")
    return value


async def read_model(request: Request, model: type[M], limit: int = LARGEST_BODY) -> M:
    try:
        return model.model_validate(await read_object(request, limit))
    except ValidationError as error:
        raise explain(error, model) from None


async def _read(request: Request, limit: int) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)), limit)
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            size += len(chunk)
            _check_size(size, limit)
            chunks.append(chunk)
    except ClientDisconnect:
        raise HttpError(400, "invalid_json", "The body was cut short.") from None
    return b"".join(chunks)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HttpError(413, "body_too_large", f"This route takes a body of at most {limit:,} bytes.")
