"""The engine's side of a cell, kept in memory."""

from collections import Counter

from turnwheel.plumbing.jsontext import dumps
from turnwheel_worker.plumbing.interrupt import Interrupt
from turnwheel_worker.tools.codemode import Cell, Finished, Round, Sandbox, Settlement

START_MS = 1_800_000_000_000
SLEEP = "const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));"


class ToolFailure(Exception):
    pass


def echo(name, input):
    if name == "fail":
        raise ToolFailure(input.get("message", "it broke"))
    return input


class MemoryJournal:
    def __init__(self, code, *, id="cell-1", tools=(), stored=None):
        self.source = Cell(id, code, tools, stored or {})
        self.history = [Round(START_MS, ())]
        self.last_checkpoint = ""
        self.saved = None
        self.calls = []
        self.counts = Counter()

    def cell(self):
        self.counts["cell"] += 1
        return self.source

    def rounds(self, start):
        self.counts["rounds"] += len(self.history) - start
        return self.history[start:]

    def checkpoint(self):
        return self.last_checkpoint

    def snapshot(self):
        self.counts["snapshot"] += 1
        return self.saved

    def advance(self, sandbox, interrupt=None):
        return sandbox.advance(self.source.id, len(self.history) - 1, self, interrupt or Interrupt())

    def commit(self, suspended, tool=echo):
        """Record the round and run its calls. Each takes the `ms` in its input, or 10."""
        self.last_checkpoint = suspended.checkpoint
        self.calls += suspended.calls
        if suspended.snapshot:
            self.saved = (len(self.history), suspended.snapshot)
            self.counts["saved"] += 1
        settlements = []
        for call in suspended.calls:
            at_ms = self.history[-1].now_ms + (call.input.get("ms", 10) if type(call.input) is dict else 10)
            try:
                settlements.append(Settlement(call.index, True, dumps(tool(call.name, call.input)), at_ms))
            except ToolFailure as error:
                settlements.append(Settlement(call.index, False, dumps(str(error)), at_ms))
        settlements.sort(key=lambda settled: settled.at_ms)
        self.history.append(
            Round(settlements[-1].at_ms if settlements else suspended.wake_at_ms, settlements)
        )

    def finish(self, *workers, tool=echo):
        """Run to the end, with the workers taking turns."""
        workers = workers or [Sandbox()]
        while not isinstance(outcome := self.advance(workers[len(self.history) % len(workers)]), Finished):
            self.commit(outcome, tool)
        return outcome


def run(code, *workers, tool=echo, **cell):
    return MemoryJournal(code, **cell).finish(*workers, tool=tool)


def result_of(code, **options):
    finished = run(code, **options)
    assert finished.ok, finished.result
    return finished.result


def failure_of(code, *workers, **options):
    finished = run(code, *workers, **options)
    assert not finished.ok, finished.result
    return finished.result
