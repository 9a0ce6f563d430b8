"""The caches and limits that belong to a worker as a whole, however many partitions it serves."""

import threading
from dataclasses import dataclass

from turnwheel_worker.core.engine.cache import Cache
from turnwheel_worker.core.turn.dispatch import Dispatcher
from turnwheel_worker.core.turn.rules import TurnRules
from turnwheel_worker.core.view import View
from turnwheel_worker.tools.codemode import Sandbox

_MIB = 1024 * 1024
# A lost worker makes suspects of all its calls at once, and each one's process enters the lifespan.
_MOST_SUSPECTS = 16


@dataclass
class KnownTurn:
    rules: TurnRules
    view: View


class Commons:
    def __init__(self) -> None:
        self.turns: Cache[KnownTurn] = Cache(most=1024, most_bytes=128 * _MIB)
        #: Those of sessions between their turns.
        self.idle_views: Cache[View] = Cache(most=1024, most_bytes=96 * _MIB)
        #: For the turns whose cells run here, each with its size.
        self.dispatchers: Cache[tuple[Dispatcher, int]] = Cache(most=256, most_bytes=16 * _MIB)
        self.sandbox = Sandbox()
        #: For each tool with `max_concurrency`.
        self.gates: dict[str, threading.Semaphore] = {}
        self.suspects = threading.Semaphore(_MOST_SUSPECTS)
