"""The processes of a chaos run: Redis, a proxy in front of it, the provider and the workers."""

import math
import signal
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from queue import Queue

import redis

from tests.support.fleets import make_fleet
from tests.support.proxy import Proxy
from tests.support.sentinel import Replicated
from turnwheel.errors import TurnwheelError
from turnwheel.store.keys import Keys
from turnwheel_worker.plumbing.local.redis import LocalRedis

MORTAL_WORKERS = 3

_WORKER = (sys.executable, "-m", "turnwheel_worker", "worker", "tests.support.apps.chaos:runtime")
_MOST_START_ATTEMPTS = 20


def node_prefix(worker):
    """How the worker's name begins, on receipts and on the roster."""
    return f"turnwheel-{worker.pid}@"


class Cluster:
    def __init__(self, directory, *, sentinel=False):
        self._spawning = threading.Lock()
        self._downtimes = []
        with ExitStack() as stack:
            self.server = self.proxy = self.replicated = None
            if sentinel:
                self.replicated = stack.enter_context(Replicated(directory))
            else:
                self.server = stack.enter_context(LocalRedis(directory / "redis"))
                self.proxy = stack.enter_context(Proxy(self.server.port))
            self.fleet = stack.enter_context(make_fleet((self.proxy or self.replicated).url, directory))
            self.fleet.environ["TURNWHEEL_STALL_SECONDS"] = "3"
            self.keys = Keys.under(self.fleet.prefix, 0)
            #: The veteran is never killed or restarted, so any leak shows in it.
            self.veteran, *mortals = self.fleet.start_commands(_WORKER, 1 + MORTAL_WORKERS)
            #: The other workers, while no fault is busy with them.
            self.unharmed = Queue()
            for worker in mortals:
                self.unharmed.put(worker)
            self._stack = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def redis(self):
        """A client of the primary that goes round the proxy."""
        server = self.server or self.replicated.primary()
        return redis.Redis.from_url(
            server.url, decode_responses=True, socket_timeout=10, protocol=2, retry=None
        )

    def kill(self, worker, since=None):
        self._downtimes.append((worker, since or time.time(), math.inf))
        worker.kill()

    @contextmanager
    def frozen(self, worker):
        began = time.time()
        worker.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            worker.signal(signal.SIGCONT)
            # It needs a heartbeat before it counts as alive again.
            self._downtimes.append((worker, began, time.time() + 1))

    def was_down_during(self, call):
        return any(
            call.worker.startswith(node_prefix(worker))
            and began <= call.ended_at.timestamp()
            and call.started_at.timestamp() <= ended
            for worker, began, ended in self._downtimes
        )

    def try_new_worker(self):
        with self._spawning:
            worker = self.fleet.spawn(*_WORKER)
        worker.wait_until(lambda: " is ready" in worker.output, "a worker to start")
        assert worker.stop(120) == 0, f"a worker did not stop cleanly: see {worker.log}"

    def start_worker(self):
        """As a supervisor would: a worker that starts during an outage exits, and is started again."""
        for attempt in range(1, _MOST_START_ATTEMPTS + 1):
            with self._spawning:
                worker = self.fleet.spawn(*_WORKER)
            try:
                worker.wait_until(lambda worker=worker: " is ready" in worker.output, "a worker to start")
            except TurnwheelError:
                if attempt == _MOST_START_ATTEMPTS:
                    raise
            else:
                self.unharmed.put(worker)
                return
