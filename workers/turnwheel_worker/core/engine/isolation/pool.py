"""A worker's child processes: as many as there are isolated calls at once, each kept warm for a while."""

import logging
import threading
import time

from turnwheel.transcript import prose
from turnwheel_worker.core.engine.claims import Claim, Stopped
from turnwheel_worker.core.engine.isolation.messages import CONTEXT_DATA, Entering, Order, Ready, Request
from turnwheel_worker.core.engine.isolation.processes import Child, Server, retire
from turnwheel_worker.core.engine.isolation.source import Source
from turnwheel_worker.store.grants import CallEnding, CallGrant
from turnwheel_worker.tools import ToolContext, ToolError

log = logging.getLogger("turnwheel.tools")

_IDLE_SECONDS = 60.0
#: For importing the module and entering the lifespan. A tool with a longer timeout gets that long.
_START_SECONDS = 60.0
_LEAVE_SECONDS = 2.0


class CannotStartError(Exception):
    """No child became ready. The cause is in the log."""


class Isolation:
    """It starts nothing unless the worker serves an isolated tool, or until it meets a suspect call."""

    def __init__(self, source: Source, queues: list[str], *, takes_suspects: bool) -> None:
        self.takes_suspects = takes_suspects
        self._source = source
        self._stays_warm = any(spec.isolated and spec.route in queues for spec in source.code.tools.specs)
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._server: Server | None = None
        self._tidier: threading.Thread | None = None
        self._idle: list[Child] = []
        self._calls = 0
        if self._stays_warm:
            self._running_server()

    def call(
        self, claim: Claim, grant: CallGrant, ctx: ToolContext, trace: dict[str, str] | None
    ) -> CallEnding | Stopped:
        child, outcome = self._take(), None
        try:
            with claim.signal.calling(child.kill):
                if child.pid or _becomes_ready(child, claim):
                    claim.start_clock()
                    child.send(Order(grant, {name: getattr(ctx, name) for name in CONTEXT_DATA}, trace))
                    outcome = _converse(child, claim, ctx)
        finally:
            how = "" if outcome and not claim.signal.is_set() else child.bury()
            with self._lock:
                self._calls -= 1
                if not how:
                    child.idle_since = time.monotonic()
                    self._idle.append(child)
        if settled := outcome or claim.stopped:
            return settled
        if not child.pid:
            raise CannotStartError
        log.error("The process of a call of %s crashed (%s).", grant.name, how)
        return Stopped(prose.PROCESS_CRASHED % how, final=not claim.entered)

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            idle, server, self._idle, self._server = self._idle, self._server, [], None
        retire(idle, _LEAVE_SECONDS)
        if server:
            server.close()

    def _take(self) -> Child:
        with self._lock:
            while self._idle and self._idle[-1].has_gone():
                self._idle.pop().bury()
            try:
                child = self._idle.pop() if self._idle else self._running_server().fork()
            except OSError as error:
                log.error("A process for isolated calls cannot start: %s", error)
                raise CannotStartError from error
            self._calls += 1
            return child

    def _running_server(self) -> Server:
        if self._server and self._server.has_gone():
            self._server.close()
            self._server = None
        self._server = self._server or Server(self._source)
        if self._tidier is None:
            self._tidier = threading.Thread(target=self._tidy, name="turnwheel-isolation", daemon=True)
            self._tidier.start()
        return self._server

    def _tidy(self) -> None:
        while not self._closed.wait(_IDLE_SECONDS / 4):
            with self._lock:
                # The longest idle come first.
                spare = self._idle[:-1] if self._stays_warm else self._idle
                stale = [child for child in spare if child.idle_since < time.monotonic() - _IDLE_SECONDS]
                del self._idle[: len(stale)]
                unneeded = None
                if not (self._stays_warm or self._idle or self._calls):
                    unneeded, self._server = self._server, None
            retire(stale, _LEAVE_SECONDS)
            if unneeded:
                unneeded.close()


def _becomes_ready(child: Child, claim: Claim) -> bool:
    patience = max(_START_SECONDS, claim.tool.timeout if claim.tool else 0)
    if isinstance(ready := child.receive(min(patience, 3600)), Ready):
        child.pid = ready.pid
    elif not claim.stopped:
        log.error("A process for isolated calls exited, or was not ready in time.")
    return child.pid is not None


def _converse(child: Child, claim: Claim, ctx: ToolContext) -> CallEnding | Stopped | None:
    """None if the child has gone."""
    while True:
        match child.receive():
            case Entering():
                child.send(claim.enter())
            case Request(function, arguments):
                try:
                    child.send(getattr(ctx, function)(*arguments))
                except ToolError as error:
                    child.send(error)
            case outcome:
                return outcome if isinstance(outcome, CallEnding | Stopped) else None
