"""Celery's own consumer pops one server. A stock worker is brought the other partitions' messages."""

# mypy: allow-untyped-calls

import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import Any

from turnwheel.errors import TurnwheelError
from turnwheel.plumbing.jsontext import loads
from turnwheel.store.partition import Partition
from turnwheel_worker.store.intake import WAIT_SECONDS, Intake

_PAUSE = 0.02


class Relay:
    """Each partition has at most one message on its way. One that is lost here is sent again, as any is."""

    def __init__(self, worker: Any, queues: Callable[[], Iterable[str]], stopped: threading.Event) -> None:
        self._worker = worker
        self._queues = queues
        self._stopped = stopped
        self._arrived: SimpleQueue[tuple[str, bytes, threading.Event]] = SimpleQueue()
        # Celery's thread sleeps in a poll, and only it may touch the consumer.
        self._bell, self._ringer = socket.socketpair()

    def start(self, partitions: Iterable[Partition]) -> None:
        for partition in partitions:
            threading.Thread(target=self._run, args=(partition,), name="turnwheel-relay", daemon=True).start()

    def _run(self, partition: Partition) -> None:
        with closing(partition.link("relay", timeout=WAIT_SECONDS + 2)) as link:
            intake, rounds = Intake(link), 0
            while not self._stopped.is_set():
                order = deque(self._queues())
                order.rotate(rounds := rounds + 1)
                try:
                    if not self._has_room():
                        self._stopped.wait(_PAUSE)
                    elif (popped := intake.pop(order, 1))[1]:
                        self._hand_over(popped[0], popped[1][0])
                except TurnwheelError:
                    self._stopped.wait(5 * _PAUSE)  # The keeper reports outages.

    def _has_room(self) -> bool:
        consumer = self._worker.consumer.task_consumer
        return bool(consumer and consumer.channel.qos.can_consume())

    def _hand_over(self, queue: str, message: bytes) -> None:
        hub, taken = self._worker.hub, threading.Event()
        self._arrived.put((queue, message, taken))
        self._ringer.send(b"!")
        while not self._stopped.is_set():
            # The hub forgets its readers whenever the consumer reconnects.
            if self._bell.fileno() not in hub.readers:
                hub.call_soon(hub.add_reader, self._bell, self._deliver)
            if taken.wait(WAIT_SECONDS):
                return

    def _deliver(self) -> None:
        self._bell.recv(1)
        queue, message, taken = self._arrived.get()
        taken.set()
        with suppress(KeyError, ValueError):  # It no longer serves the queue, or this is no task.
            self._worker.consumer.connection.transport._deliver(loads(message), queue)
