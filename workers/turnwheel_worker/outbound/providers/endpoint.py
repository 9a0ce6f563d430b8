"""A provider's base URL and key, with the connections to it."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import cast

import httpx

from turnwheel.plumbing.jsontext import well_formed
from turnwheel_worker.outbound.network import Network, parse_url
from turnwheel_worker.outbound.providers.adapter import Headers, Request
from turnwheel_worker.outbound.providers.connection import KEEPALIVE_SECONDS, Connection, drain
from turnwheel_worker.outbound.providers.exchange import Fault, ProviderError
from turnwheel_worker.outbound.providers.failures import bad_response, http_failure
from turnwheel_worker.outbound.providers.routes import Route
from turnwheel_worker.outbound.providers.stalls import StallWatch
from turnwheel_worker.plumbing.interrupt import Interrupt

MAX_RESPONSE_BYTES = 128 * 1024 * 1024

_MAX_ERROR_BYTES = 64 * 1024
_MAX_MESSAGE_LENGTH = 1000
_INTERRUPTED = "the request was interrupted"
_HEADERS = (
    ("content-type", "application/json"),
    ("accept-encoding", "identity"),
    ("user-agent", "turnwheel"),
)


class Endpoint:
    """Idle connections wait on a stack, because a shared httpx pool scans them all on every request."""

    def __init__(
        self, route: Route, environ: Mapping[str, str], network: Network, stall_timeout: float
    ) -> None:
        key = _key(route, environ)
        base = _base_url(route, environ)
        self._base = str(base).rstrip("/")
        self._url = lru_cache(maxsize=256)(lambda path: httpx.URL(self._base + path))
        self._headers = [(b"host", base.netloc), *_encoded(_HEADERS + route.adapter.headers(key))]
        self._secrets = _any_of([key] if self._base == route.default_url else [key, *_spellings(base)])
        self._tls, self._proxy = network.tls_for(base), network.proxy_for(base)
        self._stalls = StallWatch(stall_timeout)
        self._idle: deque[Connection] = deque()
        self._lock = threading.Lock()
        self._closed = False

    def post(self, request: Request, interrupt: Interrupt, receive: Callable[[bytes], bool | None]) -> None:
        """Pass the body of a 200 to `receive` chunk by chunk, until it ends or `receive` returns true."""
        if interrupt.is_set():
            raise _unavailable(_INTERRUPTED)
        connection = self._take()
        self._stalls.add(connection)
        try:
            with interrupt.calling(connection.abort):
                self._exchange(connection, request, receive)
        except httpx.TransportError as error:
            raise self._cut_off(connection) if connection.aborted else _unreachable(error) from None
        finally:
            self._stalls.remove(connection)
            self._give_back(connection)

    def redact(self, message: str) -> str:
        return well_formed(self._secrets.sub("[redacted]", message)[:_MAX_MESSAGE_LENGTH])

    def close(self) -> None:
        """Close the idle connections now, and each of the others when its request ends."""
        self._stalls.close()
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().close()

    def _exchange(
        self, connection: Connection, request: Request, receive: Callable[[bytes], bool | None]
    ) -> None:
        headers = [*self._headers, *_encoded(request.headers), (b"content-length", b"%d" % len(request.body))]
        response = connection.post(self._url(request.path), headers, request.body)
        stream = cast(httpx.SyncByteStream, response.stream)
        try:
            chunks = iter(stream)
            if response.status_code != 200:
                raise http_failure(response.status_code, response.headers, _error_body(chunks))
            size = 0
            for chunk in chunks:
                connection.active_at = time.monotonic()
                size += len(chunk)
                if size > MAX_RESPONSE_BYTES:
                    raise bad_response(f"the response is over {MAX_RESPONSE_BYTES:,} bytes", retryable=False)
                if connection.aborted:
                    break
                if receive(chunk):
                    drain(response, chunks)
                    return
            if connection.aborted:
                raise self._cut_off(connection)
        finally:
            stream.close()

    def _take(self) -> Connection:
        with self._lock:
            if self._idle:
                return self._idle.pop()
        return Connection(self._tls, self._proxy)

    def _give_back(self, connection: Connection) -> None:
        connection.active_at = now = time.monotonic()
        with self._lock:
            if self._closed or connection.aborted:
                connection.close()
                return
            self._idle.append(connection)
            while now - self._idle[0].active_at > KEEPALIVE_SECONDS:
                self._idle.popleft().close()

    def _cut_off(self, connection: Connection) -> ProviderError:
        stall = f"the connection stalled for {self._stalls.seconds:g} s"
        return _unavailable(stall if connection.stalled else _INTERRUPTED)


def _unreachable(error: Exception) -> ProviderError:
    return _unavailable(f"the connection failed ({type(error).__name__}: {error})")


def _unavailable(reason: str) -> ProviderError:
    return ProviderError(Fault.UNAVAILABLE, reason, retryable=True)


def _key(route: Route, environ: Mapping[str, str]) -> str:
    key = environ.get(route.key_variable, "").strip()  # A key read from a file often ends in a newline.
    if not (key and key.isascii() and key.isprintable()):
        problem = "holds characters that a header cannot carry" if key else "is not set on the worker"
        raise ProviderError(Fault.NOT_CONFIGURED, f"{route.key_variable} {problem}")
    return key


def _base_url(route: Route, environ: Mapping[str, str]) -> httpx.URL:
    variable = route.url_variable
    url = parse_url(variable, environ.get(variable, "").strip() or route.default_url)
    if url.userinfo or url.query or url.fragment:
        raise ProviderError(
            Fault.NOT_CONFIGURED, f"{variable} may not have credentials, a query or a fragment"
        )
    return url


def _spellings(base: httpx.URL) -> list[str]:
    """The ways in which an error message might quote a base URL, longest first."""
    path = base.path.rstrip("/").removesuffix("/v1")
    return [str(base).rstrip("/"), base.netloc.decode(), base.host, *filter(None, [path])]


def _any_of(secrets: list[str]) -> re.Pattern[str]:
    # A short secret, such as a local server's dummy key, also occurs inside ordinary words.
    escaped = (re.escape(text) if len(text) >= 8 else rf"(?<!\w){re.escape(text)}(?!\w)" for text in secrets)
    return re.compile("|".join(escaped))


def _encoded(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode()) for name, value in headers]


def _error_body(chunks: Iterator[bytes]) -> bytes:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > _MAX_ERROR_BYTES:
            break
    return bytes(body)
