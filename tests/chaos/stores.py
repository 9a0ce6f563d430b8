"""The three kinds of Redis that a run can use, each with the faults that only it can have.

`server_faults` each need the servers to themselves. `other_faults` overlap with any.
"""

import shutil
import threading
import time
from contextlib import nullcontext, suppress

import redis

from tests.chaos.aside import aside
from tests.chaos.network import Network
from tests.support.cluster import LocalCluster, slots_of
from tests.support.sentinel import SERVICE, Replicated, ask
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.plumbing.local.redis import LocalRedis

LONGEST_REPAIR = 120


def keep_log(process, directory):
    """A server that is started again begins its log afresh."""
    shutil.copy(process.log, directory / f"{process.log.stem}-until-{time.strftime('%H%M%S')}.log")


class Store:
    partitions = 1
    #: Whether what was read may be lost.
    fails_over = True

    def steady(self):
        """While this is entered, a worker that starts gets its replies."""
        return nullcontext()


class Single(Store):
    """One server, behind a proxy."""

    fails_over = False

    def __init__(self, directory, stack):
        self._server = stack.enter_context(LocalRedis(directory / "redis"))
        self._network = stack.enter_context(aside(Network, self._server.port))
        self.url, self.servers = self._network.address(), [self._server]
        self._losing_replies = threading.Lock()
        self.server_faults = {"Redis killed": (2, self._kill)}
        self.other_faults = {
            "connections half-open": (2, lambda chance: self._network.silence_some(chance.random())),
            "replies lost": (3, self._lose_replies),
        }

    def primary_of(self, partition):
        return self._server

    def steady(self):
        return self._losing_replies

    def _kill(self, chance):
        self._server.process.kill()
        keep_log(self._server.process, self._server.directory)
        time.sleep(chance.uniform(0, 3))
        self._server.start()
        return 1

    def _lose_replies(self, chance):
        with self._losing_replies:
            return self._network.lose_replies(chance.random(), seconds=2)


class Sentinels(Store):
    """A primary, two replicas and three Sentinels."""

    def __init__(self, directory, stack):
        self._replicated = stack.enter_context(Replicated(directory))
        self.url, self.servers = self._replicated.url, self._replicated.servers
        self.server_faults = {"primary killed": (2, self._kill), "primary switched": (1, self._switch)}
        self.other_faults = {}

    def primary_of(self, partition):
        return self._replicated.primary()

    def _kill(self, chance):
        dead = self._replicated.fail_over()
        keep_log(dead.process, dead.directory)
        self._replicated.rejoin(dead)
        self._replicated.settle()
        return 1

    def _switch(self, chance):
        """A planned failover. The old primary lives on, and takes writes until it is told."""
        replicated = self._replicated
        old = replicated.primary()

        def switched():
            # Sentinel refuses while a failover is under way, or until it has heard from a replica.
            with suppress(redis.ResponseError):
                ask(replicated.sentinel_ports[0], "SENTINEL", "FAILOVER", SERVICE)
            time.sleep(1)
            return replicated.primary() is not old

        until(switched, LONGEST_REPAIR, "a planned failover")
        replicated.wait_for_replicas(replicated.primary(), len(replicated.servers) - 1)
        replicated.settle()
        return 1


class Cluster(Store):
    """Three primaries, each with a replica."""

    partitions = 3

    def __init__(self, directory, stack):
        self._cluster = stack.enter_context(LocalCluster(directory, replicas=1, node_timeout=3))
        self._slots = slots_of(self.partitions)
        self.url, self.servers = self._cluster.url, self._cluster.servers
        self.server_faults = {"primary killed": (3, self._kill), "slot moved": (3, self._move)}
        self.other_faults = {}

    def primary_of(self, partition):
        def found():
            return self._cluster.primary_of(self._slots[partition]) or time.sleep(0.2)

        return until(found, LONGEST_REPAIR, "a primary")

    def _kill(self, chance):
        dead = self._cluster.fail_over(chance.choice(self._slots))
        keep_log(dead.process, dead.directory)
        self._cluster.rejoin(dead)
        return 1

    def _move(self, chance):
        """Key by key, with a pause halfway."""
        with self._cluster.half_moved(chance.choice(self._slots)):
            time.sleep(chance.uniform(0, 2))
        self._cluster.settle()
        return 1
