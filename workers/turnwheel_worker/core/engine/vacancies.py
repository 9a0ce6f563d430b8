"""Letting a commit bring back the work that follows it, which saves that work a pop and a claim."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

from turnwheel.store.keys import STEPS_QUEUE, TOOLS_QUEUE
from turnwheel_worker.core.engine.claims import Claim, Claims
from turnwheel_worker.store.grants import Refusal, StepGrant, Vacancy, turn_of


class Slots(Protocol):
    """A worker's threads."""

    def reserve(self, wanted: Mapping[str, int]) -> dict[str, int]:
        """Set aside some free slots, by queue."""

    def fill(self, reserved: Mapping[str, int], claimed: list[tuple[bytes, Claim]]) -> None:
        """Start these messages in the reserved slots, and free the rest."""


class Vacancies:
    def __init__(self, worker: str, claims: Claims) -> None:
        self._worker = worker
        self._claims = claims
        #: Set by a worker that counts its own slots. A stock Celery worker pops every message itself.
        self.slots: Slots | None = None
        #: How many entries of a turn's history this worker has at hand.
        self.known_entries: Callable[[str], int | None] = lambda turn_id: None

    @contextmanager
    def offered(
        self, committing: Iterable[Claim], *, steps: int = 0, calls: int = 0
    ) -> Iterator[Vacancy | None]:
        """Around a commit of these claims, which may lead to so many steps and calls."""
        slots = self.slots
        if slots is None or not (reserved := slots.reserve({STEPS_QUEUE: steps, TOOLS_QUEUE: calls})):
            yield None
            return
        turns = {turn_of(claim.receipt_id) for claim in committing}
        known = {turn_id: count for turn_id in turns if (count := self.known_entries(turn_id))}
        vacancy = Vacancy(self._worker, self._claims.expect(), reserved, known)
        try:
            yield vacancy
        finally:
            claimed = []
            for message, receipt_id, token, answer in vacancy.handed:
                # A refusal here is a step that must wait for its model's rate.
                claim = self._claims.add(
                    receipt_id, is_step=isinstance(answer, StepGrant | Refusal), token=token
                )
                claim.answered_early(answer)
                claimed.append((message, claim))
            self._claims.stop_expecting(vacancy.token)
            slots.fill(reserved, claimed)
