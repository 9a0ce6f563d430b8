"""Celery's task events, which Flower turns on, sent in batches and off the tasks' threads."""

import os
import threading
import time
from collections import deque
from typing import Any

from celery.app.events import Events as CeleryEvents
from celery.events.dispatcher import EventDispatcher
from celery.utils.time import utcoffset

_BATCH_SECONDS = 0.1
_MOST_BUFFERED = 50_000


class BatchingDispatcher(EventDispatcher):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._batch: deque[dict[str, Any]] = deque(maxlen=_MOST_BUFFERED)
        self._timer: threading.Timer | None = None
        super().__init__(*args, **kwargs)

    def send(self, type: str, *args: Any, **fields: Any) -> None:
        if not type.startswith("task-"):
            super().send(type, *args, **fields)
        elif self.enabled and (not self.groups or "task" in self.groups):
            fields.update(type=type, timestamp=time.time(), clock=self.clock.forward())
            self._batch.append(fields)
            # To Flower a retry overrides any state, so it must not arrive after the next attempt's ending.
            urgent = type == "task-retried"
            if urgent or self._timer is None:
                self._timer = threading.Timer(0 if urgent else _BATCH_SECONDS, self._send_batch)
                self._timer.daemon = True
                self._timer.start()

    def close(self) -> None:
        self._send_batch()
        super().close()

    def _send_batch(self) -> None:
        self._timer = None
        origin = {"hostname": self.hostname, "utcoffset": utcoffset(), "pid": os.getpid()}
        with self.mutex:
            events = [self._batch.popleft() | origin for _ in range(len(self._batch))]
            if events:
                self._publish(events, self.producer, "task.multi")


class Events(CeleryEvents):
    dispatcher_cls = "turnwheel_worker.core.celery_app.events:BatchingDispatcher"
