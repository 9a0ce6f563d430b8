"""Replicated Redis on loopback: a primary, its replicas and, if wanted, real Sentinel processes."""

from contextlib import ExitStack

import redis

from turnwheel_worker.plumbing.local.process import Child, free_port, until
from turnwheel_worker.plumbing.local.redis import LocalRedis, find_server

SERVICE = "turns"
_QUICK_SYNC = ("--repl-diskless-sync-delay", "0")


def ask(port, *command):
    """One command's reply, or `None` if the server does not answer."""
    try:
        with redis.Redis(
            "127.0.0.1", port, decode_responses=True, socket_timeout=1, protocol=2, retry=None
        ) as link:
            return link.execute_command(*command)
    except (redis.ConnectionError, redis.TimeoutError):
        return None


class Replicated:
    def __init__(self, directory, *, replicas=2, sentinels=3):
        self._stack = ExitStack()
        self._directory = directory
        self._sentinel_count = sentinels
        self.servers = [
            LocalRedis(directory / f"redis-{n}", options=_QUICK_SYNC) for n in range(replicas + 1)
        ]
        self.sentinel_ports = []

    @property
    def url(self):
        return f"redis+sentinel://{','.join(f'127.0.0.1:{port}' for port in self.sentinel_ports)}/{SERVICE}/0"

    def __enter__(self):
        with ExitStack() as stack:
            for server in self.servers:
                stack.callback(lambda server=server: server.process and server.process.kill())
                server.start()
            self.follow(self.servers[0], self.servers[1:])
            sentinels = [self._start_sentinel(number, stack) for number in range(self._sentinel_count)]
            for sentinel in sentinels:
                until(
                    lambda s=sentinel: s.output.count("+sentinel ") >= len(sentinels) - 1,
                    what="Sentinels to meet",
                )
                until(
                    lambda s=sentinel: s.output.count("+slave ") >= len(self.servers) - 1,
                    what="replicas seen",
                )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def follow(self, primary, replicas):
        for replica in replicas:
            ask(replica.port, "REPLICAOF", "127.0.0.1", primary.port)
        self.wait_for_replicas(primary, len(replicas))

    @staticmethod
    def wait_for_replicas(primary, count):
        until(lambda: str(ask(primary.port, "INFO", "replication")).count("online") >= count, what="replicas")

    def primary(self):
        """The server that the first Sentinel names."""
        _, port = ask(self.sentinel_ports[0], "SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE)
        return next(server for server in self.servers if server.port == int(port))

    def settle(self):
        """Wait until every Sentinel names one live primary, and none is in the middle of a failover.

        A Sentinel whose newly promoted server dies before the failover ends can name it for ever.
        """

        def agreed():
            views = [ask(port, "SENTINEL MASTER", SERVICE) for port in self.sentinel_ports]
            expected = (self.primary().port, "master")
            return all(view and (view["port"], view["flags"]) == expected for view in views)

        until(agreed, timeout=60, what="Sentinels to agree")

    def fail_over(self):
        """Kill the primary, wait for Sentinel to promote a replica, and give the dead server."""
        dead = self.primary()
        dead.process.kill()
        until(lambda: self.primary() is not dead, timeout=60, what="a failover")
        return dead

    def rejoin(self, server):
        """Start a dead server again, and wait until it is a replica of the new primary."""
        server.start()
        ask(server.port, "REPLICAOF", "127.0.0.1", self.primary().port)
        self.wait_for_replicas(self.primary(), len(self.servers) - 1)

    def _start_sentinel(self, number, stack):
        port, config = free_port(), self._directory / f"sentinel-{number}.conf"
        lines = [
            f"port {port}",
            "bind 127.0.0.1",
            f"dir {self._directory}",
            f"sentinel monitor {SERVICE} 127.0.0.1 {self.servers[0].port} {self._sentinel_count // 2 + 1}",
            f"sentinel down-after-milliseconds {SERVICE} 1000",
            f"sentinel failover-timeout {SERVICE} 3000",
        ]
        config.write_text("\n".join(lines) + "\n")
        sentinel = Child([find_server(), str(config), "--sentinel"], config.with_suffix(".log"))
        stack.callback(sentinel.kill)
        sentinel.wait_until(lambda: "+monitor" in sentinel.output, "a Sentinel")
        self.sentinel_ports.append(port)
        return sentinel
