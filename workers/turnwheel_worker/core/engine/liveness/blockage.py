"""Noticing that a tool blocks the shared loop, saying which, and sparing the calls that have yet to start."""

import asyncio
import logging
import sys
import sysconfig
import threading
import traceback
from types import FrameType
from typing import NamedTuple

from turnwheel.transcript import prose
from turnwheel_worker.core.engine.claims import Claims, Stopped
from turnwheel_worker.core.engine.loop import SharedLoop
from turnwheel_worker.plumbing.logs import current_receipt

log = logging.getLogger("turnwheel.worker")

_INTERVAL = 0.25
_BLOCKED_AFTER = 1.0
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class Blockage(NamedTuple):
    seconds: float
    description: str


class LoopWatch:
    def __init__(self, loop: SharedLoop, claims: Claims) -> None:
        self.loop = loop
        self._claims = claims
        self._answered = True
        self._closed = threading.Event()
        self.blockage: Blockage | None = None

    @property
    def is_blocked(self) -> bool:
        return self.blockage is not None

    def run(self) -> None:
        # Counted in this thread's own rounds, so that a process that was starved or stopped blames nobody.
        silence = 0.0
        while not self._closed.wait(_INTERVAL):
            if self._answered:
                if silence >= _BLOCKED_AFTER:
                    log.warning("The event loop runs again, after about %.0f s.", silence)
                silence, self._answered, self.blockage = 0.0, False, None
                self.loop.soon(self._answer)
            elif (silence := silence + _INTERVAL) >= _BLOCKED_AFTER:
                self.blockage = Blockage(
                    silence, self.blockage.description if self.blockage else self._blame()
                )
                self._hand_back()

    def close(self) -> None:
        self._closed.set()

    def _answer(self) -> None:
        self._answered, self.blockage = True, None

    def _hand_back(self) -> None:
        for claim in self._claims.live():
            if claim.needs_loop:
                self._claims.give_up(claim, Stopped(prose.LOOP_BLOCKED, blameless=True), unless_entered=True)

    def _blame(self) -> str:
        innermost = sys._current_frames().get(self.loop.thread.ident or 0)
        stack = list(traceback.walk_stack(innermost)) if innermost else []
        receipt_id = next(filter(None, (_receipt_run_by(frame) for frame, _ in stack)), None)
        tools = [claim.tool for claim in self._claims.all() if claim.receipt_id == receipt_id]
        culprit = f"The tool {tools[0].name}" if tools and tools[0] else "Something"
        places = [f", at {frame.f_code.co_filename}, line {line}" for frame, line in stack]
        # The operator's own line says more than the socket call beneath it.
        theirs = (place for place in places if not place.removeprefix(", at ").startswith(_LIBRARIES))
        description = f"{culprit} is blocking the event loop{next(theirs, places[0] if places else '')}."
        log.error(
            "%s Async calls go to other workers meanwhile. Make it a sync tool, or await what it waits for.",
            description,
            extra={"receipt_id": receipt_id},
        )
        return description


def _receipt_run_by(frame: FrameType) -> str | None:
    """asyncio runs each task and callback from a handle, whose context is that of the call that began it."""
    if frame.f_code.co_filename != asyncio.events.__file__:
        return None
    context = getattr(frame.f_locals.get("self"), "_context", None)
    return context.get(current_receipt) if context else None
