"""Finding out, without waiting, whether the timers that a cell left behind will do anything.

A timer that lost a `Promise.race` and one that will go on to make a call look alike until they fire.
So they are fired in a copy of the VM, whose calls go nowhere.
"""

from contextlib import closing

from turnwheel_worker.tools.codemode import messages
from turnwheel_worker.tools.codemode.limits import MAX_SLEEPS
from turnwheel_worker.tools.codemode.vm import Vm


class Endless(Exception):
    """The timers keep starting others, and make no call."""


def last_effect_ms(vm: Vm, round_number: int, due_ms: int, effects: int) -> int:
    """When the first call is made or, with none, when the last output, write or failure comes. Else 0."""
    last_ms = waits = 0
    with closing(vm.copy()) as copy:
        while waits <= MAX_SLEEPS:
            report = messages.send(copy, "timer", round_number, due_ms, b"null")
            if report.records:
                return due_ms
            if report.effects != effects:
                last_ms, effects = due_ms, report.effects or 0
            if report.timer_due_ms is None:
                return last_ms
            waits += report.timer_due_ms > due_ms
            due_ms = report.timer_due_ms
    raise Endless
