"""How much a fleet, or one tenant, has in hand and has lately done."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal, TypeAlias

Every: TypeAlias = Literal["minute", "hour"]


@dataclass(frozen=True)
class Period:
    """The turns that ended in one minute or hour. A sub-agent counts as part of its root."""

    start: datetime
    completed: int
    incomplete: int
    failed: int
    cancelled: int
    #: From when a turn's first step was due until a worker took it. `None` if none of the turns had started.
    mean_wait_seconds: float | None
    longest_wait_seconds: float | None
    tokens: int
    #: To a millionth of a dollar, for the models that have a price.
    estimated_cost_usd: Decimal


@dataclass(frozen=True)
class Activity:
    #: How many turns have each of these statuses now, sub-agents' included.
    queued: int
    running: int
    waiting: int
    waiting_calls: int
    #: Oldest first, with none left out. The last is still going on.
    periods: list[Period]
