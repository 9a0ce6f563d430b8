"""What a response that is still arriving would count as, should it be cut off."""

import math
from collections.abc import Callable, Sequence

from turnwheel.catalog import Pricing
from turnwheel.plumbing.jsontext import dumps
from turnwheel.spend import Spend
from turnwheel.transcript.entries import Call
from turnwheel.usage import Usage

_CHARACTERS_PER_TOKEN = 4
#: The store gets a new estimate when the response has grown by this factor and this many characters.
_GROWTH, _LEAST_GROWTH = 1.25, 200


class Estimate:
    """For one request. `input_tokens` is our guess at its size."""

    def __init__(self, input_tokens: int, pricing: Pricing) -> None:
        #: Gives the usage that the provider has stated, once it has begun to answer.
        self.reported: Callable[[], Usage] | None = None
        self.characters = 0
        self._input_tokens = input_tokens
        self._pricing = pricing
        self._stale_at = 0.0

    def fresh(self) -> Spend | None:
        """The whole estimate, if the one last given is stale."""
        if self.reported is None or self.characters < self._stale_at:
            return None
        # One with no output in it is stale at the first character.
        self._stale_at = (
            max(self.characters * _GROWTH, self.characters + _LEAST_GROWTH) if self.characters else 1
        )
        usage = self.reported()
        return Spend.of(usage + self._missing_from(usage), self._pricing)

    def forget_last(self) -> None:
        """For when it did not reach the store."""
        self._stale_at = 0

    def unreported(self) -> Spend | None:
        """For a response that broke off: what it used beyond the provider's last word."""
        missing = self._missing_from(self.reported()) if self.reported and self.characters else Usage()
        return Spend.of(missing, self._pricing) if missing != Usage() else None

    def uncounted(self, calls: Sequence[Call]) -> Spend:
        """For a whole response that came with no usage."""
        self.characters += sum(len(call.name) + len(dumps(call.input)) for call in calls)
        return Spend.of(self._missing_from(Usage()), self._pricing)

    def _missing_from(self, usage: Usage) -> Usage:
        output_tokens = math.ceil(self.characters / _CHARACTERS_PER_TOKEN)
        return Usage(
            0 if usage.input_tokens else self._input_tokens, max(output_tokens - usage.output_tokens, 0)
        )
