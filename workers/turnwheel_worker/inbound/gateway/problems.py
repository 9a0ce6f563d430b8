"""Every error as problem+json (RFC 9457), with the library's codes and paths."""

import logging
from collections.abc import Mapping
from http import HTTPMethod, HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.routing import Match

from turnwheel.errors import AdmissionError, TurnwheelError
from turnwheel.plumbing.jsontext import dumps
from turnwheel.problems import MEDIA_TYPE, HttpError, described, status_of

__all__ = ["CRASHED", "HttpError", "answer_errors_with_problems", "bad_parameter", "problem", "status_of"]

log = logging.getLogger("turnwheel.gateway")


CRASHED = HttpError(500, "internal_error", "The gateway failed. Its log has the cause.")


def bad_parameter(error: RequestValidationError) -> AdmissionError:
    first = error.errors()[0]
    reason = first["msg"].removeprefix("Input ").removeprefix("Value error, ").replace("should", "must")
    return AdmissionError("invalid_value", first["loc"][1], reason)


def problem(error: TurnwheelError, headers: Mapping[str, str] | None = None) -> Response:
    body, its_headers = described(error)
    return Response(dumps(body), body.status, {**(headers or {}), **its_headers}, MEDIA_TYPE)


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
