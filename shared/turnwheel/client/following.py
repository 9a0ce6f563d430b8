"""Following a turn without polling. The two clients differ only in how they block."""

import asyncio
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Generic, TypeVar

from turnwheel.client.doorbell import Doorbell
from turnwheel.client.inbox import Inbox
from turnwheel.errors import TurnwheelError, UnavailableError, WaitTimeoutError
from turnwheel.events import Event, EventType
from turnwheel.report import TurnReport
from turnwheel.schemas.fields import brief
from turnwheel.store.records import report_from
from turnwheel.store.turns import TurnStore

T = TypeVar("T")

_CURSOR = re.compile(r"[0-9]{1,18}-[0-9]{1,18}")
_OUTAGE_PAUSE = 0.25


class Follower(ABC, Generic[T]):
    """Takes what the inbox has heard, and reads the store only when that is not enough."""

    def __init__(self, store: TurnStore, inbox: Inbox, turn_id: str) -> None:
        self.turn_id = turn_id
        self.feed = inbox.feed(turn_id)
        #: The feed's version when the store last promised to tell the inbox what comes next.
        self.signed_up_at: int | None = None
        self._store = store
        self._inbox = inbox

    @abstractmethod
    def take(self) -> T | None:
        """What is ready, without blocking."""

    @abstractmethod
    def _fetch(self) -> bool:
        """Read the store and sign up. Says whether the store can reach the inbox."""

    @property
    def stale(self) -> bool:
        return self.signed_up_at != self.feed.version

    def read(self) -> bool:
        """Catch up with the store. False means that Redis is away."""
        self._inbox.open()
        version, subscription = self.feed.version, self._inbox.subscription
        try:
            heard = self._fetch()
        except UnavailableError:
            return False
        self.signed_up_at = version
        if not heard:
            # It is subscribed to a server that is no longer the primary.
            self._inbox.drop(subscription)
        return True

    def block(self, timeout: float | None) -> T:
        deadline, woken = _Deadline(self.turn_id, timeout), threading.Event()
        self.feed.wakers.add(woken.set)
        try:
            while (ready := self.take()) is None:
                outage = self.stale and not self.read()
                if outage or not self.stale:
                    if (ready := self.take()) is not None:
                        break
                    woken.wait(deadline.next_wait(outage))
                    woken.clear()
            return ready
        finally:
            self.feed.wakers.discard(woken.set)

    async def awaited(
        self, timeout: float | None, offload: Callable[[Callable[[], bool]], Awaitable[bool]]
    ) -> T:
        deadline, woken, bell = _Deadline(self.turn_id, timeout), asyncio.Event(), Doorbell.of_running_loop()
        self.feed.wakers.add(wake := partial(bell.ring, woken.set))
        try:
            while (ready := self.take()) is None:
                outage = self.stale and not await offload(self.read)
                if outage or not self.stale:
                    if (ready := self.take()) is not None:
                        break
                    pause = deadline.next_wait(outage)
                    alarm = pause and asyncio.get_running_loop().call_later(pause, woken.set)
                    try:
                        await woken.wait()
                    finally:
                        if alarm:
                            alarm.cancel()
                    woken.clear()
            return ready
        finally:
            self.feed.wakers.discard(wake)


class EndingFollower(Follower[TurnReport]):
    _final: TurnReport | None = None

    def take(self) -> TurnReport | None:
        if self._final is None and self.feed.ending:
            self._final = report_from(self.feed.ending)
        return self._final

    def _fetch(self) -> bool:
        report, heard = self._store.report(self.turn_id, self._inbox.id)
        if report.status.ended:
            self._final = report
        return heard


class EventFollower(Follower[list[Event]]):
    """Gives batches of events, and an empty one once the turn has ended."""

    def __init__(self, store: TurnStore, inbox: Inbox, turn_id: str, after: str | None) -> None:
        if after is not None and not (isinstance(after, str) and _CURSOR.fullmatch(after)):
            raise TurnwheelError(f"{brief(after)} is not the cursor of an event.", code="invalid_cursor")
        super().__init__(store, inbox, turn_id)
        self._cursor = after or "0-0"
        self._fetched: list[Event] = []
        self._more = False
        self._finished = False

    @property
    def stale(self) -> bool:
        latest, cursor = self.feed.latest_cursor, self._cursor
        behind = latest != cursor and cursor not in self.feed.pushes and _order(latest) > _order(cursor)
        return behind or self._more or super().stale

    def take(self) -> list[Event] | None:
        if self.signed_up_at is None:  # The store has yet to say that this caller may see the turn.
            return None
        events, self._fetched = self._fetched or self.feed.pushes.get(self._cursor), []
        if not events:
            return [] if self._finished else None
        self._cursor = events[-1].cursor
        self._finished |= events[-1].type == EventType.TURN_ENDED
        return events

    def _fetch(self) -> bool:
        latest = self.feed.latest_cursor
        self._fetched, self._more, ended, heard = self._store.events(
            self.turn_id, self._cursor, self._inbox.id
        )
        self._finished = ended and not self._more
        if not self._fetched and self.feed.latest_cursor == latest:
            # A failover can lose deltas that were already pushed; they must not be asked for without end.
            self.feed.latest_cursor = min(latest, self._cursor, key=_order)
        return heard


class _Deadline:
    def __init__(self, turn_id: str, timeout: float | None) -> None:
        self._turn_id = turn_id
        self._timeout = timeout
        self._began = time.monotonic()

    def next_wait(self, outage: bool) -> float | None:
        if self._timeout is None:
            return _OUTAGE_PAUSE if outage else None
        left = self._began + self._timeout - time.monotonic()
        if left <= 0:
            reason = "Redis is unreachable" if outage else "the turn goes on"
            raise WaitTimeoutError(
                f"Stopped waiting for {self._turn_id} after {self._timeout:g} s; {reason}."
            )
        return min(left, _OUTAGE_PAUSE if outage else threading.TIMEOUT_MAX)


def _order(cursor: str) -> tuple[int, int]:
    milliseconds, _, sequence = cursor.partition("-")
    return int(milliseconds), int(sequence)
