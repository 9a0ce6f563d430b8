"""The fleet's periods as bar charts, in hundredths of the plot."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from turnwheel.activity import Period
from turnwheel_worker.inbound.gateway.console.wording import dollars, duration, number

_BAR_SHARE = 0.72


@dataclass(frozen=True)
class Totals:
    """Of one or more neighbouring periods."""

    periods: Sequence[Period]

    @property
    def start(self) -> datetime:
        return self.periods[0].start

    def sum(self, name: str) -> float:
        return float(sum(getattr(period, name) for period in self.periods))

    @property
    def ended(self) -> float:
        return sum(map(self.sum, ("completed", "incomplete", "failed", "cancelled")))

    @property
    def mean_wait(self) -> float:
        waits = [(each.mean_wait_seconds, Totals([each]).ended) for each in self.periods]
        known = [(wait, count) for wait, count in waits if wait is not None]
        return sum(wait * count for wait, count in known) / sum(count for _, count in known) if known else 0

    @property
    def longest_wait(self) -> float:
        return max(period.longest_wait_seconds or 0 for period in self.periods)


class Column(NamedTuple):
    start: datetime
    left: float
    #: Each one's series and height. The tallest is first, so that the others are drawn over it.
    bars: list[tuple[str, float]]
    values: list[str]


class Chart(NamedTuple):
    title: str
    headline: str
    detail: str
    series: list[str]
    #: The values at its top and its middle.
    marks: list[str]
    width: float
    columns: list[Column]


def charts(periods: Sequence[Period], per_column: int) -> list[Chart]:
    groups = [Totals(periods[first : first + per_column]) for first in range(0, len(periods), per_column)]
    whole = Totals(periods)

    def sums(*names: str) -> dict[str, list[float]]:
        return {name: [group.sum(name) for group in groups] for name in names}

    def chart(
        title: str,
        headline: str,
        detail: str,
        series: Mapping[str, list[float]],
        word: Callable[[float], str] = number,
        least: float = 2,
        is_stacked: bool = True,
    ) -> Chart:
        rows = list(zip(*series.values(), strict=True))
        tops = [[sum(row[: end + 1]) for end in range(len(row))] if is_stacked else list(row) for row in rows]
        top, pitch = _round_above(max(least, *map(max, tops))), 100 / len(groups)
        columns = []
        for position, (group, row, heights) in enumerate(zip(groups, rows, tops, strict=True)):
            drawn = zip(series, row, heights, strict=True)
            bars = [(name, round(max(100 * height / top, 1), 2)) for name, value, height in drawn if value]
            columns.append(Column(group.start, round(position * pitch, 2), bars[::-1], list(map(word, row))))
        marks = [re.sub(r"\.00$|(?<=\.\d\d)00$", "", word(value)) for value in (top, top / 2)]
        return Chart(title, headline, detail, list(series), marks, round(pitch * _BAR_SHARE, 2), columns)

    stopped, cost = whole.sum("failed") + whole.sum("incomplete"), "estimated_cost_usd"
    waits = {"mean": [each.mean_wait for each in groups], "longest": [each.longest_wait for each in groups]}
    ending = sums("completed", "cancelled", "incomplete", "failed")
    return [
        chart("Throughput", number(whole.ended), "turns ended", ending),
        chart(
            "Failures",
            f"{stopped / (whole.ended or 1):.1%}",
            f"{number(stopped)} failed or hit a limit",
            sums("failed", "incomplete"),
        ),
        chart(
            "Waits", duration(whole.mean_wait), "on average for a first step", waits, duration, 0.01, False
        ),
        chart(
            "Spend",
            dollars(whole.sum(cost)),
            f"{number(whole.sum('tokens'))} tokens, at list prices",
            {"cost": sums(cost)[cost]},
            dollars,
            0.01,
        ),
    ]


def _round_above(value: float) -> float:
    """A round number whose half is round too."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= value)
