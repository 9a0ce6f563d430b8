"""Server-sent events, split from bytes in time linear in their length."""

from codecs import BOM_UTF8
from typing import TypeAlias

from turnwheel_worker.outbound.providers.failures import bad_response

#: A generated image arrives in one event.
MAX_EVENT_BYTES = 32 * 1024 * 1024

#: Fed after the last chunk, this completes an event that lacks its blank line.
END_OF_STREAM = b"\r\r"

#: The event's name, which may be empty, and its data.
Event: TypeAlias = tuple[bytes, bytes]


class EventSplitter:
    """Only CR, LF and CRLF end a line: JSON strings may hold U+2028 and its kin unescaped."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes."""
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

        searched = max(len(self._pending) - 1, 0)
        self._pending += chunk
        end = self._pending.rfind(b"\n\n", searched)
        if end < 0:
            _check_size(self._pending)
            return []
        blocks = bytes(self._pending[:end]).split(b"\n\n")
        del self._pending[: end + 2]
        return [event for event in map(_parse, blocks) if event[1]]


def _parse(block: bytes) -> Event:
    _check_size(block)
    name = b""
    data = []
    for line in block.removeprefix(BOM_UTF8).split(b"\n"):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.strip()
    return name, b"\n".join(data)


def _check_size(block: bytes | bytearray) -> None:
    if len(block) > MAX_EVENT_BYTES:
        raise bad_response(f"an event is longer than {MAX_EVENT_BYTES:,} bytes", retryable=False)
