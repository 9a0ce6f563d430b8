"""Values as people read them. Each function is a filter of the templates, and gives plain text."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

_UNITS = ((86_400, "d"), (3_600, "h"), (60, "min"), (1, "s"))
_BEYOND_ASCII = re.compile(r"[^\t\n -~]")


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def visible(text: str) -> str:
    """Escapes what cannot be seen, such as a mark that reverses the digits after it. JSON stays JSON."""
    return _BEYOND_ASCII.sub(lambda one: one[0] if one[0].isprintable() else json.dumps(one[0])[1:-1], text)


def as_json(value: Any) -> str:
    return visible(json.dumps(value, ensure_ascii=False, indent=2))


def whole(value: Any) -> str:
    return visible(value) if isinstance(value, str) else as_json(value)


def glimpse(value: Any, width: int = 200) -> str:
    if isinstance(value, dict) and value:
        value = ", ".join(f"{name}: {json.dumps(item, ensure_ascii=False)}" for name, item in value.items())
    return visible(clip(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), width))


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    parts, left = list[str](), round(seconds)
    for size, unit in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def until(start: datetime, end: datetime | None) -> str:
    """How long something took, or has taken so far."""
    return duration(((end or datetime.now(UTC)) - start).total_seconds())


def ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return next(
        (f"{seconds // size:.0f} {unit} ago" for size, unit in _UNITS[:3] if seconds >= size), "just now"
    )


def dollars(amount: Decimal | float | None) -> str:
    if amount is None:
        return "n/a"
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:,.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


def number(count: float) -> str:
    return f"{count:,.0f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def blocker(reason: str) -> str:
    return {
        "schedule": "Scheduled for later",
        "quota": "Waiting for its tenant's other turns",
        "session": "Waiting for an earlier turn of its session",
        "worker": "Waiting for a worker that is free and can do it",
        "rate": "Waiting for its share of the model's rate",
        "provider": "Waiting for a provider that is failing",
        "archive": "Waiting for its history to come back from the archive",
        "approval": "Waiting for approval",
        "answer": "Waiting for an answer",
    }.get(reason, reason)


_ALL = (clip, visible, as_json, whole, glimpse, duration, until, ago, dollars, number, counted, blocker)
FILTERS: dict[str, Callable[..., str]] = {each.__name__: each for each in _ALL}
