"""Bounds what open connections hold before a request is read, which anyone can make the gateway do."""

import asyncio
import time
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from turnwheel_worker.inbound.gateway.budget import MIB

LARGEST_HEAD = 16 * 1024
_ALL_BYTES = 384 * MIB
_READ_BYTES = 32 * 1024
# As measured, with some room: a connection, a request with its task and frames, and one header's objects.
_CONNECTION_BYTES = 6 * 1024
_REQUEST_BYTES = 30 * 1024
_HEADER_BYTES = 320
#: How long a new connection has to send its request before it counts as idle.
_NEW_SECONDS = 1.0


class Connections:
    def __init__(self, size: int = _ALL_BYTES) -> None:
        self._size = size
        self._weights: dict[Connection, int] = {}
        self._total = 0

    def protocol(self, **options: Any) -> "Connection":
        return Connection(self, **options)

    def weigh(self, connection: "Connection") -> None:
        weight = connection.weight
        self._total += weight - self._weights.get(connection, 0)
        self._weights[connection] = weight
        if self._total > self._size:
            self._shed()

    def forget(self, connection: "Connection") -> None:
        self._total -= self._weights.pop(connection, 0)

    def _shed(self) -> None:
        """Idle connections go first, and the heaviest of each kind. Some more, so that this is rare."""
        for connection in sorted(self._weights, key=lambda each: (each.in_use, -self._weights[each])):
            if self._total <= self._size * 0.97:
                return
            self.forget(connection)
            connection.transport.abort()


class Connection(H11Protocol):
    def __init__(self, connections: Connections, **options: Any) -> None:
        super().__init__(**options)
        self._all = connections
        self._made_at = time.monotonic()

    @property
    def in_use(self) -> bool:
        return self._has_request or time.monotonic() - self._made_at < _NEW_SECONDS

    @property
    def weight(self) -> int:
        weight = _CONNECTION_BYTES + len(self.conn.trailing_data[0]) + self.transport.get_write_buffer_size()
        if self.cycle:
            # Text of the head is kept as it came, and again as the framework decodes it.
            head = len(self.scope["raw_path"]) + len(self.scope["query_string"])
            head += sum(len(name) + len(value) for name, value in self.headers)
            weight += 3 * head + _HEADER_BYTES * len(self.headers) + len(self.cycle.body)
        return weight + _REQUEST_BYTES * self._has_request

    @property
    def _has_request(self) -> bool:
        return bool(self.cycle and not self.cycle.response_complete)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.max_size = _READ_BYTES  # type: ignore[attr-defined]
        # So that a reply stays with its request, where it is counted, until the kernel has taken it.
        transport.set_write_buffer_limits(0)
        self._all.weigh(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._all.forget(self)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._all.weigh(self)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if not self.transport.is_closing():
            # uvicorn reads on after each reply, however many requests it has still to answer.
            if len(self.conn.trailing_data[0]) > LARGEST_HEAD:
                self.flow.pause_reading()
            self._all.weigh(self)
