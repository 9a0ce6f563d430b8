"""What model responses have used and cost, and the whole-number counters that the store adds it up in."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal
from typing import Self

from turnwheel.catalog.pricing import EXACT, Pricing
from turnwheel.usage import Usage

# A cost is two counters, because Lua's JSON keeps only 14 digits of a number.
_DIGITS = 15
_FEMTOS_IN_A_MICRO = 10**9


def in_micros(dollars: Decimal | None) -> int | None:
    return None if dollars is None else math.ceil(EXACT.scaleb(dollars, 6))


@dataclass(frozen=True)
class Spend:
    usage: Usage = Usage()
    #: In US dollars. `None` once a model without a price has answered.
    cost: Decimal | None = Decimal(0)

    @classmethod
    def of(cls, usage: Usage, pricing: Pricing) -> Self:
        """For one response."""
        return cls(usage, pricing.cost(usage))

    @classmethod
    def from_counters(cls, *accounts: Mapping[str, float] | None) -> Self:
        """The sum of these accounts."""
        counts: dict[str, int] = {}
        for account in accounts:
            for name, count in (account or {}).items():
                counts[name] = counts.get(name, 0) + int(count)
        femtos = counts.pop("micro_usd", 0) * _FEMTOS_IN_A_MICRO + counts.pop("femto_usd", 0)
        is_unpriced = counts.pop("unpriced", 0)
        return cls(Usage(**counts), None if is_unpriced else EXACT.divide(femtos, 10**_DIGITS))

    @property
    def counters(self) -> dict[str, int]:
        counts = vars(self.usage).copy()
        if self.cost is None:
            counts["unpriced"] = 1
        else:
            femtos = int(EXACT.scaleb(self.cost, _DIGITS).to_integral_value(ROUND_CEILING))
            counts["micro_usd"], counts["femto_usd"] = divmod(femtos, _FEMTOS_IN_A_MICRO)
        return {name: count for name, count in counts.items() if count}

    def __add__(self, other: "Spend") -> "Spend":
        cost = None if self.cost is None or other.cost is None else EXACT.add(self.cost, other.cost)
        return Spend(self.usage + other.usage, cost)


@dataclass(frozen=True)
class DailySpend:
    """What one tenant's turns used of one model on one day, by UTC. The other fields are a report's."""

    day: datetime.date
    model: str
    usage: Usage
    interrupted_usage: Usage
    estimated_cost_usd: Decimal | None
