"""Reading the body of a response: as a stream of events, or whole."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING

from turnwheel.plumbing.jsontext import dumps
from turnwheel_worker.outbound.providers.adapter import Request
from turnwheel_worker.outbound.providers.exchange import DeltaKind, Listener, ModelResponse, ProviderError
from turnwheel_worker.outbound.providers.failures import bad_response
from turnwheel_worker.outbound.providers.reader import StreamReader
from turnwheel_worker.outbound.providers.sse import END_OF_STREAM, EventSplitter
from turnwheel_worker.plumbing.interrupt import Interrupt

if TYPE_CHECKING:
    from turnwheel_worker.outbound.providers.endpoint import Endpoint

#: What one response may put in the store. The longest that models write, 128,000 tokens, is under a megabyte.
MAX_STREAMED_CHARACTERS = 4_000_000
MAX_KEPT_BYTES = 16 * 1024 * 1024
#: Each change between text and reasoning is stored as an event, so it counts as this many characters.
_CHANGE_CHARACTERS = 2000

#: A stream is flowing once it has given a delta, or this many events, as one of arguments alone does.
_OPENING_EVENTS = 16
#: How many seconds a flowing stream goes unread: while it is followed, and at most.
_USUAL_REST = 0.08
_LONGEST_REST = 0.32


def read_stream(
    endpoint: Endpoint,
    request: Request,
    reader: StreamReader,
    listener: Listener | None,
    interrupt: Interrupt,
) -> ModelResponse:
    stream, next_request = _Stream(reader, listener), request
    while True:
        endpoint.post(next_request, interrupt, stream)
        stream.receive(END_OF_STREAM)
        fields = reader.continuation()
        if fields is None:
            break
        next_request = replace(request, body=b"%b,%b" % (request.body[:-1], dumps(fields)[1:]))
    response = reader.finish()
    if listener and stream.size > MAX_KEPT_BYTES and len(dumps(response.message.native)) > MAX_KEPT_BYTES:
        raise bad_response(f"the response holds over {MAX_KEPT_BYTES:,} bytes", retryable=False)
    return response


def read_whole(endpoint: Endpoint, request: Request, interrupt: Interrupt) -> bytes:
    endpoint.post(request, interrupt, body := _Body())
    return bytes(body)


class _Body(bytearray):
    satisfied = False

    def receive(self, data: bytes) -> None:
        self.extend(data)


class _Stream:
    def __init__(self, reader: StreamReader, listener: Listener | None) -> None:
        self.satisfied = False
        self.size = 0
        self._reader = reader
        self._listener = listener
        self._splitter = EventSplitter()
        self._events = 0
        self._flowing_since: float | None = None
        self._kind: str | None = None
        self._characters = 0

    def receive(self, data: bytes) -> float | None:
        reader, listener = self._reader, self._listener
        self.size += len(data)
        events = self._splitter.feed(data)
        try:
            reader.feed(events)
        except ProviderError:
            # What came before the error was said, and paid for, however the bytes were cut.
            if listener and (deltas := reader.take_deltas()):
                self._tell(listener, len(events), deltas)
            raise
        self.satisfied = reader.ended
        if not listener or not (self._events or any(data for _, data in events)):
            return None
        self._tell(listener, len(events), reader.take_deltas())
        return self._rest(listener) if self._kind or self._events > _OPENING_EVENTS else None

    def _tell(self, listener: Listener, events: int, deltas: list[tuple[DeltaKind, str]]) -> None:
        listener.is_ending = self.satisfied
        if not self._events:
            listener.begin(lambda: self._reader.usage)
        self._events += events
        for kind, text in deltas:
            self._characters += len(text) + (kind != self._kind) * _CHANGE_CHARACTERS
            self._kind = kind
            if self._characters > MAX_STREAMED_CHARACTERS:
                limit = f"{MAX_STREAMED_CHARACTERS:,} characters"
                raise bad_response(f"the response is over {limit}", retryable=False)
            listener.add(kind, text)

    def _rest(self, listener: Listener) -> float:
        """A rest also delays the response's end, so a young stream takes short ones."""
        now = time.monotonic()
        self._flowing_since = self._flowing_since or now
        age = now - self._flowing_since
        rest = min(age / 2, _USUAL_REST)
        return rest if listener.is_followed else max(rest, min(age / 12, _LONGEST_REST))
