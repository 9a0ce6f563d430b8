"""The processes of a chaos run: Redis, PostgreSQL, the provider and the workers."""

import json
import math
import signal
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from queue import Queue

from tests.chaos.archive import Archive
from tests.chaos.model import CATALOG
from tests.chaos.plans import OPERATOR, TENANTS
from tests.chaos.redis_limits import connect
from tests.chaos.stores import Single
from tests.support.fleets import make_fleet
from turnwheel import Client
from turnwheel.errors import TurnwheelError
from turnwheel.settings import Settings
from turnwheel.store.partition import Links, Partitions

MORTAL_WORKERS = 3

_WORKER = (sys.executable, "-m", "turnwheel_worker", "worker", "tests.support.apps.chaos:runtime")
_MOST_START_ATTEMPTS = 20
_MOST_RUNNING = 16
_BACKENDS = 3


def node_prefix(worker):
    """How the worker's name begins, on receipts and on the roster."""
    return f"turnwheel-{worker.pid}@"


class Rig:
    def __init__(
        self, directory, *, store=Single, has_archive=False, mortals=MORTAL_WORKERS, stall_seconds=10
    ):
        self._spawning = threading.Lock()
        #: For each worker's name, when it was killed or frozen, and until when.
        self._downtimes = defaultdict(list)
        with ExitStack() as stack:
            self.store = store(directory, stack)
            self.fails_over, url = store.fails_over, self.store.url
            self.archive = Archive(directory, stack) if has_archive else None
            self.fleet = stack.enter_context(make_fleet(url, directory, partitions=store.partitions))
            self.fleet.environ |= self.archive.environ if self.archive else {}
            partitions = Partitions(Settings(redis_url=url, prefix=self.fleet.prefix))
            #: Each partition's.
            self.keys = [partition.keys for partition in partitions.all()]
            self._links = stack.enter_context(closing(Links(partitions, "audit", size=4)))
            self._backends = [
                stack.enter_context(Client(url, prefix=self.fleet.prefix)) for _ in range(_BACKENDS)
            ]
            (catalog := directory / "catalog.json").write_text(json.dumps(CATALOG))
            self.fleet.environ |= {
                "TURNWHEEL_STALL_SECONDS": str(stall_seconds),
                "TURNWHEEL_CATALOG": str(catalog),
            }
            self.fleet.model.checks_keys = False
            #: The veteran is never killed or restarted, so any leak shows in it.
            self.veteran, *others = self.fleet.start_commands(_WORKER, 1 + mortals)
            #: The other workers, while no fault is busy with them.
            self.unharmed = Queue()
            for worker in others:
                self.unharmed.put(worker)
            # The budget is never reached, but every step must check it.
            self.fleet.client.set_quota("globex", usd_per_day=1_000_000, max_running=_MOST_RUNNING)
            self._stack = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def client_of(self, tenant):
        """Each backend serves several tenants on the same connections. `fleet.client` is for the faults."""
        backend = self._backends[TENANTS.index(tenant) % _BACKENDS]
        return backend if tenant == OPERATOR else backend.for_tenant(tenant)

    def is_archived(self, turn_id):
        link = self._links.of_turn(turn_id)
        return bool(self.archive) and not link.command("EXISTS", link.keys.turn + turn_id)

    def is_history_archived(self, tenant, session):
        name = "" if tenant == OPERATOR else tenant
        link = self._links.of_tenant(name or None)
        scope = self.archive and link.command("GET", f"{link.keys.session}{len(name)}:{name}:{session}")
        return bool(scope) and not link.command("EXISTS", link.keys.transcript + scope.decode())

    def redis(self, partition=0):
        return connect(self.store.primary_of(partition).url)

    def kill(self, worker, since=None):
        self._downtimes[node_prefix(worker)].append([since or time.time(), math.inf])
        worker.kill()

    @contextmanager
    def frozen(self, worker):
        self._downtimes[node_prefix(worker)].append(downtime := [time.time(), math.inf])
        worker.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            worker.signal(signal.SIGCONT)
            # It needs a heartbeat before it counts as alive again.
            downtime[1] = time.time() + 1

    def was_down_during(self, call, or_within=0):
        return any(
            began <= call.ended_at.timestamp() + or_within and call.started_at.timestamp() <= ended
            for began, ended in self._downtimes[call.worker.partition("@")[0] + "@"]
        )

    def check_workers(self):
        for worker in (self.veteran, *self.unharmed.queue):
            if worker.exit_code is not None:
                yield f"a worker exited by itself: see {worker.log}"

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
