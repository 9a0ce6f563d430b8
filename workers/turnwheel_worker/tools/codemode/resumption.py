"""One round of one cell: bring a VM up to date by the cheapest route, then run the round."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from turnwheel_worker.plumbing.interrupt import Interrupt
from turnwheel_worker.tools.codemode import results, snapshots
from turnwheel_worker.tools.codemode.cells import Finished, Journal, Round, Suspended
from turnwheel_worker.tools.codemode.execution import Diverged, Execution, Position, fingerprint
from turnwheel_worker.tools.codemode.limits import INTERRUPTED, CellStopped, Limits
from turnwheel_worker.tools.codemode.preludes import Edition
from turnwheel_worker.tools.codemode.snapshots import Checkpoint
from turnwheel_worker.tools.codemode.vm import OutOfTime, Vm

#: A round that kept within its time once must not fail on a slower worker.
_REPLAY_ALLOWANCE = 3

_DIVERGED = (
    "The cell could not be resumed: when replayed on another worker, it made different tool calls than "
    "before. Its earlier calls did run, so check their effects before repeating any."
)


class Resumption:
    """Owns `execution` until its caller keeps or closes it."""

    def __init__(
        self, cached: Execution | None, number: int, journal: Journal, interrupt: Interrupt, limits: Limits
    ) -> None:
        self.execution = cached
        self._number = number
        self._journal = journal
        self._interrupt = interrupt
        self._limits = limits
        self._replayed_us = 0

    def run(self) -> Suspended | Finished:
        try:
            checkpoint = Checkpoint.parse(self._journal.checkpoint())
            return self._run_round(*self._catch_up(checkpoint), checkpoint)
        except Diverged:
            return Finished(False, _DIVERGED, {})
        except CellStopped as stop:
            message = str(stop)
        except OutOfTime:
            message = INTERRUPTED if self._interrupt.is_set() else self._out_of_time()
        except MemoryError:
            message = results.out_of_memory(self._limits.memory_bytes)
        output = self.execution.vm.output() if self.execution else ""
        return Finished(False, results.failure(message, output), {})

    def _catch_up(self, checkpoint: Checkpoint) -> tuple[Execution, Round]:
        cached = self.execution
        if cached and checkpoint.saved_us - cached.spent_us > snapshots.cost_us(cached):
            self._use_snapshot(cached.vm.template.edition, ahead_of=cached.position.rounds)
        if self.execution and (current := self._replay(self.execution, checkpoint)):
            return self.execution, current
        if checkpoint.edition == Edition.CURRENT:
            return self._rebuild(Edition.CURRENT, checkpoint)
        # A cell that 0.1 began moves to today's behaviour, if that would have made the same calls so far.
        with suppress(Diverged, CellStopped, OutOfTime, MemoryError):
            return self._rebuild(Edition.CURRENT, checkpoint)
        return self._rebuild(Edition.V0_1, checkpoint)

    def _rebuild(self, edition: Edition, checkpoint: Checkpoint) -> tuple[Execution, Round]:
        restored = self._use_snapshot(edition, ahead_of=0) if checkpoint.saved_us else None
        if restored and (current := self._replay(restored, checkpoint)):
            return restored, current
        fresh = self._adopt(Execution(Vm(edition, self._limits.memory_bytes), Position()))
        if current := self._replay(fresh, checkpoint):
            return fresh, current
        raise Diverged

    def _use_snapshot(self, edition: Edition, ahead_of: int) -> Execution | None:
        saved = self._journal.snapshot()
        if saved is None or not ahead_of < saved[0] <= self._number:
            return None
        restored = snapshots.restore(saved[1], edition, self._limits.memory_bytes)
        return restored and self._adopt(restored)

    def _adopt(self, execution: Execution) -> Execution:
        if self.execution:
            self.execution.vm.close()
        self.execution = execution
        return execution

    def _replay(self, execution: Execution, checkpoint: Checkpoint) -> Round | None:
        """Run the rounds that `execution` missed. Returns the current one, unless its past is another."""
        rounds = self._rounds_after(execution.position)
        if not rounds:
            return None
        for missed in rounds[:-1]:
            started = _cpu_us()
            try:
                self._run(execution, missed, self._limits.compute_seconds * _REPLAY_ALLOWANCE)
            except Diverged:
                return None
            self._replayed_us += _cpu_us() - started
            if not execution.waiting:
                return None
        return rounds[-1] if execution.position.calls_digest == checkpoint.calls_digest else None

    def _rounds_after(self, position: Position) -> Sequence[Round]:
        if position.rounds == 0:
            return self._journal.rounds(0)
        if position.rounds > self._number:
            return ()
        # The last round that it ran may have lost to another version. Those before it were committed.
        last, *later = self._journal.rounds(position.rounds - 1)
        return later if fingerprint(last) == position.last_round else ()

    def _run(self, execution: Execution, round_: Round, seconds: float) -> list[tuple[str, bytes]]:
        with execution.vm.template.wasm.watching(self._interrupt, seconds):
            return execution.run(round_, self._journal)

    def _run_round(
        self, execution: Execution, current: Round, checkpoint: Checkpoint
    ) -> Suspended | Finished:
        started = _cpu_us()
        calls = self._run(execution, current, self._limits.compute_seconds - checkpoint.since_call_us / 1e6)
        if not execution.waiting:
            with execution.vm.template.wasm.watching(self._interrupt, self._limits.compute_seconds):
                return execution.finish(self._journal)

        checkpoint = checkpoint.after(execution, _cpu_us() - started, called=bool(calls))
        execution.spent_us = checkpoint.spent_us
        nested = execution.numbered(calls)
        snapshot = None
        # A long replay means that the latest snapshot was missing or unusable.
        if max(checkpoint.spent_us - checkpoint.saved_us, self._replayed_us // 2) > snapshots.cost_us(
            execution
        ):
            snapshot = snapshots.take(execution)
            checkpoint = replace(checkpoint, saved_us=checkpoint.spent_us)
        return Suspended(nested, execution.position.timer_due_ms, snapshot, str(checkpoint))

    def _out_of_time(self) -> str:
        return (
            f"The cell computed for more than {self._limits.compute_seconds:g} s without calling a tool. "
            "Look for an endless loop or a slow regular expression. The clock advances only across `await`."
        )


def _cpu_us() -> int:
    return time.thread_time_ns() // 1000
