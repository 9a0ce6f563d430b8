"""What the commands that inspect a fleet share."""

import re
from collections.abc import Iterable
from contextlib import closing

from turnwheel.settings import DAY, Settings
from turnwheel.store.link import Link
from turnwheel.store.partition import Partition
from turnwheel_worker.inbound.cli.common import one_line, print_table
from turnwheel_worker.store.listing import TurnSummary

UNITS = {"d": DAY, "h": 3600, "m": 60, "s": 1}

_WIDEST = 40


def connected(redis_url: str | None) -> closing[Link]:
    return closing(Partition(Settings.from_environ(redis_url=redis_url)).link("cli"))


def age(seconds: float) -> str:
    unit = next((unit for unit, length in UNITS.items() if seconds >= 2 * length), "s")
    return f"{seconds // UNITS[unit]:.0f}{unit}"


def seconds_in(text: str) -> float:
    if not (parts := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd]?)", text)):
        raise ValueError("write an age such as 90s, 15m, 2h or 7d.")
    return float(parts[1]) * UNITS[parts[2] or "s"]


def print_turns(turns: Iterable[TurnSummary]) -> None:
    print_table(
        ("TURN", "STATUS", "AGE", "MODEL", "SESSION", "STEPS", "CALLS", "REASON"),
        (
            (
                *(turn.id, turn.status, age(turn.age_seconds), one_line(turn.model, _WIDEST)),
                turn.session and one_line(turn.session, _WIDEST),
                *(turn.steps, turn.calls, turn.error_code or turn.stop_reason),
            )
            for turn in turns
        ),
    )
