"""What the image and PDF readers share: a bound on their work, and their way of refusing."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager

MAX_CPU_SECONDS = 5.0


class Unusable(Exception):
    """The file is refused. Whoever knows where it came from adds the path."""

    def __init__(self, reason: str, code: str = "invalid_media") -> None:
        super().__init__(reason)
        self.code = code


class _OutOfTime(BaseException):
    """Not an `Exception`, since parsers that repair files catch those and carry on."""


class _MeteredStream(io.BytesIO):
    def __init__(self, data: bytes, cpu_seconds: float) -> None:
        super().__init__(data)
        # This thread's CPU time, so that a busy host never turns a good file into a refused one.
        self._deadline = time.thread_time() + cpu_seconds

    def read(self, size: int | None = -1, /) -> bytes:
        if time.thread_time() >= self._deadline:
            raise _OutOfTime
        return super().read(size)


@contextmanager
def reading(data: bytes, kind: str, cpu_seconds: float | None = None) -> Iterator[io.BytesIO]:
    """Give a parser a stream, and turn whatever it makes of a bad file into a refusal."""
    try:
        yield _MeteredStream(data, cpu_seconds or MAX_CPU_SECONDS)
    except _OutOfTime:
        raise too_complex(kind) from None
    except Unusable:
        raise
    except Exception as error:
        raise Unusable(f"the {kind} is damaged or truncated ({str(error)[:120]!r})") from error


def truncated(kind: str) -> Unusable:
    return Unusable(f"the {kind} is truncated: it stops before its end; copy or export it again")


def too_complex(kind: str) -> Unusable:
    return Unusable(f"the {kind} is too complex to check; export it again", "limit_exceeded")
