"""A small cache for what a worker could always read from Redis again."""

import threading
import time
from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")

_LONGEST_STAY = 300.0


class Cache(Generic[V]):
    """Bounded in count, size and age. Taking a value removes it, so only one thread ever has it."""

    def __init__(self, *, most: int, most_bytes: int) -> None:
        self._most = most
        self._most_bytes = most_bytes
        self._entries: dict[Hashable, tuple[V, int, float]] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def take(self, key: Hashable) -> V | None:
        with self._lock:
            return self._remove(key) if key in self._entries else None

    def peek(self, key: Hashable) -> V | None:
        entry = self._entries.get(key)
        return entry and entry[0]

    def put(self, key: Hashable, value: V, size: int) -> None:
        now = time.monotonic()
        with self._lock:
            if key in self._entries:
                self._remove(key)
            self._entries[key] = value, size, now
            self._bytes += size
            while self._entries:
                oldest = next(iter(self._entries))
                crowded = len(self._entries) > self._most or self._bytes > self._most_bytes
                if not crowded and now - self._entries[oldest][2] < _LONGEST_STAY:
                    break
                self._remove(oldest)

    def _remove(self, key: Hashable) -> V:
        value, size, _ = self._entries.pop(key)
        self._bytes -= size
        return value
