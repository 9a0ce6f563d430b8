"""The gateway's process: its socket, its limits and its shutdown."""

import asyncio
import logging
import resource
import signal
import socket
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from turnwheel.errors import ConfigurationError
from turnwheel_worker.inbound.gateway.access import holders_of
from turnwheel_worker.inbound.gateway.app import create_app
from turnwheel_worker.inbound.gateway.backend import Backend
from turnwheel_worker.inbound.gateway.connections import LARGEST_HEAD, Connections
from turnwheel_worker.inbound.gateway.settings import GatewaySettings

log = logging.getLogger("turnwheel.gateway")

_OPEN_FILES = 65_536
_UNSENT_BYTES = 16 * 1024
_SHORTEST_SAFE_TOKEN = 16
#: Longer than a load balancer's usual minute, so that it never reuses a connection as we close it.
_IDLE_SECONDS = 75
#: How long a stopping gateway waits for callers that are slow to send or to read.
_GRACE_SECONDS = 3.0


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, backend: Backend, *, access_log: bool) -> None:
        self._backend = backend
        # Its warnings are of callers' requests, such as the offer of HTTP/2 that Java makes with every one.
        logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
        # We cut replies off on purpose, which it takes for a mistake.
        logging.getLogger("uvicorn.error").addFilter(lambda entry: "without completing" not in str(entry.msg))
        config = uvicorn.Config(
            app,
            # Unlike httptools and uvloop, h11 and asyncio let us bound what a connection holds.
            http=Connections().protocol,  # type: ignore[arg-type]
            loop="asyncio",
            h11_max_incomplete_event_size=LARGEST_HEAD,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=access_log,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=_IDLE_SECONDS,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._backend.holds.release_all()
        asyncio.get_running_loop().call_later(_GRACE_SECONDS, self._hang_up)
        await super().shutdown(sockets)
        await self._backend.client.close()

    def _hang_up(self) -> None:
        for connection in tuple(self.server_state.connections):
            connection.transport.abort()


class _Gateway(Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():
            host, port, *_ = listener.getsockname()
            log.info("The gateway is ready at http://%s:%d", f"[{host}]" if ":" in host else host, port)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("The gateway is stopping.")
        await super().shutdown(sockets)


def serve(host: str, port: int, *, access_log: bool) -> None:
    """Run until SIGTERM or SIGINT. Raises `ConfigurationError` if the gateway must not start."""
    settings = GatewaySettings.from_environ()
    _allow_many_connections()
    backend = Backend(settings)
    server = _Gateway(create_app(settings, backend), backend, access_log=access_log)
    # uvicorn raises the signal again once it has stopped, which must not make a clean stop look like a kill.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    with listen(host, port) as listener:
        if min(map(len, holders_of(settings))) < _SHORTEST_SAFE_TOKEN:
            log.warning("A token is short enough to guess. `openssl rand -hex 32` makes a safe one.")
        server.run([listener])


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except (OSError, ValueError, TypeError) as error:
        raise ConfigurationError(f"Cannot listen on {host!r}, port {port}: {error}") from None
    # Connections inherit this. Without it, small events would wait for one another's acknowledgements.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # A container pays for its sockets' buffers too, and a reader that has stalled would fill megabytes.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    return listener


def _allow_many_connections() -> None:
    """Each reader is an open file, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
