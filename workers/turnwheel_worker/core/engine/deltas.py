"""Token deltas on their way to Redis, in batches that all of a worker's streams share.

A response's first delta goes at once, or soon in a turn that has had no reader. The store replies whether
anyone is reading. If so, the rest follow as they are read from the provider. If not, they are held back until
a reader comes, and otherwise sent now and then, so that a cancel or a crash leaves most of what was said.
Those that arrive with the response's end go with its commit.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from turnwheel.catalog import Pricing
from turnwheel.client.inbox import Inbox
from turnwheel.errors import TurnwheelError
from turnwheel.plumbing.jsontext import dumps
from turnwheel.store.keys import turn_of
from turnwheel.usage import Usage
from turnwheel_worker.core.engine.claims import Claim
from turnwheel_worker.core.engine.estimates import Estimate
from turnwheel_worker.outbound.providers import DeltaKind
from turnwheel_worker.store.grants import Delta, Streamed
from turnwheel_worker.store.work import WorkStore

#: Time for the other streams of the same tick to join a batch.
_GATHER_SECONDS = 0.001
#: A stream starts a batch no more often than this, though it may join another's.
_LEAST_GAP_SECONDS = 0.06
#: How long deltas that nobody reads wait for a batch: a response's first, and its later ones.
_FIRST_UNREAD_SECONDS, _UNREAD_SECONDS = 0.1, 2.0
#: A longer run is stored as several events, so that a reader need not hold it whole.
_RUN_BYTES = 64 * 1024
#: What one script is given, so that it does not hold Redis up. A stream counts for this much beyond its text.
_BATCH_BYTES, _STREAM_BYTES = 1024 * 1024, 8 * 1024


class _Run(NamedTuple):
    kind: DeltaKind
    #: How many bytes of the attempt's text come before it.
    start: int
    #: Escaped for JSON.
    text: bytearray


class DeltaStream:
    """One attempt's deltas. Each says where in the attempt's text it begins, so any may be sent again."""

    def __init__(self, flusher: "DeltaFlusher", claim: Claim, *, is_followed: bool) -> None:
        self.claim = claim
        self.first_at: float | None = None
        #: Until the store says otherwise.
        self.is_followed = is_followed
        self.is_ending = False
        self._flusher = flusher
        self._runs: list[_Run] = []
        self._size = self._stored = 0
        self._sent_at = -math.inf
        self._has_begun = False
        self._feed = flusher.inbox.feed(turn_of(claim.receipt_id))
        self._feed.wakers.add(self._wake)
        self._lock = threading.Lock()

    def expect(self, input_tokens: int, pricing: Pricing, *, is_shown: bool) -> None:
        """Before each request, with our estimate of its size."""
        self.estimate, self._is_shown = Estimate(input_tokens, pricing), is_shown

    def begin(self, reported: Callable[[], Usage]) -> None:
        self.estimate.reported, self._has_begun = reported, True
        # The first delta often follows closely, and then takes the estimate along.
        self._send(_LEAST_GAP_SECONDS if self.is_followed else _FIRST_UNREAD_SECONDS)

    def add(self, kind: DeltaKind, text: str) -> None:
        self.estimate.characters += len(text)
        if not self._is_shown:
            self._flusher.hold(self)
            return
        escaped, runs = dumps(text)[1:-1], self._runs
        with self._lock:
            if not runs or runs[-1].kind != kind or len(runs[-1].text) >= _RUN_BYTES:
                runs.append(_Run(kind, self._size, bytearray()))
            runs[-1].text.extend(escaped)
            self._size += len(escaped)
        if self.first_at is None:
            self.first_at = time.monotonic()
            self._send(_GATHER_SECONDS if self.is_followed else _FIRST_UNREAD_SECONDS)
        elif self.is_followed:
            self._send(max(self._sent_at + _LEAST_GAP_SECONDS - time.monotonic(), _GATHER_SECONDS))
        else:
            self._flusher.hold(self)

    def whole(self) -> list[Delta]:
        """What the commit must carry: everything, since a failover may have lost what was stored."""
        return self._deltas_from(0)

    def close(self) -> None:
        self._feed.wakers.discard(self._wake)
        self._flusher.forget(self)

    @property
    def unsent_bytes(self) -> int:
        return self._size - self._stored

    def news(self, now: float) -> Streamed:
        self._sent_at = now
        return Streamed(self.claim, self._deltas_from(self._stored), self.estimate.fresh())

    def confirm(self, stored: int, is_followed: bool) -> None:
        was_followed, self.is_followed, self._stored = self.is_followed, is_followed, stored
        if not is_followed:
            self._flusher.inbox.open()
        elif not was_followed and self.unsent_bytes:
            self._wake()

    def _send(self, within: float) -> None:
        if not self.is_ending:
            self._flusher.send(self, within)

    def _wake(self) -> None:
        if self._has_begun:
            self._flusher.send(self, 0)

    def _deltas_from(self, offset: int) -> list[Delta]:
        deltas = []
        with self._lock:
            for kind, start, text in reversed(self._runs):
                if start + len(text) <= offset:
                    break
                skipped = max(offset - start, 0)
                deltas.append(
                    Delta(f"{kind}.delta", start + skipped, bytes(text[skipped:]), not skipped or None)
                )
        return deltas[::-1]


class DeltaFlusher:
    """The thread that sends the batches. `inbox` is where it hears of new readers."""

    def __init__(self, store: WorkStore, inbox: Inbox) -> None:
        self._store = store
        self.inbox = inbox
        #: The streams that go with the next batch, and when that is due.
        self._ready: set[DeltaStream] = set()
        self._ready_at = math.inf
        #: The same for those that nobody reads.
        self._held: set[DeltaStream] = set()
        self._held_until = math.inf
        self._changed = threading.Condition(threading.Lock())
        self._closed = False

    def send(self, stream: DeltaStream, within: float) -> None:
        due = time.monotonic() + within
        with self._changed:
            self._ready.add(stream)
            if due < self._ready_at:
                self._ready_at = due
                self._changed.notify()

    def hold(self, stream: DeltaStream) -> None:
        if stream in self._held:
            return
        with self._changed:
            self._held.add(stream)
            if self._held_until == math.inf:
                self._held_until = time.monotonic() + _UNREAD_SECONDS
                self._changed.notify()

    def forget(self, stream: DeltaStream) -> None:
        with self._changed:
            self._ready.discard(stream)
            self._held.discard(stream)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self.inbox.close()

    def run(self) -> None:
        while streams := self._wait_for_batch():
            for batch in _bounded(streams):
                self._flush(batch)

    def _wait_for_batch(self) -> list[DeltaStream]:
        """Gives none once closed."""
        with self._changed:
            while not self._closed:
                now, due = time.monotonic(), min(self._ready_at, self._held_until)
                if now < due:
                    self._changed.wait(due - now if due < math.inf else None)
                    continue
                batch, self._ready, self._ready_at = self._ready, set(), math.inf
                if self._held_until <= now:
                    batch, self._held, self._held_until = batch | self._held, set(), math.inf
                if batch:
                    return list(batch)
            return []

    def _flush(self, streams: list[DeltaStream]) -> None:
        now = time.monotonic()
        try:
            replies = self._store.stream([stream.news(now) for stream in streams], self.inbox.id)
        except TurnwheelError:
            for stream in streams:
                stream.estimate.forget_last()
            return
        for stream, reply in zip(streams, replies, strict=True):
            if reply:
                stream.confirm(*reply)


def _bounded(streams: list[DeltaStream]) -> Iterator[list[DeltaStream]]:
    first = size = 0
    for count, stream in enumerate(streams, 1):
        size += stream.unsent_bytes + _STREAM_BYTES
        if size >= _BATCH_BYTES or count == len(streams):
            yield streams[first:count]
            first, size = count, 0
