"""The thread that does the store's chores, and measures what turns store."""

import logging
import threading
import time

from turnwheel.errors import TurnwheelError
from turnwheel.store.chores import do_batch
from turnwheel.store.link import Link
from turnwheel_worker.store.neighbours import Neighbours
from turnwheel_worker.store.survey import survey

log = logging.getLogger("turnwheel.worker")

_INTERVAL = 0.5


class Housekeeper:
    def __init__(self, link: Link, neighbours: Neighbours | None) -> None:
        self._link = link
        self._neighbours = neighbours
        self._closed = threading.Event()

    def run(self) -> None:
        has_chores, complaint = True, None
        while not self._closed.wait(0 if has_chores else _INTERVAL):
            try:
                if self._neighbours:
                    self._neighbours.exchange_news(self._link)
                has_chores, survey_at = survey(self._link), time.monotonic() + _INTERVAL
                while has_chores and time.monotonic() < survey_at and not self._closed.is_set():
                    has_chores = do_batch(self._link)
            except TurnwheelError as error:
                has_chores = False
                # The keeper reports outages.
                if not error.retryable and error.message != complaint:
                    complaint = error.message
                    log.warning("The store's housekeeping failed: %s", error)
        self._link.close()

    def close(self) -> None:
        self._closed.set()
