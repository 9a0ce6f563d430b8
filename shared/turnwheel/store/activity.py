"""Reading the counts that `lua/lib/activity.lua` keeps."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from turnwheel.activity import Activity, Every, Period
from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import loads
from turnwheel.store.link import Link
from turnwheel.store.records import moment
from turnwheel.store.scripts import Script

_READ_ACTIVITY = Script("read_activity")
_MILLISECONDS_IN = {"minute": 60_000, "hour": 3_600_000}
_MOST_PERIODS = {"minute": 120, "hour": 31 * 24}


class _Row(NamedTuple):
    completed: int = 0
    incomplete: int = 0
    failed: int = 0
    cancelled: int = 0
    started: int = 0
    total_wait: int = 0
    longest_wait: int = 0
    tokens: int = 0
    micro_usd: float = 0


def read_activity(links: Sequence[Link], tenant: str | None, every: Every, periods: int) -> Activity:
    """The sum over these partitions."""
    if every not in tuple(_MOST_PERIODS):
        raise AdmissionError("invalid_value", "every", "must be minute or hour")
    if type(periods) is not int or not 0 <= periods <= _MOST_PERIODS[every]:
        raise AdmissionError("invalid_value", "periods", f"must be from 0 to {_MOST_PERIODS[every]}")
    replies = [link.run(_READ_ACTIVITY, tenant=tenant, every=every, periods=periods) for link in links]
    counts, presents, pages = zip(*replies, strict=True)
    rows = defaultdict(list)
    for fields in (fields for partition in pages for fields in partition):
        for number, row in zip(fields[::2], fields[1::2], strict=True):
            rows[int(number)].append(_Row(*loads(row)))
    queued, running, waiting, waiting_calls = map(sum, zip(*counts, strict=True))
    numbers = range(max(presents) - periods + 1, max(presents) + 1)
    found = [_period(number * _MILLISECONDS_IN[every], rows[number]) for number in numbers]
    return Activity(queued, running, waiting, waiting_calls, found)


def _period(start: int, rows: list[_Row]) -> Period:
    total = _Row(*map(sum, zip(*rows, strict=True)))
    return Period(
        start=moment(start),
        completed=total.completed,
        incomplete=total.incomplete,
        failed=total.failed,
        cancelled=total.cancelled,
        mean_wait_seconds=total.total_wait / total.started / 1000 if total.started else None,
        longest_wait_seconds=max(row.longest_wait for row in rows) / 1000 if total.started else None,
        tokens=int(total.tokens),
        estimated_cost_usd=Decimal(round(total.micro_usd)).scaleb(-6),
    )
