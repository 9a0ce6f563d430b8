"""The faults. Each runs on its own thread, repairs what it broke, and says how many things it hit."""

import json
import os
import threading
import time
from contextlib import suppress
from functools import partial

import redis

from tests.chaos.callers import persist
from tests.chaos.cluster import MORTAL_WORKERS, node_prefix
from tests.chaos.plans import ORDER, TROUBLES
from tests.chaos.redis_limits import fill_redis
from tests.support.sentinel import SERVICE, ask
from turnwheel.store.keys import NEW_TURNS_QUEUE, STEPS_QUEUE, TOOLS_QUEUE
from turnwheel_worker.plumbing.local.process import until

_BURST = 8
_LONGEST_REPAIR = 120
#: Longer than a worker may be silent.
_HOG_SECONDS = 12


class Faults:
    def __init__(self, cluster, model):
        self._cluster = cluster
        self._model = model
        # Faults overlap, except those that need the same process.
        self._server = threading.Lock()
        self._whole_fleet = threading.Lock()
        self._proxy = threading.Lock()

        #: Each fault's weight and function.
        self.kinds = {
            "worker killed": (6, self._kill_worker),
            "all workers killed": (1, self._kill_all_workers),
            "worker frozen": (2, self._freeze_worker),
            "worker restarted": (3, self._restart_worker),
            "a tool keeps the GIL": (1, self._hog),
            "a tool blocks the loop": (2, self._block_loop),
            "a tool kills its worker": (2, self._poison),
            "connections cut": (2, self._on_server(self._cut_connections)),
            "scripts flushed": (1, self._on_server(self._flush_scripts)),
            "Redis full": (1, self._on_server(self._fill_redis)),
            "messages dropped": (2, self._on_server(partial(self._intercept_messages, copies=0))),
            "messages duplicated": (2, self._on_server(partial(self._intercept_messages, copies=3))),
            **{name: (1, partial(self._trouble_provider, trouble)) for name, trouble in TROUBLES.items()},
        }
        if cluster.replicated:
            self.kinds["primary killed"] = 2, self._on_server(self._kill_primary)
            self.kinds["primary switched"] = 1, self._on_server(self._switch_primary)
        else:
            self.kinds["Redis killed"] = 2, self._on_server(self._kill_redis)
            self.kinds["connections half-open"] = 2, self._silence_connections
            self.kinds["replies lost"] = 3, self._lose_replies

    def schedule(self, count, chance):
        """Every kind once, if there is room, and the rest by weight."""
        names = chance.sample(list(self.kinds), min(count, len(self.kinds)))
        weights = [weight for weight, _ in self.kinds.values()]
        return names + chance.choices(list(self.kinds), weights, k=count - len(names))

    def inflict(self, name, chance):
        return self.kinds[name][1](chance)

    # Workers.

    def _take_worker(self):
        worker = self._cluster.unharmed.get(timeout=_LONGEST_REPAIR)
        assert worker.exit_code is None, f"a worker exited by itself: see {worker.log}"
        return worker

    def _kill_worker(self, chance):
        self._cluster.kill(self._take_worker())
        self._cluster.start_worker()
        return 1

    def _kill_all_workers(self, chance):
        """The veteran is frozen instead, so a new worker finds the fleet silent all the same."""
        with self._whole_fleet:
            workers = [self._take_worker() for _ in range(MORTAL_WORKERS)]
            with self._cluster.frozen(self._cluster.veteran):
                for worker in workers:
                    self._cluster.kill(worker)
                self._cluster.start_worker()
        for _ in workers[1:]:
            self._cluster.start_worker()
        return len(workers)

    def _freeze_worker(self, chance):
        worker = self._take_worker()
        with self._cluster.frozen(worker):
            until(lambda: self._was_dismissed(worker), _LONGEST_REPAIR, "a frozen worker to be taken over")
            time.sleep(chance.random())
        self._cluster.unharmed.put(worker)
        return 1

    def _was_dismissed(self, worker):
        time.sleep(0.2)
        with suppress(redis.RedisError), self._cluster.redis() as server:
            return not any(
                name.startswith(node_prefix(worker)) for name in server.hkeys(self._cluster.keys.roster)
            )
        return False

    def _restart_worker(self, chance):
        worker = self._take_worker()
        exit_code = worker.stop(_LONGEST_REPAIR)
        self._cluster.start_worker()
        assert exit_code == 0, f"a worker answered SIGTERM with exit code {exit_code}: see {worker.log}"
        return 1

    # Tools.

    def _call_on(self, worker, name, **input):
        """Give the turn whose call has reached that worker, and is doing its harm there."""
        fleet, reached = self._cluster.fleet, f"reached {worker.pid}"
        prompt = ORDER + json.dumps([name, {"worker": worker.pid, **input}])
        fleet.effects.shut(reached)
        deadline = time.monotonic() + _LONGEST_REPAIR
        while not fleet.effects.is_open(reached):
            assert time.monotonic() < deadline, f"no call reached a worker: see {worker.log}"
            turn = persist(partial(fleet.submit, prompt, request_id=os.urandom(8).hex()))
            while not (fleet.effects.is_open(reached) or persist(turn.report).status.ended):
                time.sleep(0.05)
        return turn

    def _hog(self, chance):
        worker = self._take_worker()
        # A worker that loses its connections before its witness has spoken up looks just like a dead one.
        with self._server:
            self._call_on(worker, "hog", seconds=_HOG_SECONDS)
            time.sleep(4)
        time.sleep(_HOG_SECONDS - 3)
        self._cluster.unharmed.put(worker)
        return 1

    def _block_loop(self, chance):
        worker, seconds = self._take_worker(), chance.uniform(2, 8)
        self._call_on(worker, "block", seconds=seconds)
        time.sleep(seconds)
        self._cluster.unharmed.put(worker)
        return 1

    def _poison(self, chance):
        """Its retries would kill other workers too, which the audit would find."""
        worker, began = self._take_worker(), time.time()
        turn = self._call_on(worker, "poison")
        self._cluster.kill(worker, since=began)
        self._cluster.start_worker()
        until(
            lambda: time.sleep(0.2) or persist(turn.report).status.ended, _LONGEST_REPAIR, "its turn to end"
        )
        return 1

    # Redis.

    def _on_server(self, fault):
        def alone(chance):
            with self._server:
                return fault(chance)

        return alone

    def _kill_redis(self, chance):
        self._cluster.server.process.kill()
        time.sleep(chance.uniform(0, 3))
        self._cluster.server.start()
        return 1

    def _kill_primary(self, chance):
        replicated = self._cluster.replicated
        replicated.rejoin(replicated.fail_over())
        replicated.settle()
        return 1

    def _switch_primary(self, chance):
        """A planned failover. The old primary lives on, and takes writes until it is told."""
        replicated = self._cluster.replicated
        old = replicated.primary()

        def switched():
            # Sentinel refuses while a failover is under way, or until it has heard from a replica.
            with suppress(redis.ResponseError):
                ask(replicated.sentinel_ports[0], "SENTINEL", "FAILOVER", SERVICE)
            time.sleep(1)
            return replicated.primary() is not old

        until(switched, _LONGEST_REPAIR, "a planned failover")
        replicated.wait_for_replicas(replicated.primary(), len(replicated.servers) - 1)
        replicated.settle()
        return 1

    def _fill_redis(self, chance):
        """A worker joins meanwhile, and leaves again."""
        with self._proxy:
            return fill_redis(self._cluster, chance, self._cluster.try_new_worker)

    def _flush_scripts(self, chance):
        with self._cluster.redis() as server:
            return int(server.script_flush())

    def _cut_connections(self, chance):
        with self._cluster.redis() as server:
            ours = [
                each for each in server.client_list() if each["name"].startswith(self._cluster.fleet.prefix)
            ]
            return sum(server.client_kill_filter(_id=each["id"]) for each in _some(ours, chance))

    def _intercept_messages(self, chance, copies):
        """Pop messages as a worker would, and put back this many copies of each."""
        queues = [self._cluster.keys.celery + queue for queue in (TOOLS_QUEUE, STEPS_QUEUE, NEW_TURNS_QUEUE)]
        with self._cluster.redis() as server:
            taken = []
            while len(taken) < _BURST and (popped := server.brpop(queues, timeout=1)):
                taken.append(popped)
            for queue, message in taken * copies:
                server.lpush(queue, message)
        return len(taken)

    # The network.

    def _silence_connections(self, chance):
        flows = _some([flow for flow in self._cluster.proxy.flows() if not flow.silent], chance)
        for flow in flows:
            flow.silent = True
        return len(flows)

    def _lose_replies(self, chance):
        proxy = self._cluster.proxy
        with self._proxy:
            before = proxy.replies_lost
            proxy.loses_reply_to = lambda request: b"EVALSHA" in request and chance.random() < 0.2
            time.sleep(2)
            proxy.loses_reply_to = None
            return proxy.replies_lost - before

    # The provider.

    def _trouble_provider(self, trouble, chance):
        self._model.troubles.extend([trouble] * _BURST)
        return _BURST


def _some(items, chance):
    share = chance.choice([0.3, 1])
    return [item for item in items if chance.random() < share]
