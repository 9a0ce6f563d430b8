"""One subscription for all the turns that a client follows."""

import os
import socket
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from redis.connection import AbstractConnection
from redis.exceptions import RedisError

from turnwheel.errors import TurnwheelError
from turnwheel.events import Event, EventType
from turnwheel.plumbing.forks import reset_after_fork
from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.store.link import Link

_QUIET_SECONDS = 3.0
_RECONNECT_PAUSE = 0.2
#: For all turns together. A follower that finds its push gone reads the store.
_PUSH_BYTES_KEPT = 8 * 1024 * 1024
#: What a push takes as Python objects, beyond its text.
_PUSH_OVERHEAD = 1500


class Feed:
    """What has been heard of one turn. All its followers in this client share it."""

    def __init__(self) -> None:
        #: Goes up whenever something may have been missed, so that followers read the store again.
        self.version = 0
        self.ending: JsonObject | None = None
        #: Recent batches of events, each under the cursor that comes before it.
        self.pushes: dict[str, list[Event]] = {}
        self.latest_cursor = "0-0"
        self.wakers: set[Callable[[], object]] = set()

    def hear(self, message: JsonObject) -> None:
        if "state" in message:
            self.ending = message
        elif "events" in message:
            events = self.pushes[message["after"]] = [Event(*event) for event in message["events"]]
            self.latest_cursor = events[-1].cursor
            if events[-1].type == EventType.TURN_ENDED:
                self.version += 1
        else:
            self.version += 1

    def wake(self) -> None:
        for wake in tuple(self.wakers):
            wake()


class Inbox:
    """A channel that the scripts publish to. Its thread starts when the first follower needs it."""

    def __init__(self, link: Link, id: str | None = None) -> None:
        self._link = link
        self._given_id = id
        self._feeds: weakref.WeakValueDictionary[str, Feed] = weakref.WeakValueDictionary()
        self._connection: AbstractConnection | None = None
        #: The pushes that feeds hold, oldest first, each with its cursor and size.
        self._kept: deque[tuple[dict[str, list[Event]], str, int]] = deque()
        self._kept_bytes = 0
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self.id = self._given_id or os.urandom(12).hex()
        self._lock = threading.Lock()
        self._stop: threading.Event | None = None
        if self._connection:
            self._connection.disconnect()
        self._connection = None
        for feed in self._feeds.values():
            feed.wakers.clear()
            feed.version += 1

    @property
    def subscription(self) -> AbstractConnection | None:
        return self._connection

    def feed(self, turn_id: str) -> Feed:
        with self._lock:
            return self._feeds.setdefault(turn_id, Feed())

    def open(self) -> None:
        with self._lock:
            if self._stop is None:
                self._stop = threading.Event()
                threading.Thread(
                    target=self._listen, args=(self._stop,), name="turnwheel-inbox", daemon=True
                ).start()

    def close(self) -> None:
        stop, self._stop = self._stop, None
        if stop:
            stop.set()
            self.drop(self._connection)

    @staticmethod
    def drop(subscription: AbstractConnection | None) -> None:
        """Break a subscription. An open inbox then makes a new one."""
        # Only the socket: redis-py would quietly reopen a disconnected connection, without its subscription.
        if sock := subscription and subscription._sock:
            with suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def _listen(self, stop: threading.Event) -> None:
        while not stop.is_set():
            connection = None
            with suppress(RedisError, OSError, TurnwheelError):
                connection = self._link.subscribe("inbox", self._link.keys.inbox + self.id, _QUIET_SECONDS)
                self._connection = connection
                self._wake_all()
                self._receive(connection, stop)
            if self._connection is connection:
                self._connection = None
            if connection:
                connection.disconnect()
            stop.wait(_RECONNECT_PAUSE)
        # Whoever still waits opens the inbox again.
        self._wake_all()

    def _wake_all(self) -> None:
        with self._lock:
            feeds = list(self._feeds.values())
        for feed in feeds:
            feed.hear({})
            feed.wake()

    def _receive(self, connection: AbstractConnection, stop: threading.Event) -> None:
        while not stop.is_set():
            if not connection.can_read(_QUIET_SECONDS):
                # A half-open connection would be quiet for ever, and so would a node that has lost the slot.
                connection.send_command(self._link.keys.subscribe, self._link.keys.inbox + self.id)
            kind, *_, body = connection.read_response()
            if kind in (b"message", b"smessage"):
                self._deliver(body)
            elif kind == b"sunsubscribe":  # The slot has moved.
                return

    def _deliver(self, body: bytes) -> None:
        """A message is about one turn, or is a list of such."""
        messages = loaded if isinstance(loaded := loads(body), list) else [loaded]
        size, feeds = len(body) // len(messages) + _PUSH_OVERHEAD, []
        for message in messages:
            if feed := self._feeds.get(message["turn"]):
                feed.hear(message)
                feeds.append(feed)
                if "events" in message:
                    self._kept.append((feed.pushes, message["after"], size))
                    self._kept_bytes += size
        while self._kept_bytes > _PUSH_BYTES_KEPT:
            pushes, cursor, size = self._kept.popleft()
            pushes.pop(cursor, None)
            self._kept_bytes -= size
        for feed in feeds:
            feed.wake()
