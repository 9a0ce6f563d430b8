"""The settings that only workers read."""

from dataclasses import dataclass
from typing import TypeAlias

from turnwheel.plumbing.jsontext import loads
from turnwheel.settings import Settings, count, milliseconds, seconds, setting, switch

Rates: TypeAlias = dict[str, dict[str, float]]

_RATE_NAMES = {"requests_per_minute", "tokens_per_minute"}


def _rates(text: str) -> Rates:
    try:
        rates: Rates = loads(text)
        if all(
            "/" in model and set(each) <= _RATE_NAMES and min(each.values()) > 0
            for model, each in rates.items()
        ):
            return rates
    except (ValueError, TypeError, AttributeError):
        pass
    raise ValueError(
        'JSON such as {"openai/gpt-5.5": {"requests_per_minute": 500, "tokens_per_minute": 200000}}'
    )


@dataclass(frozen=True)
class WorkerSettings(Settings):
    #: Whether Redis may lose its data, so that a worker need not insist on persistence.
    redis_disposable: bool = setting(False, switch)
    model_slots: int = setting(512, count)
    tool_slots: int = setting(64, count)
    #: How long a stopping worker lets its tools run. By default, the longest tool timeout.
    grace_seconds: float | None = setting(None, seconds)
    #: How long a worker that is still connected may be silent, as when it is stopped or deadlocked.
    freeze_seconds: float = setting(10.0, seconds)
    #: How long a provider may be silent.
    stall_seconds: float = setting(300.0, seconds)
    #: Attempts at one response, for each kind of failure that is billed or is the request's own fault.
    model_attempts: int = setting(5, count)
    rate_limits: Rates | None = setting(None, _rates)

    #: PostgreSQL or SQLite, where ended turns and idle sessions go.
    archive_url: str | None = setting(None, str, secret=True)
    archive_password: str | None = setting(None, str, secret=True)
    # Part of the fleet's policy.
    archive_after_seconds: float = setting(300.0, seconds)
    archive_retention_seconds: float = setting(0.0, seconds)

    def _policy_values(self) -> dict[str, int]:
        names = ("archive_after_seconds", "archive_retention_seconds") if self.archive_url else ()
        return super()._policy_values() | {name: milliseconds(getattr(self, name)) for name in names}
