"""A cell's event loop: it feeds rounds to a VM, and gathers the calls that the cell makes."""

import hashlib
from dataclasses import dataclass

from turnwheel.plumbing.jsontext import dumps
from turnwheel_worker.tools.codemode import messages, results
from turnwheel_worker.tools.codemode.cells import Cell, Finished, Journal, NestedCall, Round
from turnwheel_worker.tools.codemode.limits import (
    DAMAGED,
    MAX_CALLS,
    MAX_GROUP_BYTES,
    MAX_NAME_CHARS,
    MAX_SLEEPS,
    MAX_STORE_BYTES,
    CellStopped,
)
from turnwheel_worker.tools.codemode.lookahead import Endless, last_effect_ms
from turnwheel_worker.tools.codemode.reports import Report, read_data, read_text
from turnwheel_worker.tools.codemode.vm import Vm

_STUCK = (
    "The cell awaits a promise that can never settle: no tool call or timer is pending. "
    "Check that every promise you create is resolved or rejected."
)
_ENDLESS = (
    f"The code ended, but its timers would still be firing after {MAX_SLEEPS} more waits. "
    "Clear every setInterval, and give every loop that sleeps a way out."
)


class Diverged(Exception):
    """The cell did not do what the journal says it did."""


@dataclass
class Position:
    """The host's half of a cell's state. The VM's memory is the other."""

    rounds: int = 0
    #: Tells the last round run from another version of it.
    last_round: str = ""
    now_ms: int = 0
    timer_due_ms: int | None = None
    calls_made: int = 0
    calls_settled: int = 0
    calls_digest: str = ""
    sleeps: int = 0
    #: As in the last report.
    effects: int | None = None
    #: Once the code has returned: timers up to this time are known to be worth waiting for.
    needed_until_ms: int = 0


def fingerprint(round_: Round) -> str:
    digest = hashlib.sha256(b"%d" % round_.now_ms)
    for settled in round_.settlements:
        digest.update(b"\n%d %d %d " % (settled.index, settled.ok, settled.at_ms))
        digest.update(settled.result)
    return digest.hexdigest()


class Execution:
    def __init__(self, vm: Vm, position: Position) -> None:
        self.vm = vm
        self.position = position
        #: The digest's running cost at this position.
        self.spent_us = 0
        self._calls: list[tuple[str, bytes]] = []
        self._failure: str | None = None

    @property
    def waiting(self) -> bool:
        """Whether the cell needs another round."""
        at = self.position
        return at.calls_made > at.calls_settled or at.timer_due_ms is not None

    def run(self, round_: Round, journal: Journal) -> list[tuple[str, bytes]]:
        """Run the next round, and return the name and JSON input of each call made in it."""
        at, edition = self.position, self.vm.template.edition
        answered = sorted(settled.index for settled in round_.settlements)
        if answered != list(range(at.calls_settled + 1, at.calls_made + 1)):
            raise Diverged
        # The clock stands still within a round, and never runs back.
        at.now_ms = max(at.now_ms, round_.now_ms)
        if at.rounds == 0:
            self._deliver("begin", messages.opening(journal.cell(), edition))
        for settled in round_.settlements:
            self._fire_timers(min(settled.at_ms, at.now_ms))
            self._deliver("resolve" if settled.ok else "reject", messages.settlement(settled, edition))
        self._fire_timers(at.now_ms)
        if not self._calls:
            self._drop_idle_timers()

        calls, self._calls = self._calls, []
        self._account(round_, calls)
        return calls

    def numbered(self, calls: list[tuple[str, bytes]]) -> list[NestedCall]:
        """The calls of the round just run, for the engine."""
        return [
            NestedCall(index, name, read_data(raw, f"The input of tools.{name}"))
            for index, (name, raw) in enumerate(calls, self.position.calls_settled + 1)
        ]

    def finish(self, journal: Journal) -> Finished:
        records = self._send("close", dumps(self._failure)).records
        if not records:
            raise CellStopped(DAMAGED)
        (outcome, ending), *changes = records
        writes = {key: value or None for key, value in changes}
        if writes:
            _check_writes(writes, journal.cell())
        if outcome == "returned":
            return Finished(True, results.success(ending, self.vm.output()), writes)
        thrown, _, stack = read_text(ending).rpartition("\0") if outcome == "threw" else (_STUCK, "", "")
        # With no room even for an Error, QuickJS throws null or drops the job that would have gone on.
        if thrown == "InternalError: out of memory" or (
            thrown in ("Uncaught null", _STUCK) and self.vm.nearly_full
        ):
            thrown = results.out_of_memory(self.vm.memory_bytes)
        message = results.explain_exception(thrown, stack, journal.cell().code)
        return Finished(False, results.failure(message, self.vm.output()), writes)

    def _fire_timers(self, until_ms: int) -> None:
        while (due := self.position.timer_due_ms) is not None and due <= until_ms:
            self._deliver("timer", b"null")

    def _drop_idle_timers(self) -> None:
        """After the code has returned, wait only for timers that will do something."""
        at = self.position
        if at.effects is None or at.timer_due_ms is None or at.timer_due_ms <= at.needed_until_ms:
            return
        try:
            at.needed_until_ms = last_effect_ms(self.vm, at.rounds, at.timer_due_ms, at.effects)
        except Endless:
            self._failure = _ENDLESS
        if at.timer_due_ms > at.needed_until_ms:
            at.timer_due_ms = None

    def _deliver(self, kind: str, body: bytes) -> None:
        report = self._send(kind, body)
        self.position.timer_due_ms, self.position.effects = report.timer_due_ms, report.effects
        self._calls += report.records

    def _send(self, kind: str, body: bytes) -> Report:
        return messages.send(self.vm, kind, self.position.rounds, self.position.now_ms, body)

    def _account(self, round_: Round, calls: list[tuple[str, bytes]]) -> None:
        at = self.position
        at.rounds += 1
        at.last_round = fingerprint(round_)
        at.calls_settled = at.calls_made
        at.calls_made += len(calls)
        # The prelude refuses all of these, unless the cell has subverted it.
        if (
            at.calls_made > MAX_CALLS
            or sum(len(raw) for _, raw in calls) > MAX_GROUP_BYTES
            or any(len(name) > MAX_NAME_CHARS for name, _ in calls)
        ):
            raise CellStopped(DAMAGED)
        digest = hashlib.sha256(at.calls_digest.encode())
        for name, raw in calls:
            digest.update(dumps(name) + raw)
        at.calls_digest = digest.hexdigest()[:32]
        if self.waiting and not calls:
            at.sleeps += 1
            if at.sleeps > MAX_SLEEPS:
                raise CellStopped(f"The cell waited on timers more than {MAX_SLEEPS} times.")


def _check_writes(writes: dict[str, bytes | None], cell: Cell) -> None:
    after = {**cell.stored, **writes}
    if sum(len(key.encode()) + len(value) for key, value in after.items() if value) > MAX_STORE_BYTES:
        raise CellStopped(DAMAGED)
    for value in filter(None, writes.values()):
        read_data(value, "A stored value")
