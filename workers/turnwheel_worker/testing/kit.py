"""What the `turnwheel` fixture gives a test."""

import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

from turnwheel import Client, ConfigurationError, Receipt, Turn, TurnReport, TurnStatus
from turnwheel.submit_options import SubmitInput
from turnwheel_worker.runtime import Runtime
from turnwheel_worker.testing.crashes import Crashes
from turnwheel_worker.testing.fleet import Fleet
from turnwheel_worker.testing.scripted import Script
from turnwheel_worker.testing.thread_worker import ThreadWorker

_POLL_SECONDS = 0.005
_LONGEST_POLL = 1.0


@dataclass(frozen=True)
class Run(TurnReport):
    """A turn's report, with the turn itself and its tool calls in order. A sub-agent's follow its own."""

    turn: Turn
    calls: list[Receipt]

    @property
    def waiting(self) -> list[Receipt]:
        return [call for call in self.calls if call.status == "waiting"]


class Kit:
    """While it is open, this process's environment leads to the test's Redis and the scripted model."""

    def __init__(self, redis_url: str, directory: Path, debugging: Callable[[], bool] = bool) -> None:
        self.fleet = Fleet(redis_url, directory, {"TURNWHEEL_REDIS_DISPOSABLE": "1"})
        self.model = self.fleet.model
        self.model.checks_keys = False
        #: Seconds that `run` and `follow` wait, unless a debugger has been entered.
        self.timeout = 30.0
        self._debugging = debugging
        self._crashes = Crashes(directory / "crashes")
        self._target: Runtime | str | None = None
        self._spares = 0
        self._resources = ExitStack()

    @property
    def client(self) -> Client:
        return self.fleet.client

    def __enter__(self) -> Self:
        self._resources.enter_context(self.fleet)
        self._resources.enter_context(patch.dict(os.environ, self.fleet.environ, clear=True))
        return self

    def __exit__(self, *error: object) -> None:
        __tracebackhide__ = True
        with self._resources:
            if not any(error):
                self._check_model()
                if pending := self._crashes.pending():
                    raise AssertionError(f"crash_in({pending[0]!r}) never happened: no call of it succeeded.")

    def start(self, runtime: Runtime | str) -> None:
        """Start a worker: in this process for a `Runtime`, and in its own for `"module:attribute"`."""
        if not isinstance(runtime, Runtime | str):
            raise ConfigurationError(f'start takes a Runtime or "module:attribute", not {runtime!r:.80}.')
        if self._target is not None:
            raise ConfigurationError("This test has started its worker already.")
        self._target = runtime
        # The test's imports may have loaded a .env file, with real keys and a real Redis in it.
        os.environ.update(self.fleet.addresses)
        if isinstance(runtime, Runtime):
            self._resources.callback(ThreadWorker(runtime, self._crashes).close)
        else:
            self._start_processes(runtime, 1 + self._spares)

    def crash_in(self, tool: str, times: int = 1) -> None:
        """Lose the worker of the tool's next successful call, after its effect and before its commit."""
        if not isinstance(tool, str):
            raise ConfigurationError('crash_in takes the name of a tool, as in crash_in("refund").')
        for _ in range(times):
            self._crashes.add(tool)
        # Each crash costs a process, and another must be there to take over.
        self._spares += times
        if isinstance(self._target, str):
            self._start_processes(self._target, times)

    def run(self, input: SubmitInput, script: Script | None = None, **options: Any) -> Run:
        """Submit a turn and `follow` it. `options` are those of `Client.submit`, and `tenant`."""
        __tracebackhide__ = True
        return self.follow(self.submit(input, script, **options))

    def submit(self, input: SubmitInput, script: Script | None = None, **options: Any) -> Turn:
        """Give the model its script, and submit a turn without waiting for it."""
        return self.fleet.submit(input, script, **options)

    def follow(self, turn: Turn | str) -> Run:
        """Wait until a turn, given as itself or by its id, has ended or has a call that waits."""
        __tracebackhide__ = True
        if self._target is None:
            raise ConfigurationError("No worker is running. Call turnwheel.start(runtime) first.")
        turn = self.client.turn(turn) if isinstance(turn, str) else turn
        waited, polled_at = 0.0, time.monotonic()
        while not ((report := turn.report()).status.ended or report.status == TurnStatus.WAITING):
            self._check_workers()
            if waited > (math.inf if self._debugging() else self.timeout):
                unfinished = [f"{each.name} ({each.status})" for each in turn.receipts() if not each.ended_at]
                cause = ", ".join(unfinished) or "an earlier turn of its session has not ended"
                raise AssertionError(f"The turn has not ended in {self.timeout:g} s: {cause}.")
            time.sleep(_POLL_SECONDS)
            # Capped, since a debugger may have held the whole process.
            waited += min(time.monotonic() - polled_at, _LONGEST_POLL)
            polled_at = time.monotonic()
        self._check_model()
        return Run(**vars(report), turn=turn, calls=self._calls_of(turn))

    def _calls_of(self, turn: Turn) -> list[Receipt]:
        calls = []
        for call in (receipt for receipt in turn.receipts() if receipt.kind == "tool"):
            calls += [call, *(self._calls_of(self.client.turn(call.child_id)) if call.child_id else ())]
        return calls

    def _start_processes(self, target: str, count: int) -> None:
        # The worker imports what the test can, and sees the variables that the test has set.
        self.fleet.environ = {**os.environ, **self.fleet.addresses, "PYTHONPATH": os.pathsep.join(sys.path)}
        program = (sys.executable, "-m", "turnwheel_worker.testing.process_worker")
        self.fleet.start_commands((*program, target, str(self._crashes.directory)), count)

    def _check_workers(self) -> None:
        __tracebackhide__ = True
        codes = [worker.exit_code for worker in self.fleet.workers]
        if isinstance(self._target, str) and None not in codes:
            raise AssertionError(f"The worker exited with code {codes[-1]} before the turn ended.")

    def _check_model(self) -> None:
        """Each problem is raised once."""
        __tracebackhide__ = True
        errors, self.model.script_errors = self.model.script_errors, []
        refusals, self.model.refusals = self.model.refusals, []
        if errors:
            raise AssertionError(f"The model's script failed: {errors[0]}") from errors[0]
        if refusals:
            raise AssertionError(f"A real provider would have refused a request. {refusals[0]}")
