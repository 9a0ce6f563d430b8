"""One request and its response, as libcurl carries them."""

import threading
import time
from collections.abc import Mapping
from typing import Protocol

import pycurl

from turnwheel_worker.outbound.providers.exchange import Fault, ProviderError
from turnwheel_worker.outbound.providers.failures import bad_response, http_failure

MAX_RESPONSE_BYTES = 128 * 1024 * 1024

_MAX_ERROR_BYTES = 64 * 1024
#: A response that comes this fast would fill the socket's buffer if it were left alone.
_TORRENT_BYTES = 48 * 1024
#: libcurl's own words for the first two would name the proxy to whoever reads the turn.
_REASONS = {
    pycurl.E_COULDNT_RESOLVE_PROXY: "the proxy's name is not known",
    pycurl.E_COULDNT_CONNECT: "it was refused, or the address is unreachable",
    pycurl.E_PEER_FAILED_VERIFICATION: "CERTIFICATE_VERIFY_FAILED: {}",
}


class Receiver(Protocol):
    """Takes the body of a 200. It is called on the pump's thread, so it must not block."""

    #: It has all that it needs, whether or not the body has ended.
    satisfied: bool

    def receive(self, data: bytes) -> float | None:
        """Gives the seconds for which what follows may gather unread, or `None` if it must not."""


class Transfer:
    """The pump alone touches one between `Pump.carry` and its end."""

    def __init__(self, handle: pycurl.Curl, receiver: Receiver) -> None:
        self.handle = handle
        self.receiver = receiver
        self.is_done = False
        self._under_way = threading.Lock()
        self._under_way.acquire()
        self.error: Exception | None = None
        #: What libcurl has read since the last `deliver`.
        self.chunks: list[bytes] = []
        self.status = 0
        self._head: list[bytes] = []
        self._error_body = b""
        self._size = 0
        self._progress = (0, 0, 0)
        self._progressed_at = time.monotonic()
        handle.setopt(pycurl.WRITEFUNCTION, self.chunks.append)
        handle.setopt(pycurl.HEADERFUNCTION, self._head.append)

    def wait(self) -> None:
        self._under_way.acquire()

    def end(self, error: Exception | None) -> None:
        self.is_done, self.error = True, error
        self._under_way.release()

    def deliver(self) -> float | None:
        """Pass on what has been read. Gives the rest that the receiver allows."""
        data = b"".join(self.chunks)
        self.chunks.clear()
        self._size += len(data)
        self.status = self.status or self.handle.getinfo(pycurl.RESPONSE_CODE)
        if self.status != 200:
            self._error_body += data
            if self._size > _MAX_ERROR_BYTES:
                raise self.refusal()
            return None
        if self._size > MAX_RESPONSE_BYTES:
            raise bad_response(f"the response is over {MAX_RESPONSE_BYTES:,} bytes", retryable=False)
        rest = self.receiver.receive(data)
        return rest if len(data) < _TORRENT_BYTES else None

    def silent_for(self, now: float) -> float:
        """Seconds since a call of this last found more bytes sent or received."""
        progress = (self.handle.getinfo(pycurl.SIZE_UPLOAD_T), len(self._head), self._size)
        if progress != self._progress:
            self._progress, self._progressed_at = progress, now
        return now - self._progressed_at

    def refusal(self) -> ProviderError:
        return http_failure(self.status, _headers(self._head), self._error_body)


def unavailable(reason: str) -> ProviderError:
    return ProviderError(Fault.UNAVAILABLE, reason, retryable=True)


def connection_failure(code: int, reason: str) -> ProviderError:
    return unavailable(f"the connection failed ({_REASONS.get(code, '{}').format(reason)})")


def _headers(lines: list[bytes]) -> Mapping[str, str]:
    fields = (line.decode("latin-1").partition(":") for line in lines)
    return {name.lower(): value.strip() for name, _, value in fields}
