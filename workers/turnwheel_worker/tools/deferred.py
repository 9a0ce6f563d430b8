"""What a tool returns when its result is to come from elsewhere."""

from turnwheel.errors import ConfigurationError
from turnwheel.schemas.fields import MAX_SECONDS


class Deferred:
    """The tool has started a job. Its call waits for `turn.answer(receipt_id, result)`, and holds no slot.

    With no answer in `timeout` seconds, or else the turn's `waiting_timeout_seconds`, it is `unknown`.
    """

    __slots__ = ("timeout",)

    def __init__(self, timeout: float | None = None) -> None:
        is_a_number = isinstance(timeout, int | float) and not isinstance(timeout, bool)
        if timeout is not None and not (is_a_number and 0 < timeout <= MAX_SECONDS):
            # The model may read this, and must not take the job for one that never started.
            raise ConfigurationError(
                f"The tool ran, but Deferred's timeout must be up to a year in seconds, not {timeout!r}."
            )
        self.timeout = timeout

    def __repr__(self) -> str:
        return f"Deferred(timeout={self.timeout!r})"
