"""Where Redis is, and how to open a connection to its primary."""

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

CONNECT_TIMEOUT = 2.0
_SENTINEL_TIMEOUT = 0.5
# Without this, redis-py spends two round trips on naming itself, and reads its own version from disk.
_NO_GREETING = dict.fromkeys(
    ["driver_info"]
    if "driver_info" in signature(AbstractConnection).parameters
    else ["lib_name", "lib_version"]
)
_FORMS = (
    "redis://[user:password@]host[:port][/db], rediss://... for TLS, unix:///path, or "
    "redis+sentinel://[user:password@]host:port,host:port/service[/db]"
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
    sentinels: tuple[tuple[str, int], ...] = ()
    service: str | None = None
    sentinel_options: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def parse(cls, url: str, password: str | None = None) -> Self:
        try:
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
        places = (urlsplit(f"//{host}") for host in hosts.split(","))
        sentinels = tuple((place.hostname or "localhost", place.port or 26379) for place in places)
        timeouts = {"socket_timeout": _SENTINEL_TIMEOUT, "socket_connect_timeout": _SENTINEL_TIMEOUT}
        return cls(server.options, server.tls, sentinels, unquote(service), timeouts | sentinel_options)

    @property
    def db(self) -> int:
        return int(self.options.get("db", 0))

    @property
    def tls_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name.startswith("ssl_")}

    def __str__(self) -> str:
        if self.service:
            return f"{self.service} (Sentinel {', '.join(f'{host}:{port}' for host, port in self.sentinels)})"
        return str(self.options.get("path") or f"{self.options['host']}:{self.options['port']}")

    def connection(self, name: str, **overrides: Any) -> AbstractConnection:
        """A connection that is not yet open."""
        options = {**self.options, "protocol": 2, **named(name), **_NO_GREETING, **overrides}
        if "path" in options:
            return UnixDomainSocketConnection(**options)  # type: ignore[abstract]
        kind = SSLConnection if self.tls else Connection
        return kind(**{"socket_connect_timeout": CONNECT_TIMEOUT, "socket_keepalive": True, **options})

    def connect(self, name: str, timeout: float) -> AbstractConnection:
        """Open a connection to whichever server is the primary now. `name` shows in CLIENT LIST."""
        connection = self.connection(name, socket_timeout=timeout, **self._primary())
        connection.connect()
        return connection

    def _primary(self) -> dict[str, Any]:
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
