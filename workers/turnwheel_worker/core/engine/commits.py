"""Committing the outcomes of calls. Those that end together share a round trip and an fsync."""

import logging
from collections.abc import Sequence
from functools import partial
from queue import SimpleQueue

from turnwheel_worker.core.engine.claims import Claim, Claims, TaskResult
from turnwheel_worker.core.engine.handovers import Handovers
from turnwheel_worker.core.engine.loop import SharedLoop
from turnwheel_worker.store.grants import CallEnding
from turnwheel_worker.store.work import WorkStore

log = logging.getLogger("turnwheel.worker")

# One script keeps Redis from everything else, so it is kept short.
_MOST_CALLS = 64
_LARGEST_BATCHED = 32 * 1024


class Committer:
    def __init__(self, store: WorkStore, claims: Claims, handovers: Handovers, loop: SharedLoop) -> None:
        self._loop = loop
        self._handovers = handovers
        self._store = store
        self._claims = claims
        self._pending: SimpleQueue[tuple[Claim, CallEnding] | None] = SimpleQueue()

    def finish(self, claim: Claim, ending: CallEnding) -> TaskResult:
        """A call that was claimed in a batch is usually committed in one."""
        # A stock Celery worker may end this process as soon as the task returns. And a task that commits
        # for itself keeps its slot, so results cannot pile up faster than Redis takes them.
        if (
            claim.early_answer is None
            or ending.size > _LARGEST_BATCHED
            or self._pending.qsize() >= _MOST_CALLS
        ):
            held = self._loop.aside(partial(self._commit, [(claim, ending)]))
            return TaskResult(ending.status if held else "unknown")
        claim.outlives_task = True
        self._pending.put((claim, ending))
        return TaskResult(ending.status)

    def run(self) -> None:
        while first := self._pending.get():
            batch = [first]
            while len(batch) < _MOST_CALLS and not self._pending.empty():
                if (another := self._pending.get()) is None:
                    self.close()
                    break
                batch.append(another)
            try:
                self._commit(batch)
            except Exception:
                log.exception(
                    "The outcomes of %d calls were not committed. They will be recovered.", len(batch)
                )
            for claim, _ in batch:
                self._claims.remove(claim)

    def close(self) -> None:
        self._pending.put(None)

    def _commit(self, endings: Sequence[tuple[Claim, CallEnding]]) -> bool:
        """Says whether every claim still held. The result of one that did not is kept as a late one."""
        with self._handovers.offered(
            (claim for claim, _ in endings), steps=len(endings), calls=_MOST_CALLS
        ) as handover:
            held = self._store.commit_calls(endings, handover)
        for (claim, ending), was_held in zip(endings, held, strict=True):
            if not was_held:
                self._store.keep_late_result(claim, ending)
        return all(held)
