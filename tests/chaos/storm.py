"""A chaos run: turns at a steady rate, faults spread evenly among them, and the audit close behind."""

import os
import random
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from tests.chaos.aside import aside
from tests.chaos.audit import Audit
from tests.chaos.callers import visit
from tests.chaos.faults import Faults
from tests.chaos.features import ARCHIVE_MIX, MIX
from tests.chaos.model import Model
from tests.chaos.plans import plan_for
from tests.chaos.redis_limits import ScriptWatch
from tests.chaos.vitals import Vitals, growth, medians

_MOST_CALLERS, _MOST_FAULTS_AT_ONCE, _AUDITORS = 200, 8, 8
#: A visit is checked this long after its end, so that a frozen worker has woken and done what it would.
_SETTLING_SECONDS = 30
_PROGRESS_SECONDS = 20
#: After a stall, the load makes up for at most this many seconds.
_CATCH_UP_SECONDS = 3
_VIOLATIONS_SHOWN = 30


class _Crowd(ThreadPoolExecutor):
    """Makes the caller wait for a free thread, so that nothing is left queued when the load is over."""

    def __init__(self, size):
        super().__init__(size)
        self._room = threading.Semaphore(size)

    def start(self, work, *arguments):
        self._room.acquire()
        self.submit(work, *arguments).add_done_callback(lambda _: self._room.release())


class Storm:
    def __init__(self, rig, *, seed, say=print, crowded=False):
        self.violations = []
        self._rig, self._seed, self._say = rig, seed, say
        self.model = rig.fleet.model.script = Model(seed, self.complain)
        self.audit = Audit(rig, self.model, self.complain, crowded=crowded)
        #: For each kind of fault, how often it was inflicted and how many things it hit in all.
        self.inflicted, self.hits = Counter(), Counter()
        self.faults = Faults(rig, self.model)
        self._longest_script = 0
        self._vitals = Vitals(rig.veteran.pid)
        #: Visits that have ended, each with the time, until they are checked.
        self._settling = deque()
        #: Plans that have begun, and the root turns that they are known to have made.
        self._begun = self._turns = 0
        self._is_calm, self._is_over = threading.Event(), threading.Event()
        self._began = time.monotonic()

    def complain(self, violation):
        self.violations.append(violation)
        self._note(f"VIOLATION {violation}")

    def _note(self, text):
        self._say(f"{time.strftime('%H:%M:%S')}  {text}")

    def blow(self, *, turns, faults, rate):
        """The load goes on past `turns` until the last fault is over, so that each meets some."""
        helpers = [
            threading.Thread(target=self._inflict_all, args=(turns, faults), daemon=True),
            threading.Thread(target=self._check_all, daemon=True),
        ]
        with aside(ScriptWatch, [server.url for server in self._rig.store.servers]) as self._scripts:
            with self._vitals:
                for helper in helpers:
                    helper.start()
                self._call_all(turns, rate)
            self._is_over.set()
            for helper in helpers:
                helper.join()
            self.audit.check_whole()
            self._longest_script = self._scripts.stop()
            self._check_scripts()

    def _check_scripts(self):
        for violation in self._scripts.new_violations():
            self.complain(violation)

    def _call_all(self, turns, rate):
        callers, next_at, told_at = _Crowd(_MOST_CALLERS), time.monotonic(), time.monotonic()
        try:
            while self._turns < turns or not self._is_calm.is_set():
                callers.start(self._call, plan_for(self._seed, self._begun))
                self._begun += 1
                self._turns += 1
                self.audit.check_provider()
                now = time.monotonic()
                if now > told_at + _PROGRESS_SECONDS:
                    told_at = now
                    self._check_scripts()
                    self._note(self._progress())
                next_at = max(next_at + 1 / rate, now - _CATCH_UP_SECONDS)
                time.sleep(max(next_at - now, 0))
            callers.shutdown()
        finally:
            callers.shutdown(wait=False)

    def _call(self, plan):
        seen = visit(self._rig, self.model, plan)
        self._turns += len(seen.turns[1:])
        self._settling.append((time.monotonic(), seen))

    def _inflict_all(self, turns, faults):
        with _Crowd(_MOST_FAULTS_AT_ONCE) as vandals:
            for index, name in enumerate(self.faults.schedule(faults, random.Random(self._seed)), 1):
                while self._turns < 0.9 * turns * index / faults:
                    time.sleep(0.05)
                vandals.start(self._inflict, name, random.Random(f"{self._seed} fault {index}"))
        self._is_calm.set()

    def _inflict(self, name, chance):
        self._note(f"{name}, at plan {self._begun}")
        self.inflicted[name] += 1
        began = time.monotonic()
        try:
            hits = self.faults.inflict(name, chance)
            self.hits[name] += hits
            self._note(f"    over after {time.monotonic() - began:.0f} s: {name}")
        except Exception as error:
            self.complain(f"the fleet did not recover from {name!r}: {error!r}")

    def _check_all(self):
        with _Crowd(_AUDITORS) as auditors:
            while not self._is_over.is_set() or self._settling:
                if not self._is_over.is_set():
                    self._is_over.wait(0.2)
                settled = time.monotonic() - (0 if self._is_over.is_set() else _SETTLING_SECONDS)
                while self._settling and self._settling[0][0] <= settled:
                    auditors.start(self.audit.check, self._settling.popleft()[1])

    def _progress(self):
        own, others = _cpu_seconds()
        return (
            f"-- {time.monotonic() - self._began:.0f} s: {self._turns:,} turns, "
            f"{self.audit.tally.endings.total():,} checked, {self.inflicted.total()} faults, "
            f"{len(self.violations)} violations. CPU: {own:.0f} s here and {others:.0f} s in the fleet. "
            f"{psutil.Process().memory_info().rss >> 20} MiB here."
        )

    def judge(self):
        """Report on the run, and give every violation."""
        say, tally, samples = self._say, self.audit.tally, self._vitals.samples
        features = Counter({**tally.features, **{name: self.model.met[name] for name in self.model.FEATURES}})
        say(self._progress())
        for title, counts in (
            ("Faults", {f"{name} (hit {self.hits[name]})": n for name, n in self.inflicted.items()}),
            ("Features", features),
            ("Turns, without sub-agents'", tally.endings),
            ("Tool calls", tally.calls),
            ("Model retries", tally.retries),
        ):
            say(f"\n{title}")
            for name, count in Counter(counts).most_common():
                say(f"{count:>8,}  {name}")
        say(f"\n{self.audit.effects.count:,} side effects logged")
        say(f"The longest script took at most {self._longest_script:.0f} ms of Redis's CPU")

        say(
            "\nThe veteran worker (medians of each tenth of the run)\n seconds      MiB  threads  connections"
        )
        for sample in medians(samples, 10):
            say("{:>8.0f} {:>8.1f} {:>8.0f} {:>12.0f}".format(*sample))
        if (grown := growth(samples)) is None:
            say("The run was too short to judge growth.")

        never = [name for name in MIX + (ARCHIVE_MIX if self._rig.archive else ()) if not features[name]]
        never += [name for name in self.faults.kinds if not self.hits[name]]
        violations = [*self.violations, *(grown or ()), *(f"never happened: {name}" for name in never)]
        say(f"\n{len(violations)} violations")
        for violation in violations[:_VIOLATIONS_SHOWN]:
            say(f"  {violation}")
        return violations


def _cpu_seconds():
    """This process's, and that of all which it has started."""
    times = os.times()
    others = times.children_user + times.children_system
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            others += sum(child.cpu_times()[:4])
    return times.user + times.system, others
