"""Where the engine runs cells."""

import os
from collections.abc import Sequence

from turnwheel.errors import ConfigurationError
from turnwheel_worker.plumbing.interrupt import Interrupt
from turnwheel_worker.tools.codemode.cells import Cell, Finished, Journal, Round, Suspended
from turnwheel_worker.tools.codemode.limits import INTERRUPTED, Limits
from turnwheel_worker.tools.codemode.residents import Residents


class Sandbox:
    """Safe across threads and after a fork. What it keeps between rounds only saves time."""

    def __init__(self, limits: Limits | None = None) -> None:
        self._limits = limits or Limits()
        self._residents = Residents(self._limits)

    def advance(
        self, cell_id: str, round_number: int, journal: Journal, interrupt: Interrupt
    ) -> Suspended | Finished:
        """Run a round, counted from 0. It may be run again, on any worker, until it is committed.

        Nothing that the cell does raises. An interrupted round gives a failure, and can also be run again.
        """
        # Imported here, so that a worker that runs no cell never loads wasmtime.
        from turnwheel_worker.tools.codemode.resumption import Resumption

        residents = self._residents
        if residents.pid != os.getpid():
            residents = self._residents = Residents(self._limits)
        with residents.slot(interrupt) as granted:
            if not granted:
                return Finished(False, INTERRUPTED, {})
            resumption = Resumption(residents.take(cell_id), round_number, journal, interrupt, self._limits)
            outcome = None
            try:
                outcome = resumption.run()
                return outcome
            finally:
                if resumption.execution and isinstance(outcome, Suspended):
                    residents.keep(cell_id, resumption.execution)
                elif resumption.execution:
                    resumption.execution.vm.close()

    def check(self) -> None:
        """Raise `ConfigurationError` unless this machine can run a cell."""
        try:
            outcome = self.advance("check", 0, _TrivialJournal(), Interrupt())
        except Exception as error:
            raise ConfigurationError(f"Code Mode cannot start its JavaScript engine: {error}") from error
        if outcome != Finished(True, 42, {}):
            raise ConfigurationError(f"Code Mode ran a trivial cell and got {outcome}")


class _TrivialJournal:
    def cell(self) -> Cell:
        return Cell("check", "return await Promise.resolve(6 * 7)", (), {})

    def rounds(self, start: int) -> Sequence[Round]:
        return [Round(0, ())]

    def checkpoint(self) -> str:
        return ""

    def snapshot(self) -> None:
        return None
