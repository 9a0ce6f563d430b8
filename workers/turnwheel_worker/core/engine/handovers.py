"""Letting a commit bring back the work that follows it, which saves that work a pop and a claim."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from turnwheel.store.keys import STEPS_QUEUE, TOOLS_QUEUE, turn_of
from turnwheel_worker.core.engine.claims import Claim, Claims
from turnwheel_worker.store.grants import Handover, PlannedCall


class Slots(Protocol):
    """A worker's threads."""

    def reserve(self, wanted: Mapping[str, int]) -> dict[str, int]:
        """Set aside some free slots, by queue."""

    def fill(self, reserved: Mapping[str, int], claimed: list[tuple[bytes, Claim]]) -> None:
        """Start these messages in the reserved slots, and free the rest."""


class Handovers:
    def __init__(self, claims: Claims) -> None:
        self._claims = claims
        #: Set by a worker that counts its own slots. A stock Celery worker pops every message itself.
        self.slots: Slots | None = None
        #: The position up to which this worker has a turn's transcript at hand.
        self.known_until: Callable[[str], int | None] = lambda turn_id: None

    def for_calls(
        self, claim: Claim, calls: Sequence[PlannedCall]
    ) -> AbstractContextManager[Handover | None]:
        """Around the commit that makes these calls. A sub-agent's begins with a step."""
        children = sum(call.child is not None for call in calls)
        return self.offered([claim], steps=children, calls=len(calls) - children)

    @contextmanager
    def offered(
        self, committing: Iterable[Claim], *, steps: int = 0, calls: int = 0, parent: str | None = None
    ) -> Iterator[Handover | None]:
        """Around a commit of these claims, which may lead to so many steps and calls, the `parent`'s too."""
        slots = self.slots
        if slots is None or not (reserved := slots.reserve({STEPS_QUEUE: steps, TOOLS_QUEUE: calls})):
            yield None
            return
        turns = {turn_of(claim.receipt_id) for claim in committing}
        if parent:
            turns.add(parent)
        known = {turn_id: count for turn_id in turns if (count := self.known_until(turn_id))}
        handover = Handover(self._claims.expect(), reserved, known)
        try:
            yield handover
        finally:
            claimed = []
            for message, receipt_id, token, answer in handover.handed:
                claim = self._claims.add(receipt_id, token=token)
                claim.answered_early(answer)
                claimed.append((message, claim))
            self._claims.stop_expecting(handover.token)
            slots.fill(reserved, claimed)
