"""Running a tool call, at most once."""

import hashlib
import logging
import os
import threading
import time
from functools import partial
from typing import Any

from turnwheel.plumbing import tracing
from turnwheel.store.keys import turn_of
from turnwheel.store.records import media_record
from turnwheel.transcript import prose
from turnwheel.transcript.results import SizedResult, fit
from turnwheel_worker.core.engine.cells import CellRunner
from turnwheel_worker.core.engine.claims import Claim, Stopped, TaskResult
from turnwheel_worker.core.engine.hooks import AroundCall, call_tool
from turnwheel_worker.core.engine.janitor import scope_name
from turnwheel_worker.core.engine.loop import SharedLoop
from turnwheel_worker.core.engine.services import Services
from turnwheel_worker.core.turn.toolset import TOOL_SEARCH
from turnwheel_worker.store.grants import CallEnding, CallGrant, NotGranted
from turnwheel_worker.tools import (
    Exposure,
    OutcomeUnknownError,
    Tool,
    ToolContext,
    ToolError,
    Tools,
    WithMedia,
)
from turnwheel_worker.tools.base import Payment

log = logging.getLogger("turnwheel.tools")

_CROWDED_DELAY = 0.1


class CallRunner:
    def __init__(
        self,
        services: Services,
        tools: Tools,
        cells: CellRunner,
        loop: SharedLoop,
        around_call: AroundCall | None,
        deps: Any,
        store_id: str,
    ) -> None:
        self._services = services
        self._store = services.store
        self._tools = tools
        self._cells = cells
        self._loop = loop
        self._around_call = around_call
        self._deps = deps
        self._store_id = store_id
        self._gates: dict[str, threading.Semaphore] = {}

    def run(self, claim: Claim) -> TaskResult | None:
        """Gives `None` if the claim was stopped first."""
        grant = claim.early_answer
        if not isinstance(grant, CallGrant | NotGranted):
            [grant] = self._store.claim_calls([claim])
        if isinstance(grant, NotGranted):
            return self._services.put_off(grant)
        claim.granted = True
        self._services.metrics.dequeued("tool", grant.waited)
        with tracing.span("execute_tool", grant.name, grant.context.get("trace")) as span:
            span.describe({"gen_ai.tool.name": grant.name, "gen_ai.tool.call.id": claim.receipt_id})
            began = time.monotonic()
            result = self._dispatch(claim, grant)
            if result and result.status in ("completed", "failed"):
                self._services.metrics.call(grant.name, result.status, time.monotonic() - began)
            if result is None or result.status in ("failed", "unknown"):
                span.fail(result.status if result else "unknown")
            return result

    def suits_loop(self, claim: Claim) -> bool:
        """Whether it is granted, is for an async tool, and has no hook around it that might block."""
        grant = claim.early_answer
        tool = self._tools.get(grant.name) if isinstance(grant, CallGrant) else None
        if tool is None or not tool.is_async or self._around_call:
            return False
        # Now, in case another tool is blocking the loop and this one never gets to start.
        claim.start_clock(tool.spec.timeout, tool.spec.route)
        return True

    def release(self, claim: Claim) -> None:
        """Tell Redis of a claim that was stopped. It is harmless if Redis knew first, and harmless twice."""
        assert claim.stopped
        cause, blameless, final = claim.stopped
        self._loop.aside(partial(self._store.interrupt, claim, cause, blameless=blameless, final=final))

    def _dispatch(self, claim: Claim, grant: CallGrant) -> TaskResult | None:
        if grant.round is not None:
            return self._cells.run(claim, grant)
        if grant.name == TOOL_SEARCH:
            return self._cells.search(claim, grant)

        # The call was planned by the code of an earlier deploy, perhaps. This worker's word is final.
        tool = self._tools.get(grant.name)
        if tool is None or tool.spec.exposure is Exposure.HIDDEN:
            return self._conclude(claim, _failure(prose.TOOL_GONE % grant.name))
        if tool.spec.approval and not grant.approved:
            return self._conclude(claim, _failure(prose.NOW_NEEDS_APPROVAL % grant.name))
        if grant.attempt > 1 and not tool.spec.idempotent:
            claim.stop(Stopped(prose.WORKER_LOST, final=True))
            return None
        if tool.spec.max_concurrency is None:
            return self._execute(claim, grant, tool)

        # `turnwheel worker` pops only what it has room for; a stock Celery worker does not know to.
        gate = self._gates.setdefault(grant.name, threading.Semaphore(tool.spec.max_concurrency))
        if not gate.acquire(blocking=False):
            self._loop.aside(partial(self._store.defer_call, claim, _CROWDED_DELAY))
            self._services.expect_timer(_CROWDED_DELAY)
            return TaskResult("queued", retried=True)
        try:
            return self._execute(claim, grant, tool)
        finally:
            gate.release()

    def _execute(self, claim: Claim, grant: CallGrant, tool: Tool) -> TaskResult | None:
        if claim.signal.is_set():
            return None
        ctx = ToolContext(
            receipt_id=claim.receipt_id,
            turn_id=turn_of(claim.receipt_id),
            session=grant.session,
            tenant=grant.tenant,
            metadata=grant.context.get("metadata", {}),
            deps=self._deps,
            signal=claim.signal,
            record_payment=partial(self._record_payment, claim),
            scope=scope_name(self._store_id, grant.scope),
        )
        claim.start_clock(tool.spec.timeout, tool.spec.route)
        try:
            ending = _success(call_tool(tool, grant.input, ctx, self._around_call, self._loop), grant.nested)
        except OutcomeUnknownError as error:
            claim.stop(Stopped(prose.CONNECTION_LOST % error.message.rstrip(".")))
            return None
        except BaseException as error:
            if claim.signal.is_set() and not isinstance(error, Exception):
                return None
            if isinstance(error, SystemExit) and threading.current_thread() is threading.main_thread():
                raise  # A prefork child is being terminated.
            if not isinstance(error, ToolError):
                log.exception("The tool %s raised.", grant.name, extra={"receipt_id": claim.receipt_id})
            ending = _failure(_message_of(error))
        return self._conclude(claim, ending)

    def _conclude(self, claim: Claim, ending: CallEnding) -> TaskResult | None:
        if not claim.conclude():
            self.release(claim)
            self._loop.aside(partial(self._store.keep_late_result, claim, ending))
            return TaskResult("unknown")
        return self._services.committer.finish(claim, ending)

    def _record_payment(self, claim: Claim, payment: Payment) -> None:
        outcome = self._store.pay(
            claim, os.urandom(8).hex(), payment.amount, payment.currency, payment.cap, payment.details
        )
        if outcome in prose.PAYMENT_REFUSALS:
            raise ToolError(prose.PAYMENT_REFUSALS[outcome])


