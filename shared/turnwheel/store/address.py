"""Where Redis is, and how to open a connection to its primary."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from redis import Connection, SSLConnection, UnixDomainSocketConnection
from redis.connection import AbstractConnection, parse_url
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import ResponseError
from redis.sentinel import Sentinel

from turnwheel.errors import ConfigurationError
from turnwheel.store.topology import Place, Topology

CONNECT_TIMEOUT = 2.0
#: For asking a Sentinel or a node where the primary is. Another is asked next.
_QUICKLY = {"socket_timeout": 0.5, "socket_connect_timeout": 0.5}
# Without this, redis-py spends two round trips on naming itself, and reads its own version from disk.
_NO_GREETING = dict.fromkeys(
    ["driver_info"]
    if "driver_info" in signature(AbstractConnection).parameters
    else ["lib_name", "lib_version"]
)
_FORMS = (
    "redis://[user:password@]host[:port][/db], rediss://... for TLS, unix:///path, "
    "redis+sentinel://[user:password@]host:port,host:port/service[/db], or "
    "redis+cluster://[user:password@]host:port,host:port"
)


def named(name: str) -> dict[str, Any]:
    """redis-py's arguments for a connection that has this name in CLIENT LIST, where CLIENT is allowed."""
    return {"client_name": None, "redis_connect_func": partial(_greet, name)}


def _greet(name: str, connection: AbstractConnection) -> None:
    connection.on_connect()
    connection.send_command("CLIENT", "SETNAME", name, check_health=False)
    with suppress(ResponseError):
        connection.read_response()


@dataclass(frozen=True)
class Address:
    #: redis-py's connection arguments, credentials among them.
    options: dict[str, Any] = field(repr=False)
    tls: bool = False
    sentinels: tuple[Place, ...] = ()
    service: str | None = None
    sentinel_options: dict[str, Any] = field(default_factory=dict, repr=False)
    cluster: Topology | None = None

    @classmethod
    def parse(cls, url: str, password: str | None = None) -> Self:
        try:
            if "+cluster://" in url:
                address = cls._of_cluster(url, password)
            else:
                address = cls._behind_sentinel(url) if "+sentinel://" in url else cls._direct(url)
            address.connection("")
        except (ValueError, TypeError):
            # The cause may quote the URL, and so its password.
            raise ConfigurationError(f"The Redis URL must have one of the forms {_FORMS}.") from None
        if password:
            address.options.setdefault("password", password)
        return address

    @classmethod
    def _direct(cls, url: str) -> Self:
        options: dict[str, Any] = parse_url(url)
        if "path" not in options:
            options = {"host": "localhost", "port": 6379, **options}
            int(urlsplit(url).path.strip("/") or 0)
        return cls(options, tls=options.pop("connection_class", None) is SSLConnection)

    @classmethod
    def _behind_sentinel(cls, url: str) -> Self:
        scheme, _, rest = url.partition("+sentinel://")
        authority, _, rest = rest.partition("/")
        path, _, query = rest.partition("?")
        credentials, at, hosts = authority.rpartition("@")
        service, _, db = path.partition("/")
        if not service:
            raise ValueError("no service")
        server = cls._direct(f"{scheme}://{credentials}{at}localhost/{db}?{query}")
        own = {name: server.options.pop(name) for name, _ in parse_qsl(query) if name.startswith("sentinel_")}
        sentinel_options = {name.removeprefix("sentinel_"): value for name, value in own.items()}
        if server.tls:
            sentinel_options |= {"ssl": True, **server.tls_options}
        sentinels = _places(hosts, 26379)
        return cls(server.options, server.tls, sentinels, unquote(service), _QUICKLY | sentinel_options)

    @classmethod
    def _of_cluster(cls, url: str, password: str | None) -> Self:
        parts = urlsplit(url.replace("+cluster://", "://", 1).replace("[", "%5B").replace("]", "%5D"))
        credentials, at, hosts = parts.netloc.rpartition("@")
        server = cls._direct(f"{parts.scheme}://{credentials}{at}localhost{parts.path}?{parts.query}")
        if server.db or "path" in server.options:
            raise ValueError("a cluster has one database, and no socket file")
        options = {
            name: value for name, value in server.options.items() if name not in ("host", "port", "db")
        }
        if password:
            options.setdefault("password", password)
        for_asking = (
            options | _QUICKLY | _NO_GREETING | {"protocol": 2} | ({"ssl": True} if server.tls else {})
        )
        return cls(options, server.tls, cluster=Topology(_places(unquote(hosts), 6379), for_asking))

    @property
    def db(self) -> int:
        return int(self.options.get("db", 0))

    @property
    def tls_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name.startswith("ssl_")}

    def __str__(self) -> str:
        if self.service:
            return f"{self.service} (Sentinel {_listed(self.sentinels)})"
        if self.cluster:
            return _listed(self.cluster.seeds)
        return str(self.options.get("path") or f"{self.options['host']}:{self.options['port']}")

    def of_slot(self, slot: int | None) -> str:
        """For messages. On a cluster, the primary that was last known to serve the slot."""
        if self.cluster is None or slot is None:
            return str(self)
        return _listed([self.cluster.primary(slot, afresh=False)])

    def connection(self, name: str, **overrides: Any) -> AbstractConnection:
        """A connection that is not yet open."""
        options = {**self.options, "protocol": 2, **named(name), **_NO_GREETING, **overrides}
        if "path" in options:
            return UnixDomainSocketConnection(**options)  # type: ignore[abstract]
        kind = SSLConnection if self.tls else Connection
        return kind(**{"socket_connect_timeout": CONNECT_TIMEOUT, "socket_keepalive": True, **options})

    def connect(
        self, name: str, timeout: float, slot: int | None = None, *, afresh: bool = False
    ) -> AbstractConnection:
        """Open a connection to whichever server is the primary now. `name` shows in CLIENT LIST.

        On a cluster, that is the primary of `slot`. `afresh` is for a caller that has just failed there.
        """
        connection = self.connection(name, socket_timeout=timeout, **self._primary(slot or 0, afresh))
        connection.connect()
        return connection

    def _primary(self, slot: int, afresh: bool) -> dict[str, Any]:
        if self.cluster:
            host, port = self.cluster.primary(slot, afresh=afresh)
            return {"host": host, "port": port}
        if not self.service:
            return {}
        sentinel = Sentinel(self.sentinels, sentinel_kwargs=self.sentinel_options)
        try:
            host, port = sentinel.discover_master(self.service)
        except RedisConnectionError:
            raise RedisConnectionError("no Sentinel names a primary") from None
        finally:
            for client in sentinel.sentinels:
                client.close()
        return {"host": host, "port": port}


def _places(hosts: str, usual_port: int) -> tuple[Place, ...]:
    places = (urlsplit(f"//{host}") for host in hosts.split(","))
    return tuple((place.hostname or "localhost", place.port or usual_port) for place in places)


def _listed(places: Iterable[Place]) -> str:
    return ", ".join(f"{host}:{port}" for host, port in places)
