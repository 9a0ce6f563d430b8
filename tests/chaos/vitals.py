"""One worker's memory, threads and connections through a run."""

import threading
import time
from statistics import median
from typing import NamedTuple

import psutil

#: A worker's memory levels off only after some 20 minutes of this load, so a shorter run shows no leak.
SHORTEST_JUDGED_SECONDS = 2000
# The last quarter may exceed the second by this share and this amount. Threads and connections follow load.
_ALLOWANCE = {"megabytes": (0.1, 5), "threads": (0.25, 10), "connections": (0.25, 10)}


class Sample(NamedTuple):
    seconds: float
    megabytes: float
    threads: int
    connections: int


class Vitals:
    """Takes a sample each second while it is entered."""

    def __init__(self, pid):
        self.samples = []
        self._process = psutil.Process(pid)
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._over.set()
        self._thread.join()

    def _watch(self):
        process, began = self._process, time.monotonic()
        while not self._over.wait(1):
            megabytes, connections = process.memory_info().rss / 2**20, len(process.net_connections("tcp4"))
            self.samples.append(
                Sample(time.monotonic() - began, megabytes, process.num_threads(), connections)
            )


def medians(samples, parts):
    """One sample for each equal part of the run."""
    slices = (
        samples[len(samples) * part // parts : len(samples) * (part + 1) // parts] for part in range(parts)
    )
    return [Sample(*map(median, zip(*each, strict=True))) for each in slices if each]


def growth(samples):
    """What did not stay flat, or `None` if the run was too short to say."""
    if not samples or samples[-1].seconds < SHORTEST_JUDGED_SECONDS:
        return None
    _, early, _, late = (sample._asdict() for sample in medians(samples, 4))
    return [
        f"the veteran's {name} grew from {early[name]:.0f} to {late[name]:.0f}"
        for name, (share, amount) in _ALLOWANCE.items()
        if late[name] > early[name] * (1 + share) + amount
    ]
