"""Passing on tools' progress. However often a call reports, only its latest is sent, at a bounded rate."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from turnwheel.errors import TurnwheelError
from turnwheel_worker.core.engine.claims import Claim
from turnwheel_worker.store.work import WorkStore

_TICK = 0.1
#: The pause after each event grows by this, so a call has at most about 600 events in its first hour.
_SLOWING = 0.02
_EVENTS_AT_FULL_RATE = 10
_MOST_IN_A_SCRIPT = 100


@dataclass
class _Call:
    #: The latest report, and how many there have been. They change together.
    latest: tuple[int, bytes]
    sent: int = 0
    events: int = 0
    due: float = 0.0


class ProgressRelay:
    """Progress is no reason to fail a tool, so what Redis cannot take now is tried again, or dropped."""

    def __init__(self, store: WorkStore) -> None:
        self._store = store
        self._calls: dict[Claim, _Call] = {}
        self._has_news = threading.Event()
        self._closed = threading.Event()

    def post(self, claim: Claim, data: bytes) -> None:
        if claim.is_over:  # A thread that the tool left behind.
            return
        call = self._calls.setdefault(claim, _Call((0, b"")))
        call.latest = call.latest[0] + 1, data
        if not self._has_news.is_set():
            self._has_news.set()

    def has_unsent(self, claim: Claim) -> bool:
        call = self._calls.get(claim)
        return call is not None and call.latest[0] > call.sent

    def send_last(self, claim: Claim) -> None:
        """Ahead of the call's result."""
        if call := self._calls.pop(claim, None):
            self._send([(claim, call)])

    def run(self) -> None:
        while self._has_news.wait() and not self._closed.is_set():
            self._has_news.clear()
            now, calls = time.monotonic(), list(self._calls.items())
            due = [(claim, call) for claim, call in calls if call.latest[0] > call.sent and call.due <= now]
            for start in range(0, len(due), _MOST_IN_A_SCRIPT):
                self._send(due[start : start + _MOST_IN_A_SCRIPT])
            for claim, _ in calls:
                if claim.is_over:
                    self._calls.pop(claim, None)
            if self._calls:
                self._has_news.set()
            self._closed.wait(_TICK)

    def close(self) -> None:
        self._closed.set()
        self._has_news.set()

    def _send(self, calls: list[tuple[Claim, _Call]]) -> None:
        reports = [(claim, *call.latest) for claim, call in calls]
        with suppress(TurnwheelError):
            self._store.report_progress(reports)
            for (_, call), (_, number, _) in zip(calls, reports, strict=True):
                call.sent, call.events = number, call.events + 1
                call.due = time.monotonic() + (call.events - _EVENTS_AT_FULL_RATE) * _SLOWING
