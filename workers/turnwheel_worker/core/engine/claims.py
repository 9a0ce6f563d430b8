"""The receipts that this process is working on."""

import logging
import random
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from turnwheel.store.keys import is_step
from turnwheel.transcript import prose
from turnwheel_worker.plumbing.interrupt import Interrupt
from turnwheel_worker.store.grants import CallGrant, NotGranted, StepGrant

log = logging.getLogger("turnwheel.worker")

_WATCH_INTERVAL = 0.25
#: How long a thread may ignore its signal before it counts as stuck.
_STUCK_AFTER = 1.0


class Stopped(NamedTuple):
    #: Completes "the outcome is unknown: ... after it started".
    cause: str
    #: Whether the work itself had no part in it, as in a deploy.
    blameless: bool = False
    #: Whether even an idempotent tool must not be run again.
    final: bool = False


class TaskResult(NamedTuple):
    """How a task went, for Celery to report. `status` is its receipt's."""

    status: str
    #: Whether this task gave the receipt back, to be run again.
    retried: bool = False


class Claim:
    def __init__(self, receipt_id: str, token: str) -> None:
        self.receipt_id = receipt_id
        self.is_step = is_step(receipt_id)
        self.token = token
        self.signal = Interrupt()
        #: Whether Redis has granted it.
        self.granted = False
        #: Redis's answer, if the claim was made before its task began.
        self.early_answer: StepGrant | CallGrant | NotGranted | None = None
        #: Whether the committer, and not the task, lets go of it.
        self.outlives_task = False
        self.deadline: float | None = None
        self.timeout = 0.0
        #: The queue of the tool that it runs, once that has been entered.
        self.route: str | None = None
        self.stopped: Stopped | None = None
        self.stopped_at = 0.0
        self._concluded = threading.Lock()

    @property
    def stored_as(self) -> str:
        return f"{self.receipt_id} {self.token}"

    def answered_early(self, answer: StepGrant | CallGrant | NotGranted) -> None:
        self.early_answer, self.granted = answer, not isinstance(answer, NotGranted)

    def start_clock(self, timeout: float, route: str) -> None:
        self.timeout, self.route, self.deadline = timeout, route, time.monotonic() + timeout

    def conclude(self) -> bool:
        """Say that the work is over. Only the first of the work itself and `stop` gets true."""
        return self._concluded.acquire(blocking=False)

    def stop(self, stopped: Stopped) -> bool:
        # Set first, so that whoever loses to it in `conclude` can read why.
        if self.stopped is None:
            self.stopped, self.stopped_at = stopped, time.monotonic()
        if not self.conclude():
            return False
        self.signal.set()
        return True


class Claims:
    def __init__(self, on_timeout: Callable[[Claim], object]) -> None:
        self._held: dict[str, Claim] = {}
        self._expected: set[str] = set()
        self._on_timeout = on_timeout
        # Our own, since a tool may seed the global one, and asking the system would let go of the GIL.
        self._random = random.Random()
        self._closed = threading.Event()

    def add(self, receipt_id: str, *, token: str | None = None) -> Claim:
        claim = Claim(receipt_id, token or self._new_token())
        self._held[claim.token] = claim
        return claim

    def expect(self) -> str:
        """Give the start of the tokens of claims that a commit may make for this worker."""
        self._expected.add(token := self._new_token())
        return token

    def stop_expecting(self, token: str) -> None:
        self._expected.remove(token)

    def strays(self, stored: set[str]) -> set[str]:
        """Those of the claims in Redis, each "receipt token", that nothing here is working on or awaiting."""
        expected = tuple(self._expected)
        unheld = stored - {claim.stored_as for claim in self.all()}
        return {claim for claim in unheld if not claim.partition(" ")[2].startswith(expected)}

    def remove(self, claim: Claim) -> None:
        self._held.pop(claim.token, None)

    def leave_task(self, claim: Claim) -> None:
        """If the work broke off, the keeper now finds the claim without a thread and has it recovered."""
        if not claim.outlives_task:
            self.remove(claim)

    def all(self) -> list[Claim]:
        return list(self._held.values())

    def live(self) -> list[Claim]:
        """Those whose work is still wanted."""
        return [claim for claim in self.all() if not claim.signal.is_set()]

    def stuck(self) -> list[Claim]:
        """Those whose threads were told to stop, and have not."""
        since = time.monotonic() - _STUCK_AFTER
        return [claim for claim in self.all() if claim.signal.is_set() and claim.stopped_at < since]

    def stop(self, receipt_id: str, stopped: Stopped) -> None:
        for claim in self.all():
            if claim.receipt_id == receipt_id:
                claim.stop(stopped)

    def run(self) -> None:
        """Enforce timeouts until closed. Celery's own limits do nothing on threads."""
        pause, reported = _WATCH_INTERVAL, set[Claim]()
        while not self._closed.wait(pause):
            pause, now = _WATCH_INTERVAL, time.monotonic()
            for claim in self.live():
                if claim.deadline is None:
                    continue
                if claim.deadline > now:
                    pause = min(pause, claim.deadline - now)
                elif claim.stop(Stopped(prose.TIMED_OUT % claim.timeout, final=True)):
                    # On a thread of its own, since Redis may be away while other calls time out.
                    threading.Thread(target=self._on_timeout, args=(claim,), daemon=True).start()
            stuck = set(self.stuck())
            for claim in stuck - reported:
                log.warning(
                    "A tool ignores its signal and keeps a thread; %d are stuck.",
                    len(stuck),
                    extra={"receipt_id": claim.receipt_id},
                )
            reported = stuck

    def close(self) -> None:
        self._closed.set()

    def _new_token(self) -> str:
        return self._random.randbytes(8).hex()
