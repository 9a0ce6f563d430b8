"""Removing what tools keep on disk for sessions that have expired or been deleted."""

import logging
import threading

from turnwheel.errors import TurnwheelError
from turnwheel_worker.store.membership import Membership
from turnwheel_worker.tools import ToolSource

log = logging.getLogger("turnwheel.worker")

_LONGEST_INTERVAL = 30.0
_BATCH = 500


def scope_name(store_id: str, scope: str) -> str:
    """With the store's id, so that two fleets which share a directory leave each other's files alone."""
    return f"{store_id}-{scope}"


class Janitor:
    def __init__(
        self, sources: list[ToolSource], membership: Membership, store_id: str, retention_seconds: float
    ) -> None:
        self._sources = sources
        self._membership = membership
        self._prefix = scope_name(store_id, "")
        self._interval = min(retention_seconds, _LONGEST_INTERVAL)
        self._closed = threading.Event()

    def run(self) -> None:
        while not self._closed.wait(self._interval):
            try:
                self._sweep()
            except (TurnwheelError, OSError) as error:
                log.warning("Files of expired sessions were not looked for: %s", error)

    def close(self) -> None:
        self._closed.set()

    def _sweep(self) -> None:
        for source in self._sources:
            ours = [
                name.removeprefix(self._prefix) for name in source.scopes() if name.startswith(self._prefix)
            ]
            for first in range(0, len(ours), _BATCH):
                batch = ours[first : first + _BATCH]
                for scope in set(batch) - self._membership.live_scopes(batch):
                    try:
                        source.remove(self._prefix + scope)
                    except OSError as error:  # One that cannot be removed must not shelter the rest.
                        log.warning("Files of an expired session were not removed: %s", error)
