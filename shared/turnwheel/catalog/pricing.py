"""List prices, and the estimate of what a response cost."""

import datetime
from decimal import Context, Decimal, localcontext
from typing import Literal, Self

from pydantic import StrictStr, model_validator

from turnwheel.schemas.fields import Count, Dollars, Frozen, refusal
from turnwheel.usage import Usage

# Our own context, since the host's may round; no rate times a token count comes near this many digits.
EXACT = Context(prec=80)


class Rates(Frozen):
    """US dollars for a million tokens. Cached tokens without a rate of their own cost as much as input."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class Tier(Rates):
    """The rates for the whole of a request whose input is longer than `above_input_tokens`."""

    above_input_tokens: Count


class Pricing(Frozen):
    """`priced` has rates, `unpriced` is known to have none, and `unknown` is not in the catalog."""

    status: Literal["priced", "unpriced", "unknown"]
    source: StrictStr | None = None
    date: datetime.date | None = None
    rates: Rates | None = None
    tiers: tuple[Tier, ...] = ()
    #: US dollars for a thousand of the provider's own searches.
    web_searches: Dollars | None = None

    @model_validator(mode="after")
    def _rates_suit_status(self) -> Self:
        if (self.status == "priced") != (self.rates is not None):
            raise refusal("invalid_value", 'the status "priced" needs `rates`, and no other takes them')
        return self

    def cost(self, usage: Usage) -> Decimal | None:
        """The list price of one response. Tiers apply by request, so never pass a turn's total."""
        if self.rates is None:
            return None
        reached = (tier for tier in self.tiers if usage.input_tokens > tier.above_input_tokens)
        rates = max(reached, key=lambda tier: tier.above_input_tokens, default=None) or self.rates
        uncached = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        with localcontext(EXACT):
            return (
                uncached * rates.input
                + usage.cache_read_tokens * (rates.input if rates.cache_read is None else rates.cache_read)
                + usage.cache_write_tokens * (rates.input if rates.cache_write is None else rates.cache_write)
                + usage.output_tokens * rates.output
                + usage.web_searches * (self.web_searches or 0) * 1000
            ) / 1_000_000
