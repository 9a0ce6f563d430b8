"""The settings that only workers read."""

from dataclasses import dataclass
from typing import TypeAlias

from turnwheel.plumbing.jsontext import loads
from turnwheel.settings import Settings, count, seconds, setting, switch

Rates: TypeAlias = dict[str, dict[str, float]]

_RATE_NAMES = {"requests_per_minute": "per_request", "tokens_per_minute": "per_token"}


def _rates(text: str) -> Rates:
    """Turn limits per minute into the milliseconds that one request and one token use up."""
    try:
        return {model: _intervals(model, limits) for model, limits in loads(text).items()}
    except (ValueError, TypeError, KeyError, AttributeError):
        raise ValueError(
            'JSON such as {"openai/gpt-5.5": {"requests_per_minute": 500, "tokens_per_minute": 200000}}'
        ) from None


def _intervals(model: str, limits: dict[str, float]) -> dict[str, float]:
    if "/" not in model or min(limits.values()) <= 0:
        raise ValueError(model)
    return dict.fromkeys(_RATE_NAMES.values(), 0.0) | {
        _RATE_NAMES[name]: 60_000 / limit for name, limit in limits.items()
    }


@dataclass(frozen=True)
class WorkerSettings(Settings):
    #: Whether Redis may lose its data, so that a worker need not insist on persistence.
    redis_disposable: bool = setting(False, switch)
    model_slots: int = setting(512, count)
    tool_slots: int = setting(64, count)
    #: How long a stopping worker lets its tools run. By default, the longest tool timeout.
    grace_seconds: float | None = setting(None, seconds)
    #: How long a worker that is still connected may be silent, as when a tool holds the GIL.
    freeze_seconds: float = setting(10.0, seconds)
    #: How long a provider may be silent.
    stall_seconds: float = setting(300.0, seconds)
    #: Attempts at one model response, when the provider fails and when it asks us to slow down.
    model_attempts: int = setting(5, count)
    rate_limited_attempts: int = setting(10, count)
    rate_limits: Rates | None = setting(None, _rates)
