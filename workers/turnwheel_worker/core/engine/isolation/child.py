"""The life of a process that runs isolated calls, one at a time."""

import logging
import os
import sys
import threading
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from turnwheel.errors import ConfigurationError
from turnwheel.plumbing import tracing
from turnwheel.transcript import prose
from turnwheel_worker.core.engine.claims import Stopped
from turnwheel_worker.core.engine.hooks import entered
from turnwheel_worker.core.engine.isolation.messages import CONTEXT_FUNCTIONS, Entering, Order, Ready, Request
from turnwheel_worker.core.engine.isolation.source import Code
from turnwheel_worker.core.engine.loop import SharedLoop
from turnwheel_worker.core.engine.outcomes import Caller, failure
from turnwheel_worker.plumbing.logs import current_receipt, current_tenant
from turnwheel_worker.store.grants import CallEnding
from turnwheel_worker.tools import ToolContext, ToolError

log = logging.getLogger("turnwheel.worker")


def serve_calls(code: Code, connection: Connection) -> None:
    """Until the worker closes the connection."""
    loop, pid = SharedLoop(), os.getpid()
    caller = Caller(code.tools, code.around_call, loop, isolated=True)
    try:
        with entered(code.lifespan, loop) as deps:
            connection.send(Ready(pid))
            while order := _next_order(connection):
                call = _Call(order, connection)
                outcome = call.run(code, caller, deps)
                if os.getpid() != pid:
                    os._exit(0)  # The tool forked, and this copy came back from it.
                sys.stdout.flush()
                call.end(outcome)
    except ConfigurationError as error:
        log.error("A process for isolated calls cannot start: %s", error)


def _next_order(connection: Connection) -> Order | None:
    try:
        order: Order = connection.recv()
    except (EOFError, ConnectionError):
        return None
    return order


class _Call:
    def __init__(self, order: Order, connection: Connection) -> None:
        self._order = order
        self._connection = connection
        self._speaking = threading.Lock()
        self._is_over = False
        self.entered = self.needs_loop = False

    def run(self, code: Code, caller: Caller, deps: Any) -> CallEnding | Stopped:
        grant, context, trace = self._order
        current_receipt.set(context["receipt_id"])
        current_tenant.set(context["tenant"])
        # The files may have changed since the worker imported them.
        if (tool := code.tools.get(grant.name)) is None:
            return failure(prose.TOOL_GONE % grant.name)
        functions: dict[str, Any] = {name: partial(self._request, name) for name in CONTEXT_FUNCTIONS}
        with tracing.continued(trace):
            return caller.call(tool, grant, ToolContext(**context, **functions, deps=deps), self)

    def end_hold(self) -> None:
        """The loop is this call's own, so `enter` may block it."""

    def enter(self) -> bool:
        self.entered = self.entered or self._ask(Entering())
        return self.entered

    def end(self, outcome: CallEnding | Stopped) -> None:
        with self._speaking:
            self._is_over = True
            self._connection.send(outcome)

    def _request(self, function: str, *arguments: Any) -> Any:
        answer = self._ask(Request(function, arguments))
        if isinstance(answer, ToolError):
            raise answer
        return answer

    def _ask(self, question: Entering | Request) -> Any:
        with self._speaking:
            if self._is_over:  # A thread that the tool left behind.
                raise ToolError("The call has ended.")
            self._connection.send(question)
            return self._connection.recv()
