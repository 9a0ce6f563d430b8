"""Every error as problem+json (RFC 9457), with the library's codes and paths."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPMethod, HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.routing import Match

from turnwheel.errors import (
    AdmissionError,
    ConflictError,
    NotFoundError,
    OverloadedError,
    TurnwheelError,
    UnavailableError,
)
from turnwheel.plumbing.jsontext import dumps

log = logging.getLogger("turnwheel.gateway")

MEDIA_TYPE = "application/problem+json"

_STATUS_BY_CODE = {
    "request_conflict": 409,
    "session_busy": 409,
    "invalid_answer": 422,
    "invalid_cursor": 422,
}
# A subclass comes before its base.
_STATUS_BY_CLASS = {
    NotFoundError: 404,
    ConflictError: 409,
    AdmissionError: 422,
    OverloadedError: 429,
    UnavailableError: 503,
}


@dataclass(frozen=True)
class Problem:
    """An error. `code` is stable, and `path` names the field at fault, as in `input[1].source`."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    path: str | None


class HttpError(TurnwheelError):
    """A refusal that only the gateway makes."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message, code=code)
        self.status = status


CRASHED = HttpError(500, "internal_error", "The gateway failed. Its log has the cause.")


def bad_parameter(error: RequestValidationError) -> AdmissionError:
    first = error.errors()[0]
    reason = first["msg"].removeprefix("Input ").removeprefix("Value error, ").replace("should", "must")
    return AdmissionError("invalid_value", first["loc"][1], reason)


def problem(error: TurnwheelError, headers: Mapping[str, str] | None = None) -> Response:
    status, headers = status_of(error), dict(headers or {})
    if isinstance(error, UnavailableError):
        headers["Retry-After"] = str(error.retry_after)
    if status in (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.REQUEST_TIMEOUT):
        # To keep the connection, the server would read the rest of the body.
        headers["Connection"] = "close"
    path = error.path if isinstance(error, AdmissionError) else None
    body = Problem("about:blank", HTTPStatus(status).phrase, status, error.message, error.code, path)
    return Response(dumps(body), status, headers, MEDIA_TYPE)


def answer_errors_with_problems(app: FastAPI) -> None:
    @app.exception_handler(TurnwheelError)
    async def refused(_: Request, error: TurnwheelError) -> Response:
        if status_of(error) == HTTPStatus.INTERNAL_SERVER_ERROR:
            log.error("%s", error)
        return problem(error)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        return problem(bad_parameter(error))

    @app.exception_handler(404)
    async def unrouted(_: Request, error: Exception) -> Response:
        return problem(HttpError(404, "route_not_found", "There is no such route. /openapi.json lists them."))

    @app.exception_handler(405)
    async def wrong_method(request: Request, _: Exception) -> Response:
        # Starlette would name only the methods of the first route that has this path.
        allowed = ", ".join(method for method in HTTPMethod if _is_routed(app, method, request.scope["path"]))
        error = HttpError(405, "method_not_allowed", f"This route takes {allowed}.")
        return problem(error, {"Allow": allowed})

    @app.exception_handler(Exception)
    async def crashed(_: Request, error: Exception) -> Response:
        return problem(CRASHED)


def _is_routed(app: FastAPI, method: str, path: str) -> bool:
    scope = {"type": "http", "method": method, "path": path}
    return any(route.matches(dict(scope))[0] is Match.FULL for route in app.routes)


def status_of(error: TurnwheelError) -> int:
    if isinstance(error, HttpError):
        return error.status
    by_class = (status for kind, status in _STATUS_BY_CLASS.items() if isinstance(error, kind))
    return _STATUS_BY_CODE.get(error.code) or next(by_class, 500)
