"""Token deltas on their way to Redis: the first at once, the rest in batches shared by all streams."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from turnwheel.catalog import Pricing
from turnwheel.errors import TurnwheelError
from turnwheel.plumbing.jsontext import dumps
from turnwheel.spend import Spend
from turnwheel.usage import Usage
from turnwheel_worker.core.engine.claims import Claim
from turnwheel_worker.outbound.providers import DeltaKind
from turnwheel_worker.store.grants import Delta, Streamed
from turnwheel_worker.store.work import WorkStore

_GATHER_SECONDS = 0.04
# Streams that fall due in the same tick share a script.
_TICK = 0.005
# A response that arrives whole is committed within this time, and its deltas go with the commit.
_FIRST_DELTA_SECONDS = 0.001
_CHARACTERS_PER_TOKEN = 4
#: The store gets a new estimate when the response has grown by this factor.
_ESTIMATE_GROWTH = 1.25


class DeltaStream:
    """One attempt's deltas. They are numbered, so the commit may repeat any that are still on their way."""

    def __init__(self, flusher: "DeltaFlusher", claim: Claim, attempt: int) -> None:
        self.claim = claim
        self.first_at: float | None = None
        self._flusher = flusher
        self._attempt = attempt
        self._runs: list[tuple[DeltaKind, list[str]]] = []
        self._unconfirmed: list[Delta] = []
        self._count = 0
        self._lock = threading.Lock()

    def expect(self, input_tokens: int, pricing: Pricing, *, is_shown: bool) -> None:
        """Before each request, with our estimate of its size."""
        self._input_tokens, self._pricing, self._is_shown = input_tokens, pricing, is_shown
        self._reported: Callable[[], Usage] | None = None
        self._characters, self._estimated_at = 0, -1

    def begin(self, reported: Callable[[], Usage]) -> None:
        self._reported = reported
        self._flusher.schedule(self, urgent=True)

    def fresh_estimate(self) -> Spend | None:
        """What the response would count as if it were cut off now, if the store's figure is stale."""
        reported = self._reported
        if reported is None or self._characters <= self._estimated_at * _ESTIMATE_GROWTH:
            return None
        self._estimated_at = self._characters
        usage, missing = reported(), self._missing_from(reported())
        return Spend.of(usage + missing, self._pricing)

    def unreported(self) -> Spend | None:
        """For a response that broke off: what it used beyond the provider's last word."""
        missing = self._missing_from(self._reported()) if self._reported and self._characters else Usage()
        return Spend.of(missing, self._pricing) if missing != Usage() else None

    def _missing_from(self, usage: Usage) -> Usage:
        output_tokens = math.ceil(self._characters / _CHARACTERS_PER_TOKEN)
        return Usage(
            0 if usage.input_tokens else self._input_tokens, max(output_tokens - usage.output_tokens, 0)
        )

    def add(self, kind: DeltaKind, text: str) -> None:
        self._characters += len(text)
        if not self._is_shown:
            return
        with self._lock:
            if self._runs and self._runs[-1][0] == kind:
                self._runs[-1][1].append(text)
                return
            self._runs.append((kind, [text]))
        is_first = self.first_at is None
        if is_first:
            self.first_at = time.monotonic()
        self._flusher.schedule(self, urgent=is_first)

    def unconfirmed(self) -> list[Delta]:
        with self._lock:
            for kind, texts in self._runs:
                self._count += 1
                data = {"text": "".join(texts), "attempt": self._attempt, "receipt_id": self.claim.receipt_id}
                self._unconfirmed.append(Delta(self._count, f"{kind}.delta", dumps(data)))
            self._runs.clear()
            return list(self._unconfirmed)

    def confirm(self, number: int) -> None:
        with self._lock:
            self._unconfirmed = [delta for delta in self._unconfirmed if delta.number > number]

    def close(self) -> list[Delta]:
        """What the commit must carry."""
        self._flusher.forget(self)
        return self.unconfirmed()


class DeltaFlusher:
    """Each stream keeps its own time, so a first delta never waits behind a big batch."""

    def __init__(self, store: WorkStore) -> None:
        self._store = store
        #: When each stream that has something to send should send it.
        self._due: dict[DeltaStream, float] = {}
        self._wake_at = math.inf
        self._changed = threading.Condition(threading.Lock())
        self._closed = False

    def schedule(self, stream: DeltaStream, *, urgent: bool) -> None:
        now = time.monotonic()
        due = now + _FIRST_DELTA_SECONDS if urgent else math.ceil((now + _GATHER_SECONDS) / _TICK) * _TICK
        with self._changed:
            due = self._due[stream] = min(self._due.get(stream, due), due)
            if due < self._wake_at:
                self._wake_at = due
                self._changed.notify()

    def forget(self, stream: DeltaStream) -> None:
        with self._changed:
            self._due.pop(stream, None)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def run(self) -> None:
        while streams := self._wait_for_due():
            self._flush(streams)

    def _wait_for_due(self) -> list[DeltaStream]:
        """Gives none once closed."""
        with self._changed:
            while not self._closed:
                now = time.monotonic()
                if streams := [stream for stream, due in self._due.items() if due <= now]:
                    for stream in streams:
                        del self._due[stream]
                    return streams
                self._wake_at = min(self._due.values(), default=math.inf)
                self._changed.wait(self._wake_at - now if self._due else None)
            return []

    def _flush(self, streams: list[DeltaStream]) -> None:
        news = (
            (stream, Streamed(stream.claim, stream.unconfirmed(), stream.fresh_estimate()))
            for stream in streams
        )
        if not (batches := {stream: batch for stream, batch in news if batch.deltas or batch.estimate}):
            return
        # What fails stays unconfirmed, and goes with the stream's next batch or its commit.
        with suppress(TurnwheelError):
            self._store.stream(list(batches.values()))
            for stream, batch in batches.items():
                if batch.deltas:
                    stream.confirm(batch.deltas[-1].number)
