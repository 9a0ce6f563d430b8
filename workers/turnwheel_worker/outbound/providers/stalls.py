"""Cutting connections that have gone silent.

A socket's own timeout costs two more system calls for each token, and each of those hands the GIL around.
"""

import threading
import time

from turnwheel_worker.outbound.providers.connection import Connection


class StallWatch:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._busy: set[Connection] = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="turnwheel-stalls", daemon=True).start()

    def add(self, connection: Connection) -> None:
        connection.active_at = time.monotonic()
        with self._lock:
            self._busy.add(connection)

    def remove(self, connection: Connection) -> None:
        """It is not cut after this."""
        with self._lock:
            self._busy.discard(connection)

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        pause = self.seconds
        while not self._closed.wait(pause):
            now = time.monotonic()
            with self._lock:
                for connection in [each for each in self._busy if now - each.active_at >= self.seconds]:
                    self._busy.remove(connection)
                    connection.stalled = True
                    connection.abort()
                pause = min((each.active_at for each in self._busy), default=now) + self.seconds - now
