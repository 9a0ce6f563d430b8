"""A chaos run: turns at a steady rate, with faults spread evenly among them, and then the audit."""

import random
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.chaos.audit import audit
from tests.chaos.callers import visit
from tests.chaos.faults import Faults
from tests.chaos.plans import Model, plan_for
from tests.chaos.redis_limits import ScriptWatch
from tests.chaos.vitals import Vitals, growth, medians

_MOST_CALLERS = 300
_MOST_FAULTS_AT_ONCE = 6
_VIOLATIONS_SHOWN = 30


@dataclass
class Storm:
    visits: list = field(default_factory=list)
    #: For each kind of fault, how often it was inflicted and how many things it hit in all.
    inflicted: Counter = field(default_factory=Counter)
    hits: Counter = field(default_factory=Counter)
    unrepaired: list = field(default_factory=list)
    samples: list = field(default_factory=list)
    seconds: float = 0
    scripts: ScriptWatch | None = None


class _Crowd(ThreadPoolExecutor):
    """Makes the caller wait for a free thread, so that nothing is left queued when the load is over."""

    def __init__(self, size):
        super().__init__(size)
        self._room = threading.Semaphore(size)

    def start(self, work, *arguments):
        self._room.acquire()
        future = self.submit(work, *arguments)
        future.add_done_callback(lambda _: self._room.release())
        return future


def blow(cluster, *, turns, faults, seed, rate, say=print):
    fleet, storm, began = cluster.fleet, Storm(), time.monotonic()
    model = fleet.model.script = Model(seed)
    arsenal = Faults(cluster, model)
    names = arsenal.schedule(faults, random.Random(seed))
    # The last tenth of the turns has no new fault, so that the last faults also meet a load.
    due = deque((0.9 * turns * (index + 1) / faults, name) for index, name in enumerate(names))
    visits, inflicted = [], []
    callers, vandals = _Crowd(_MOST_CALLERS), _Crowd(_MOST_FAULTS_AT_ONCE)
    try:
        with Vitals(cluster.veteran.pid) as vitals, ScriptWatch(cluster) as storm.scripts:
            for number in range(1, turns + 1):
                next_at = time.monotonic() + 1 / rate
                visits.append(callers.start(visit, fleet.client, plan_for(seed, number)))
                while due and due[0][0] <= number:
                    _, name = due.popleft()
                    say(f"{time.monotonic() - began:6.1f} s  turn {number:>6}  {name}")
                    chance = random.Random(f"{seed} fault {len(due)}")
                    inflicted.append((name, vandals.start(arsenal.inflict, name, chance)))
                fleet.model.requests.clear()
                time.sleep(max(next_at - time.monotonic(), 0))

        for name, future in inflicted:
            storm.inflicted[name] += 1
            if error := future.exception():
                storm.unrepaired.append(f"{name}: {error!r}")
            else:
                storm.hits[name] += future.result()
        storm.visits = [future.result() for future in visits]
    finally:
        callers.shutdown(wait=False)
        vandals.shutdown(wait=False)
    storm.samples, storm.seconds = vitals.samples, time.monotonic() - began
    return storm


def judge(cluster, storm, say=print, *, crowded=False):
    """Report on the run, and give every violation.

    On a `crowded` machine a healthy worker can be too slow to reconnect, so a false alarm is no violation.
    """
    found, grown = audit(cluster, storm.visits), growth(storm.samples)
    say(f"\n{len(storm.visits):,} turns and {storm.inflicted.total()} faults in {storm.seconds:.0f} s")
    faults = {f"{name} (hit {storm.hits[name]})": count for name, count in storm.inflicted.items()}
    for title, counts in (
        ("Faults", faults),
        ("Turns", found.endings),
        ("Tool calls", found.calls),
        ("Model retries", found.retries),
    ):
        say(f"\n{title}")
        for name, count in Counter(counts).most_common():
            say(f"{count:>8,}  {name}")
    say(f"\n{found.effects:,} side effects logged; {found.late_results} late results kept")

    say(f"The longest script took at most {storm.scripts.longest:.0f} ms of Redis's CPU")

    say("\nThe veteran worker (medians of each tenth of the run)\n seconds      MiB  threads  connections")
    for sample in medians(storm.samples, 10):
        say("{:>8.0f} {:>8.1f} {:>8.0f} {:>12.0f}".format(*sample))
    if grown is None:
        say("The run was too short to judge growth.")

    violations = [*storm.unrepaired, *found.violations, *storm.scripts.violations, *(grown or ())]
    if not crowded:
        violations += found.false_alarms
    say(f"\n{len(violations)} violations")
    for violation in violations[:_VIOLATIONS_SHOWN]:
        say(f"  {violation}")
    return violations
