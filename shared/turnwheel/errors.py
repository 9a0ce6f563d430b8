"""Every error that turnwheel raises. Codes are stable; messages are for people."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turnwheel.report import TurnReport


class TurnwheelError(Exception):
    """The root of all turnwheel errors."""

    code = "error"
    retryable = False

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        if code is not None:
            self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses take other arguments than `args`, and hosts pickle errors across processes.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class ConfigurationError(TurnwheelError):
    """A setting, a tool or the Redis server is unusable as it stands."""

    code = "invalid_configuration"


class AdmissionError(TurnwheelError):
    """The request was refused and nothing was stored. `path` names the field, as in `input[1].source`."""

    def __init__(self, code: str, path: str, message: str) -> None:
        super().__init__(f"{path}: {message}" if path else message, code=code)
        self.path = path


class NotFoundError(TurnwheelError):
    """No such turn, receipt, session or media. It may have expired."""

    code = "not_found"


class ConflictError(TurnwheelError):
    """The operation contradicts what has already happened."""

    code = "conflict"


class UnavailableError(TurnwheelError):
    """Redis, or a worker, cannot serve the operation now. Try again after `retry_after` seconds."""

    code = "redis_unavailable"
    retryable = True
    retry_after = 1


class OverloadedError(UnavailableError):
    """The fleet takes no new turns until it has caught up. Nothing was stored."""

    code = "overloaded"
    retry_after = 5


class WaitTimeoutError(TurnwheelError, TimeoutError):
    """The caller stopped waiting. The turn goes on."""

    code = "wait_timeout"
    retryable = True


class TurnError(TurnwheelError):
    """The turn ended without completing. `code` is the report's error code, or else its stop reason."""

    def __init__(self, report: TurnReport) -> None:
        cause = report.error.message if report.error else report.stop_reason
        super().__init__(
            f"{report.id} ended {report.status}: {cause}",
            code=report.error.code if report.error else report.stop_reason,
        )
        self.report = report
