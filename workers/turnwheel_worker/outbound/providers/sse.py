"""Server-sent events, split from bytes in time linear in their length."""

import re
from codecs import BOM_UTF8
from typing import TypeAlias

from turnwheel_worker.outbound.providers.failures import bad_response

#: A generated image arrives in one event.
MAX_EVENT_BYTES = 32 * 1024 * 1024

#: Fed after the last chunk, this completes an event that lacks its blank line.
END_OF_STREAM = b"\r\r"

#: The event's name and its data. Either may be empty.
Event: TypeAlias = tuple[bytes, bytes]

#: The form of nearly every event, which is several times quicker to match than to parse line by line.
_match_usual = re.compile(rb"(?:event: (\S+)\n)?data: (.+)").fullmatch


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
        if end > MAX_EVENT_BYTES:
            _check_size(max(blocks, key=len))
        return [
            (usual[1] or b"", usual[2]) if (usual := _match_usual(block)) else _parse(block)
            for block in blocks
        ]


def _parse(block: bytes) -> Event:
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
