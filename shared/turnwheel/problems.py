"""An error as an HTTP problem (RFC 9457), with the library's code and path."""

from dataclasses import dataclass
from http import HTTPStatus

from turnwheel.errors import (
    AdmissionError,
    ConflictError,
    NotFoundError,
    OverloadedError,
    TurnwheelError,
    UnavailableError,
)

MEDIA_TYPE = "application/problem+json"

_STATUS_BY_CODE = {
    "forbidden": 403,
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
    """A refusal that only a server makes."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message, code=code)
        self.status = status


def described(error: TurnwheelError) -> tuple[Problem, dict[str, str]]:
    """The body of the reply, and the headers that go with it."""
    status, headers = status_of(error), {}
    if isinstance(error, UnavailableError):
        headers["Retry-After"] = str(error.retry_after)
    if status in (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.REQUEST_TIMEOUT):
        # To keep the connection, the server would read the rest of the body.
        headers["Connection"] = "close"
    path = error.path if isinstance(error, AdmissionError) else None
    return Problem("about:blank", HTTPStatus(status).phrase, status, error.message, error.code, path), headers


def status_of(error: TurnwheelError) -> int:
    if isinstance(error, HttpError):
        return error.status
    by_class = (status for kind, status in _STATUS_BY_CLASS.items() if isinstance(error, kind))
    return _STATUS_BY_CODE.get(error.code) or next(by_class, 500)
