"""What a turn has done so far. Each step's commit stores it whole, and reports are read from it."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

from turnwheel.catalog.pricing import EXACT, Pricing
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.usage import Usage

_NO_USAGE = Usage()


@dataclass(frozen=True)
class Progress:
    #: The digest of the tools that the turn began with.
    toolset: str
    #: `None` once a model without a price has answered.
    cost: Decimal | None
    usage: Usage = _NO_USAGE
    steps: int = 0
    #: Failed attempts at the present step.
    failures: int = 0
    text: str = ""
    output: JsonObject | None = None
    citations: tuple[JsonObject, ...] = ()
    reviewed: bool = False

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        fields = loads(stored)
        fields["cost"] = None if fields["cost"] is None else Decimal(fields["cost"])
        fields["usage"] = Usage(**fields["usage"])
        fields["citations"] = tuple(fields["citations"])
        return cls(**fields)

    def encode(self) -> bytes:
        cost = None if self.cost is None else f"{self.cost:f}"
        return dumps({**vars(self), "cost": cost, "usage": vars(self.usage)})

    def charged(self, usage: Usage, pricing: Pricing) -> Self:
        price = pricing.cost(usage)
        cost = None if price is None or self.cost is None else EXACT.add(self.cost, price)
        return replace(self, usage=self.usage + usage, cost=cost)
