"""A worker's part in an upgrade: it waits for the older workers to stop, then migrates the store."""

import logging
import threading
import time

from turnwheel.store.keys import FORMAT
from turnwheel_worker.store.upgrade import Upgrade

log = logging.getLogger("turnwheel.worker")

_POLL_SECONDS = 0.25
#: For so long, an old worker that is silent may only have lost its connection, as when Redis restarts.
_RECONNECT_SECONDS = 5.0
_REMINDER_SECONDS = 60.0


def upgrade_store(upgrade: Upgrade, closing: threading.Event) -> bool:
    """False if the worker was stopped first. Another then goes on from there."""
    began, reminded = time.monotonic(), -_REMINDER_SECONDS
    while old_workers := upgrade.begin(trusting=(waited := time.monotonic() - began) < _RECONNECT_SECONDS):
        if waited - reminded >= _REMINDER_SECONDS:
            reminded = waited
            log.warning(
                "Waiting to upgrade the store until the older workers stop. Running: %d.", old_workers
            )
        if closing.wait(_POLL_SECONDS):
            return False
    log.info("Upgrading the store to format %d.", FORMAT)
    for _ in upgrade.steps():
        if closing.is_set():
            return False
    log.info("The store is upgraded.")
    return True
