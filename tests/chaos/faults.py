"""The faults. Each runs on its own thread, repairs what it broke, and says how many things it hit."""

import json
import os
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import redis

from tests.chaos.model import ORDER, TROUBLES
from tests.chaos.network import some
from tests.chaos.patience import persist
from tests.chaos.redis_limits import fill_redis
from tests.chaos.rig import MORTAL_WORKERS, node_prefix
from tests.chaos.stores import LONGEST_REPAIR
from tests.support.fleets import MODELS
from turnwheel.store.keys import NEW_TURNS_QUEUE, STEPS_QUEUE, TOOLS_QUEUE
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Failure

_BURST = 8
#: Longer than a worker may be silent.
_HOG_SECONDS = 12


class Faults:
    def __init__(self, rig, model):
        self._rig = rig
        self._model = model
        # Faults overlap, except those that need the same process.
        self._server = threading.Lock()
        self._whole_fleet = threading.Lock()
        self._database = threading.Lock()
        self._provider = threading.Lock()

        #: Each fault's weight and function.
        self.kinds = {
            "worker killed": (4, self._kill_worker),
            "all workers killed": (0.5, self._kill_all_workers),
            "worker frozen": (2, self._freeze_worker),
            "worker restarted": (2, self._restart_worker),
            "a tool keeps the GIL": (0.5, self._hog),
            "a tool blocks the loop": (2, self._block_loop),
            "a tool kills its worker": (1, self._poison),
            "connections cut": (2, self._on_server(self._cut_connections)),
            "scripts flushed": (1, self._on_server(self._flush_scripts)),
            "Redis full": (1, self._on_server(self._fill_redis)),
            "messages dropped": (2, self._on_server(partial(self._intercept_messages, copies=0))),
            "messages duplicated": (2, self._on_server(partial(self._intercept_messages, copies=3))),
            **{name: (1, partial(self._trouble_provider, name)) for name in TROUBLES},
            "one provider down": (3, self._fail_provider),
            "every provider unreachable": (1, self._stop_provider),
            **{
                name: (weight, self._on_server(fault))
                for name, (weight, fault) in rig.store.server_faults.items()
            },
            **rig.store.other_faults,
        }
        if rig.archive:
            self.kinds |= {
                "PostgreSQL killed": (2, self._on_database(rig.archive.kill)),
                "PostgreSQL's connections cut": (1, self._on_database(rig.archive.cut_connections)),
                "archiving worker killed": (2, self._kill_archiving_worker),
                "archiving worker frozen": (1, self._freeze_archiving_worker),
            }

    def schedule(self, count, chance):
        """Every kind once, if there is room, and the rest by weight."""
        names = chance.sample(list(self.kinds), min(count, len(self.kinds)))
        weights = [weight for weight, _ in self.kinds.values()]
        return names + chance.choices(list(self.kinds), weights, k=count - len(names))

    def inflict(self, name, chance):
        """One that finds nothing to hit is tried again."""
        return until(lambda: self.kinds[name][1](chance), LONGEST_REPAIR, "something to hit")

    # Workers.

    def _take_worker(self):
        worker = self._rig.unharmed.get(timeout=LONGEST_REPAIR)
        assert worker.exit_code is None, f"a worker exited by itself: see {worker.log}"
        return worker

    def _kill_worker(self, chance):
        self._rig.kill(self._take_worker())
        self._rig.start_worker()
        return 1

    def _kill_all_workers(self, chance):
        """The veteran is frozen instead, so a new worker finds the fleet silent all the same."""
        with self._whole_fleet:
            workers = [self._take_worker() for _ in range(MORTAL_WORKERS)]
            with self._rig.frozen(self._rig.veteran):
                for worker in workers:
                    self._rig.kill(worker)
                self._rig.start_worker()
        for _ in workers[1:]:
            self._rig.start_worker()
        return len(workers)

    def _freeze_worker(self, chance):
        worker = self._take_worker()
        with self._rig.frozen(worker):
            self._wait_for_takeover(worker, chance)
        self._rig.unharmed.put(worker)
        return 1

    def _wait_for_takeover(self, worker, chance):
        for keys in self._rig.keys:
            until(partial(self._was_dismissed, worker, keys), LONGEST_REPAIR, "a frozen worker's takeover")
        time.sleep(chance.random())

    def _was_dismissed(self, worker, keys):
        time.sleep(0.2)
        with suppress(redis.RedisError), self._rig.redis(keys.number) as server:
            return not any(name.startswith(node_prefix(worker)) for name in server.hkeys(keys.roster))
        return False

    def _restart_worker(self, chance):
        worker = self._take_worker()
        exit_code = worker.stop(LONGEST_REPAIR)
        self._rig.start_worker()
        assert exit_code == 0, f"a worker answered SIGTERM with exit code {exit_code}: see {worker.log}"
        return 1

    # Tools.

    def _call_on(self, worker, name, **input):
        """Give the turn whose call has reached that worker, and is doing its harm there."""
        fleet, reached = self._rig.fleet, f"reached {worker.pid}"
        prompt = ORDER + json.dumps([name, {"worker": worker.pid, **input}])
        fleet.effects.shut(reached)
        deadline = time.monotonic() + LONGEST_REPAIR
        while not fleet.effects.is_open(reached):
            assert time.monotonic() < deadline, f"no call reached a worker: see {worker.log}"
            turn = persist(
                partial(fleet.submit, prompt, request_id=os.urandom(8).hex(), labels={"fault": name})
            )
            while not (fleet.effects.is_open(reached) or persist(turn.report).status.ended):
                time.sleep(0.1)
        return turn

    def _hog(self, chance):
        worker = self._take_worker()
        # A worker that loses its connections before its witness has spoken up looks just like a dead one.
        with self._server:
            self._call_on(worker, "hog", seconds=_HOG_SECONDS)
            time.sleep(4)
        time.sleep(_HOG_SECONDS - 3)
        self._rig.unharmed.put(worker)
        return 1

    def _block_loop(self, chance):
        worker, seconds = self._take_worker(), chance.uniform(2, 8)
        self._call_on(worker, "block", seconds=seconds)
        time.sleep(seconds)
        self._rig.unharmed.put(worker)
        return 1

    def _poison(self, chance):
        """Its retries would kill other workers too, which the audit would find."""
        worker, began = self._take_worker(), time.time()
        turn = self._call_on(worker, "poison")
        self._rig.kill(worker, since=began)
        self._rig.start_worker()
        until(lambda: time.sleep(0.2) or persist(turn.report).status.ended, LONGEST_REPAIR, "its turn to end")
        return 1

    # Redis.

    def _on_server(self, fault):
        return partial(_holding, self._server, fault)

    @contextmanager
    def _any_server(self, chance):
        keys = chance.choice(self._rig.keys)
        with self._rig.redis(keys.number) as server:
            yield server, keys

    def _fill_redis(self, chance):
        """A worker joins meanwhile, and leaves again."""
        with self._database, self._rig.store.steady(), self._any_server(chance) as (server, _):
            return fill_redis(server, chance, self._rig.try_new_worker)

    def _flush_scripts(self, chance):
        with self._any_server(chance) as (server, _):
            return int(server.script_flush())

    def _cut_connections(self, chance):
        with self._any_server(chance) as (server, _):
            ours = [each for each in server.client_list() if each["name"].startswith(self._rig.fleet.prefix)]
            return sum(server.client_kill_filter(_id=each["id"]) for each in some(ours, chance))

    def _intercept_messages(self, chance, copies):
        """Pop messages as a worker would, and put back this many copies of each."""
        with self._any_server(chance) as (server, keys):
            queues = [keys.celery + queue for queue in (TOOLS_QUEUE, STEPS_QUEUE, NEW_TURNS_QUEUE)]
            taken = []
            while len(taken) < _BURST and (popped := server.brpop(queues, timeout=1)):
                taken.append(popped)
            for queue, message in taken * copies:
                server.lpush(queue, message)
        return len(taken)

    # The archive.

    def _on_database(self, fault):
        return partial(_holding, self._database, fault)

    def _catch_archiving(self, worker, harm, chance):
        """Harm it in mid-batch, or else at some moment around its commit."""
        with self._database:
            is_early = chance.random() < 0.4
            with self._rig.archive.catching(worker) as is_caught:
                if is_caught and is_early:
                    harm()
            if is_caught and not is_early:
                time.sleep(chance.uniform(0, 0.03))
                harm()
        return is_caught

    def _kill_archiving_worker(self, chance):
        worker = self._take_worker()
        if not self._catch_archiving(worker, partial(self._rig.kill, worker), chance):
            self._rig.unharmed.put(worker)
            return 0
        self._rig.start_worker()
        return 1

    def _freeze_archiving_worker(self, chance):
        worker = self._take_worker()
        with ExitStack() as stack:
            is_caught = self._catch_archiving(
                worker, lambda: stack.enter_context(self._rig.frozen(worker)), chance
            )
            if is_caught:
                self._wait_for_takeover(worker, chance)
        self._rig.unharmed.put(worker)
        return int(is_caught)

    # The provider.

    def _trouble_provider(self, name, chance):
        before = self._model.met[name]
        self._model.troubles.extend([name] * _BURST)
        while name in self._model.troubles.copy():
            time.sleep(0.2)
        return min(self._model.met[name] - before, _BURST)

    def _fail_provider(self, chance):
        """It answers every request with an error."""
        provider, model = chance.choice(MODELS).partition("/")[0], self._model
        with self._provider:
            before = model.met[f"{provider} outage"]
            model.outages[provider] = Failure(chance.choice(["overloaded", "server_error", "rate_limit"]))
            time.sleep(chance.uniform(2, 8))
            del model.outages[provider]
            return model.met[f"{provider} outage"] - before

    def _stop_provider(self, chance):
        """Its connections drop, and new ones are refused."""
        with self._provider:
            self._rig.fleet.model.stop()
            time.sleep(chance.uniform(1, 4))
            self._rig.fleet.model.start()
        return 1


def _holding(lock, fault, chance):
    with lock:
        return fault(chance)
