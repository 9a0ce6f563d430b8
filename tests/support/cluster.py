"""A Redis Cluster on loopback, whose primaries can be killed and whose slots can be moved."""

from contextlib import ExitStack, contextmanager

from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOTS

from tests.support.sentinel import ask
from turnwheel.store.keys import Keys
from turnwheel_worker.plumbing.local.process import free_port, until
from turnwheel_worker.plumbing.local.redis import LocalRedis

_OPTIONS = (
    *("--cluster-enabled", "yes", "--cluster-require-full-coverage", "no"),
    *("--cluster-allow-replica-migration", "no", "--cluster-replica-validity-factor", "0"),
    *("--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1"),
)


def slots_of(partitions):
    """The slot of each of so many partitions."""
    return [Keys.under("any", 0, number, partitions).slot for number in range(partitions)]


class LocalCluster:
    """`replicas` is for each primary. A failover needs 3 primaries."""

    def __init__(self, directory, *, primaries=3, replicas=0, node_timeout=2.0, options=()):
        self._shape = primaries, replicas
        self._bus_ports = [free_port() for _ in range(primaries * (1 + replicas))]
        options = (*_OPTIONS, "--cluster-node-timeout", str(round(node_timeout * 1000)), *options)
        self.servers = [
            LocalRedis(directory / f"node-{number}", options=(*options, "--cluster-port", str(bus_port)))
            for number, bus_port in enumerate(self._bus_ports)
        ]
        self.url = "redis+cluster://" + ",".join(f"127.0.0.1:{server.port}" for server in self.servers)

    def __enter__(self):
        with ExitStack() as stack:
            for server in self.servers:
                stack.callback(lambda server=server: server.process and server.process.kill())
                server.start()
            self._form()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _form(self):
        count, _ = self._shape
        self._ids = {server: ask(server.port, "CLUSTER", "MYID") for server in self.servers}
        for number, server in enumerate(self.servers):
            ask(server.port, "CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            if number < count:
                first, end = (SLOTS * each // count for each in (number, number + 1))
                ask(server.port, "CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        for number, server in enumerate(self.servers):
            for other, bus_port in zip(self.servers[:number], self._bus_ports, strict=False):
                ask(server.port, "CLUSTER", "MEET", "127.0.0.1", other.port, bus_port)
        for number, server in list(enumerate(self.servers))[count:]:
            primary = self._ids[self.servers[number % count]]
            until(lambda: primary in ask(server.port, "CLUSTER", "NODES"), what="nodes to meet")  # noqa: B023
            ask(server.port, "CLUSTER", "REPLICATE", primary)
        self.settle()

    def live(self):
        return [server for server in self.servers if server.process.exit_code is None]

    def primaries(self):
        return [server for server in self.live() if (ask(server.port, "ROLE") or [""])[0] == "master"]

    def primary_of(self, slot):
        """The live server that says it serves the slot, or `None` during a failover."""
        for server in self.primaries():
            for first, last, (_, port, *_), *_ in ask(server.port, "CLUSTER", "SLOTS") or ():
                if first <= slot <= last and port == server.port:
                    return server
        return None

    def settle(self):
        """Wait until the live nodes agree, every slot has a live primary, and the replicas are in step."""

        def view_of(server):
            ranges = ask(server.port, "CLUSTER", "SLOTS") or ()
            return sorted((first, last, primary[1], len(rest)) for first, last, primary, *rest in ranges)

        def is_settled():
            live, primaries = self.live(), self.primaries()
            view, *others = map(view_of, live)
            online = sum(str(ask(each.port, "INFO", "replication")).count("online") for each in primaries)
            return (
                all(other == view for other in others)
                and sum(last - first + 1 for first, last, *_ in view) == SLOTS
                and {port for _, _, port, _ in view} == {each.port for each in primaries}
                and online == len(live) - len(primaries)
                and all("cluster_state:ok" in (ask(each.port, "CLUSTER", "INFO") or "") for each in live)
            )

        until(is_settled, timeout=90, what="the cluster to settle")

    def fail_over(self, slot):
        """Kill the slot's primary, wait for a replica to take its place, and give the dead server."""
        dead = self.primary_of(slot)
        dead.process.kill()
        until(lambda: self.primary_of(slot), timeout=90, what="a failover")
        return dead

    def switch_over(self, slot):
        """Have the slot's primary and one of its replicas change places, as for maintenance."""
        port = self.primary_of(slot).port
        heir = next(
            each for each in self.live() if ask(each.port, "ROLE")[:3] == ["slave", "127.0.0.1", port]
        )
        ask(heir.port, "CLUSTER", "FAILOVER")
        until(lambda: self.primary_of(slot) is heir, timeout=90, what="a failover")
        self.settle()

    def rejoin(self, server):
        """Start a dead server again, and wait until it is a replica of the new primary."""
        server.start()
        self.settle()

    def move(self, slot, target=None):
        """Move a slot to another primary key by key, as `redis-cli --cluster reshard` does."""
        with self.half_moved(slot, target):
            pass

    @contextmanager
    def half_moved(self, slot, target=None):
        """Inside, each of two primaries holds about half of the slot's keys."""
        source, primaries = self.primary_of(slot), self.primaries()
        target = target or primaries[(primaries.index(source) + 1) % len(primaries)]

        def migrate(most):
            if keys := ask(source.port, "CLUSTER", "GETKEYSINSLOT", slot, most):
                ask(source.port, "MIGRATE", "127.0.0.1", target.port, "", 0, 10_000, "REPLACE", "KEYS", *keys)
            return keys != []

        ask(target.port, "CLUSTER", "SETSLOT", slot, "IMPORTING", self._ids[source])
        ask(source.port, "CLUSTER", "SETSLOT", slot, "MIGRATING", self._ids[target])
        migrate(ask(source.port, "CLUSTER", "COUNTKEYSINSLOT", slot) // 2)
        try:
            yield
        finally:
            while migrate(100):
                pass
            for server in dict.fromkeys([target, source, *primaries]):
                ask(server.port, "CLUSTER", "SETSLOT", slot, "NODE", self._ids[target])
