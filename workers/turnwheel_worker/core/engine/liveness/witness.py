"""A small process beside each worker, which vouches for it while tools keep its heartbeat from the GIL.

It runs as a script, and imports next to nothing until the worker is late.
"""

import mmap
import os
import pickle
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from functools import cache

# The shared memory holds floats: when the keeper last ran, then each running call's deadline and thread.
PULSE = 0
CALLS = range(1, 4096, 2)
SIZE = 8 * (CALLS.stop + 1)

_INTERVAL = 0.5
_LATE_AFTER = 1.0
_SAMPLES = 4
# Of one thread, over the samples. Threads that wait for the GIL use CPU too, but each far less than this.
_BUSY_SECONDS = 0.04
#: How long a worker may compute in silence when it has no call whose timeout could say.
_LONGEST_WITHOUT_CALLS = 300.0


def is_working(busy: Collection[int], calls: Iterable[tuple[float, int]], now: float, pulse: float) -> bool:
    """`busy` are the threads that use CPU, and `calls` has each running call's deadline and thread."""
    overdue: set[int] = set()
    in_time: set[int] = set()
    for deadline, thread in calls:
        (in_time if deadline > now else overdue).add(thread)
    if not (in_time - overdue).isdisjoint(busy):
        return True
    # Some other thread may be working for a call, as with `asyncio.to_thread`.
    return bool(busy) and not overdue and (bool(in_time) or now - pulse < _LONGEST_WITHOUT_CALLS)


def _cpu_by_thread(pid: int) -> dict[int, float]:
    import psutil

    try:
        return {each.id: each.user_time + each.system_time for each in psutil.Process(pid).threads()}
    except psutil.Error:
        return {}


@cache
def _voucher(worker: str, partitions: int, settings: bytes) -> Callable[[], None]:
    import threading
    from importlib import util

    # The package without its exports, which would double the time to the first word on a busy machine.
    if package := util.find_spec("turnwheel"):
        sys.modules["turnwheel"] = util.module_from_spec(package)

    from turnwheel.errors import TurnwheelError
    from turnwheel.store.partition import Partitions
    from turnwheel_worker.store.membership import Membership

    def vouch(membership: Membership, due: threading.Event) -> None:
        while due.wait():
            due.clear()
            try:
                membership.vouch()
            except TurnwheelError:
                continue  # The keeper reports outages.

    # A thread for each partition, so that one which does not answer holds up no other.
    dues = [threading.Event() for _ in range(partitions)]
    for partition, due in zip(Partitions(pickle.loads(settings), count=partitions).all(), dues, strict=True):
        membership = Membership(partition.link("witness", timeout=1.0), worker)
        threading.Thread(target=vouch, args=(membership, due), daemon=True).start()

    def vouch_everywhere() -> None:
        for due in dues:
            due.set()

    return vouch_everywhere


def main(pid: int, shared: int) -> None:
    # These reach the worker's whole group, and the worker needs its witness while it drains.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    if not sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        return
    sys.path[:], worker, partitions, settings = pickle.load(sys.stdin.buffer)
    numbers = memoryview(mmap.mmap(shared, SIZE)).cast("d")
    samples: deque[dict[int, float]] = deque(maxlen=_SAMPLES)
    # The pipe closes when the worker ends, unless a tool's forked child has a copy of it.
    while not select.select([sys.stdin], [], [], _INTERVAL)[0] and os.getppid() == pid:
        now, pulse = time.monotonic(), numbers[PULSE]
        if now - pulse < _LATE_AFTER:
            samples.clear()
            continue
        samples.append(_cpu_by_thread(pid))
        busy = [each for each, used in samples[-1].items() if used - samples[0].get(each, 0) >= _BUSY_SECONDS]
        calls = [(numbers[place], int(numbers[place + 1])) for place in CALLS]
        if is_working(busy, [call for call in calls if call[0]], now, pulse):
            _voucher(worker, partitions, settings)()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