def _success(returned: Any, nested: bool) -> CallEnding:
    attached = returned if isinstance(returned, WithMedia) else None
    try:
        result = fit(attached.value if attached else returned)
    except ValueError:
        return _failure(prose.RESULT_TOO_DEEP % "tool")
    if nested and result.too_large_for_cell:
        return _failure(prose.RESULT_TOO_LARGE_FOR_CELL)
    ending = CallEnding("completed", result if nested else SizedResult(result.shown))
    for file, facts in zip(attached.media, attached.facts, strict=True) if attached else ():
        digest = hashlib.sha256(file.data).hexdigest()
        ending.media[digest] = media_record(file.media_type, file.data)
        ending.attachments.append(
            {
                "digest": digest,
                "media_type": file.media_type,
                "size": len(file.data),
                "tokens": facts.tokens,
                "pages": facts.pages,
                "shown": bool(attached and attached.show_to_model),
            }
        )
    return ending


def _failure(message: str) -> CallEnding:
    return CallEnding("failed", SizedResult(fit(message).shown))


def _message_of(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(dict.fromkeys(map(_message_of, error.exceptions)))
    # These say nothing without their type: a KeyError's text is just the key.
    if isinstance(error, KeyError) or not isinstance(error, Exception):
        return repr(error)
    return str(error) or type(error).__name__
