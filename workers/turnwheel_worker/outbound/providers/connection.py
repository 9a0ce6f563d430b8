"""One keep-alive connection that another thread can cut."""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import httpx

#: Well under the few minutes after which NAT gateways silently forget an idle connection.
KEEPALIVE_SECONDS = 60.0

_CONNECT_SECONDS = 10.0
_DRAIN_SECONDS = 0.25
_DRAIN_CHUNKS = 4
_UPLOAD_PIECE = 256 * 1024
_ONE_CONNECTION = httpx.Limits(max_connections=1, keepalive_expiry=KEEPALIVE_SECONDS)

_sending = threading.local()


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not getattr(_sending, "now", False)


# At DEBUG, httpcore logs hosts and response headers. Other code's requests stay visible.
for _logger in ("httpcore.connection", "httpcore.http11", "httpcore.proxy"):
    logging.getLogger(_logger).addFilter(_is_not_ours)


class _Socket(socket.socket):
    """httpx sets the timeout before every read and write, which is a system call even if nothing changes."""

    __slots__ = ()

    def settimeout(self, value: float | None) -> None:
        if value != self.gettimeout():
            super().settimeout(value)


class _TlsSocket(ssl.SSLSocket, _Socket):
    pass


class _Upload(httpx.SyncByteStream):
    """A body in pieces, so that a slow upload is not taken for a stall."""

    def __init__(self, body: bytes, connection: "Connection") -> None:
        self._body = body
        self._connection = connection

    def __iter__(self) -> Iterator[bytes]:
        for start in range(0, len(self._body), _UPLOAD_PIECE):
            yield self._body[start : start + _UPLOAD_PIECE]
            self._connection.active_at = time.monotonic()


class Connection:
    """A bare transport: no client, so no cookies, no redirects and no log line with the URL.

    Once it is open, nothing but `abort` ends a wait.
    """

    def __init__(self, tls: ssl.SSLContext, proxy: httpx.Proxy | None) -> None:
        self._transport = httpx.HTTPTransport(verify=tls, proxy=proxy, limits=_ONE_CONNECTION)
        timeout = httpx.Timeout(None, connect=_CONNECT_SECONDS)
        self._extensions = {"timeout": timeout.as_dict(), "trace": self._trace}
        self._socket: socket.socket | None = None
        self._reused = False
        self.aborted = False
        self.stalled = False
        self.active_at = 0.0

    def post(self, url: httpx.URL, headers: list[tuple[bytes, bytes]], body: bytes) -> httpx.Response:
        request = httpx.Request(
            "POST", url, headers=headers, stream=_Upload(body, self), extensions=self._extensions
        )
        self._reused = True  # Until the trace shows a new socket.
        _sending.now = True
        try:
            return self._transport.handle_request(request)
        except (httpx.ReadError, httpx.RemoteProtocolError):
            if self.aborted or not self._reused:
                raise
            # The server closed the idle connection just as we wrote to it.
            return self._transport.handle_request(request)
        finally:
            _sending.now = False

    def abort(self) -> None:
        """Wake the thread that is using this connection. Closing the response instead would block."""
        self.aborted = True
        if (sock := self._socket) is not None:
            with suppress(OSError):
                # `SSLSocket.shutdown` would also drop the TLS state under the other thread.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def close(self) -> None:
        self._transport.close()

    def _trace(self, event: str, info: dict[str, Any]) -> None:
        """Follow the socket, which httpx shows no other way until the response's headers are in."""
        if event.startswith("http11."):
            return
        if event.endswith("connect_tcp.complete"):
            self._reused = False
            self._socket = _socket_of(info["return_value"])
        elif event.endswith("start_tls.started") and self._socket:
            # The handshake takes the descriptor away from the plain socket.
            try:
                self._socket = socket.fromfd(self._socket.fileno(), self._socket.family, self._socket.type)
            except OSError:  # Out of descriptors: only this handshake goes without a way to abort it.
                self._socket = None
        elif event.endswith(("start_tls.complete", "start_tls.failed")):
            duplicate, stream = self._socket, info.get("return_value")
            self._socket = stream and _socket_of(stream)
            if duplicate:
                duplicate.close()
        if self.aborted:
            self.abort()


def _socket_of(stream: Any) -> socket.socket:
    sock: socket.socket = stream.get_extra_info("socket")
    sock.__class__ = _TlsSocket if isinstance(sock, ssl.SSLSocket) else _Socket
    return sock


def drain(response: httpx.Response, chunks: Iterator[bytes]) -> None:
    """Read the end of a body whose content is complete, so that its connection can be used again.

    The wait is brief: a server that holds the stream open must not hold up a finished response.
    """
    stream = response.extensions["network_stream"]
    read = stream.read
    # httpx fixes a body's timeout at its first read.
    stream.read = lambda max_bytes, timeout=None: read(max_bytes, _DRAIN_SECONDS)
    try:
        with suppress(httpx.TransportError):
            for _ in range(_DRAIN_CHUNKS):
                next(chunks, None)
    finally:
        del stream.read
