"""What the commands that inspect a fleet share."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.settings import DAY
from turnwheel.store.listing import ListedTurn
from turnwheel_worker.inbound.cli.common import one_line, print_table
from turnwheel_worker.inbound.cli.wording import dollars

UNITS = {"d": DAY, "h": 3600, "m": 60, "s": 1}

_WIDEST = 40
_NOT_SUMMARIZED = ("text", "output", "citations")
_SHOWN_IF_USED = ("TENANT", "LABELS")


def age(seconds: float) -> str:
    unit = next((unit for unit, length in UNITS.items() if seconds >= 2 * length), "s")
    return f"{seconds // UNITS[unit]:.0f}{unit}"


def seconds_in(text: str) -> float:
    if not (parts := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd]?)", text)):
        raise ValueError("write an age such as 90s, 15m, 2h or 7d.")
    return float(parts[1]) * UNITS[parts[2] or "s"]


def moment_in(text: str) -> datetime:
    """An age, or a time, which is in UTC unless it says otherwise."""
    try:
        # An age needs its unit here, or a year or a date such as 20270131 would be taken for seconds.
        if text.endswith(tuple(UNITS)):
            return datetime.now(UTC) - timedelta(seconds=seconds_in(text))
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError("write an age such as 15m or 2h, or a time such as 2027-01-31T09:30.") from None


def summary(turn: ListedTurn) -> JsonObject:
    report = turn.report
    fields = {name: value for name, value in vars(report).items() if name not in _NOT_SUMMARIZED}
    counts = {"steps": turn.steps, "calls": turn.calls, "age_seconds": turn.age_seconds}
    return {**fields, "error_code": report.error and report.error.code, **counts}


def print_turns(turns: Sequence[ListedTurn]) -> None:
    rows = [_columns(turn) for turn in turns]
    headers = [name for name in rows[0] if name not in _SHOWN_IF_USED or any(row[name] for row in rows)]
    print_table(headers, ([row[name] for name in headers] for row in rows))


def _columns(turn: ListedTurn) -> dict[str, object]:
    report = turn.report
    return {
        "TURN": report.id,
        "STATUS": report.status,
        "AGE": age(turn.age_seconds),
        "MODEL": one_line(report.model, _WIDEST),
        "TENANT": report.tenant and one_line(report.tenant, _WIDEST),
        "SESSION": report.session and one_line(report.session, _WIDEST),
        "STEPS": turn.steps,
        "CALLS": turn.calls,
        "COST": dollars(report.estimated_cost_usd),
        "REASON": report.error.code if report.error else report.stop_reason,
        "LABELS": one_line(" ".join(map("=".join, report.labels.items())), 2 * _WIDEST) or None,
    }
