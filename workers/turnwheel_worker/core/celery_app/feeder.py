"""Celery's own consumer only pops queues, so a stock worker keeps them topped up from their backlogs."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing, suppress

from turnwheel.errors import TurnwheelError
from turnwheel.store.partition import Partition
from turnwheel_worker.store.intake import WAIT_SECONDS, Intake

_PAUSE = 0.01


def feed(partition: Partition, queues: Callable[[], Iterable[str]], stopped: threading.Event) -> None:
    with closing(partition.link("feeder", timeout=WAIT_SECONDS + 2)) as link:
        intake, rounds = Intake(link), 0
        while not stopped.wait(_PAUSE):
            # Each comes first in turn, or one long backlog would hide the others.
            order = deque(queues())
            order.rotate(rounds := rounds + 1)
            with suppress(TurnwheelError):  # The keeper reports outages.
                intake.top_up(order)
