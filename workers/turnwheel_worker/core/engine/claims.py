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
from turnwheel_worker.tools.spec import ToolSpec

log = logging.getLogger("turnwheel.worker")

_WATCH_INTERVAL = 0.25
#: How long a thread may ignore its signal before it counts as stuck.
_STUCK_AFTER = 1.0
#: How long a call may be held up before Redis is told. A quicker one is spared two round trips.
_HELD_AFTER = 0.05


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
    #: Whether it ran a round of a cell, which now waits for its calls.
    is_round_over: bool = False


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
        #: The tool that it is to run, once that is known. Steps and cells have none.
        self.tool: ToolSpec | None = None
        #: Whether the tool's function has been entered. It does not change once the claim is stopped.
        self.entered = False
        self.needs_loop = False
        #: Whether an earlier attempt may have had an effect.
        self.is_retry = False
        self.stopped: Stopped | None = None
        self.stopped_at = 0.0
        #: Since when a hook, or a process that is starting, has kept the call from its function.
        self.held_since: float | None = None
        #: Whether its task has begun.
        self.began = False
        self._ask_to_enter: Callable[[], bool] | None = None
        self._entering = threading.Lock()
        self._concluded = threading.Lock()

    @property
    def stored_as(self) -> str:
        return f"{self.receipt_id} {self.token}"

    def answered_early(self, answer: StepGrant | CallGrant | NotGranted) -> None:
        self.early_answer, self.granted = answer, not isinstance(answer, NotGranted)

    @property
    def is_unentered(self) -> bool:
        return self.tool is not None and not self.entered

    @property
    def is_over(self) -> bool:
        return self._concluded.locked()

    def start_clock(self) -> None:
        """At the operator's hook or, if there is none, at the tool's function."""
        if self.tool and self.deadline is None:
            self.deadline = time.monotonic() + self.tool.timeout

    def require_asking(self, ask_to_enter: Callable[[], bool]) -> bool:
        """False if it is too late, since the hold is over."""
        with self._entering:
            if self.held_since is None:
                return False
            self.held_since, self._ask_to_enter = None, ask_to_enter
            return True

    def end_hold(self) -> None:
        with self._entering:
            ask, self._ask_to_enter, self.held_since = self._ask_to_enter, None, None
        if ask and not self.stopped and not ask():
            self.stop(Stopped(prose.TAKEN_OVER))

    def enter(self) -> bool:
        self.end_hold()
        with self._entering:
            if self.stopped:
                return False
            self.entered = True
        self.start_clock()
        return True

    def conclude(self) -> bool:
        """Say that the work is over. Only the first of the work itself and `stop` gets true."""
        return self._concluded.acquire(blocking=False)

    def stop(self, stopped: Stopped, *, unless_entered: bool = False) -> bool:
        # Set first, so that whoever loses to it in `conclude` can read why.
        with self._entering:
            if unless_entered and self.entered:
                return False
            if self.stopped is None:
                self.stopped, self.stopped_at = stopped, time.monotonic()
        if not self.conclude():
            return False
        self.signal.set()
        return True


class Claims:
    def __init__(
        self,
        release: Callable[[Claim], object],
        note_held: Callable[[Claim], object],
        is_loop_blocked: Callable[[], bool],
    ) -> None:
        self._held: dict[str, Claim] = {}
        self._expected: set[str] = set()
        self._release = release
        self._note_held = note_held
        self._is_loop_blocked = is_loop_blocked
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
                self.withdraw(claim, stopped)

    def withdraw(self, claim: Claim, stopped: Stopped) -> None:
        """Stop it. If its function has not been entered, Redis hears so at once, whatever holds it up."""
        if claim.is_unentered:
            self.give_up(claim, stopped, unless_entered=True)
        claim.stop(stopped)

    def give_up(self, claim: Claim, stopped: Stopped, *, unless_entered: bool = False) -> None:
        """Stop it, and tell Redis without waiting for its task, which may never come back."""
        if claim.stop(stopped, unless_entered=unless_entered):
            # On a thread of its own, since Redis may be away while other calls time out.
            threading.Thread(target=self._release, args=(claim,), daemon=True).start()

    def run(self) -> None:
        """Enforce timeouts until closed. Celery's own limits do nothing on threads."""
        pause, reported = _WATCH_INTERVAL, set[Claim]()
        while not self._closed.wait(pause):
            pause, now = _WATCH_INTERVAL, time.monotonic()
            for claim in self.live():
                if (claim.held_since or now) < now - _HELD_AFTER:
                    threading.Thread(target=self._note_held, args=(claim,), daemon=True).start()
                if claim.deadline is None or claim.tool is None:
                    continue
                if claim.deadline > now:
                    pause = min(pause, claim.deadline - now)
                    continue
                timeout = claim.tool.timeout
                self.give_up(claim, Stopped(prose.HELD_TOO_LONG % timeout, final=True), unless_entered=True)
                self.give_up(claim, Stopped(prose.TIMED_OUT % timeout, final=True))
            # A blocked loop cannot deliver a cancel, which is no fault of those that wait for one.
            stuck = {claim for claim in self.stuck() if not (claim.needs_loop and self._is_loop_blocked())}
            for claim in stuck - reported:
                log.warning(
                    "A tool ignores its signal and keeps a thread: %s. %d are stuck.",
                    claim.tool.name if claim.tool else "a step or a cell",
                    len(stuck),
                    extra={"receipt_id": claim.receipt_id},
                )
            reported = stuck

    def close(self) -> None:
        self._closed.set()

    def _new_token(self) -> str:
        return self._random.randbytes(8).hex()
