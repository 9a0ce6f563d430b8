"""The thread that moves a partition's ended turns and idle sessions to the archive, and erases from it."""

from __future__ import annotations

import logging
import threading
import time
from typing import TYPE_CHECKING

from turnwheel.errors import TurnwheelError
from turnwheel.store.partition import Partition
from turnwheel_worker.core.settings import WorkerSettings

if TYPE_CHECKING:
    from turnwheel_worker.store.archive.database import Database

log = logging.getLogger("turnwheel.worker")

_CONNECTIONS = 4
_INTERVAL = 0.25
_PAUSE_AFTER_FAILURE = 1.0
#: Looking for what has expired also shows that an idle worker's database is up.
_EXPIRY_INTERVAL = 5.0


def database_for(settings: WorkerSettings) -> Database | None:
    """Only a worker that has an archive loads SQLAlchemy."""
    if not settings.archive_url:
        return None
    from turnwheel_worker.store.archive.database import Database

    return Database(settings.archive_url, settings.prefix, settings.archive_password)


class Archiver:
    def __init__(self, database: Database, partition: Partition, settings: WorkerSettings) -> None:
        from turnwheel_worker.store.archive.archive import Archive

        self._link = partition.link("archive", size=_CONNECTIONS)
        self.archive = Archive(database, self._link)
        self._settings = settings
        self._closed = threading.Event()
        self._expires_at = 0.0
        self._is_failing = False

    def join(self) -> None:
        """Raises `ConfigurationError` unless this is the fleet's archive."""
        self.archive.join(self._settings.policy(replacing=True))

    def run(self) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            try:
                pause = 0 if self._do_some() else _INTERVAL
            except Exception as error:
                pause = _PAUSE_AFTER_FAILURE
                self._report(error)

    def close(self) -> None:
        self._closed.set()
        self._link.close()

    def _do_some(self) -> bool:
        """A batch of each kind of work, so that none waits for another. Says whether more is due."""
        eraser = self.archive.eraser
        if self._is_failing or time.monotonic() >= self._expires_at:
            self._expires_at = time.monotonic() + (0 if eraser.expire_some() else _EXPIRY_INTERVAL)
        has_more = eraser.erase_some() | self.archive.mover.move_some()
        if self._is_failing:
            self._is_failing = False
            log.info("Archiving goes on.")
        return has_more or time.monotonic() >= self._expires_at

    def _report(self, error: Exception) -> None:
        # The keeper reports Redis's outages.
        if self._is_failing or self._closed.is_set() or getattr(error, "code", "") == "redis_unavailable":
            return
        self._is_failing = True
        if isinstance(error, TurnwheelError):
            log.error("%s Redis keeps what has ended until it can be archived.", error)
        else:
            log.exception("Archiving broke off, and will be tried again.")
