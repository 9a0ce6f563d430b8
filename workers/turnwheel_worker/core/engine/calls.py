"""Running a tool call, at most once."""

import logging
import os
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

from turnwheel.plumbing import tracing
from turnwheel.transcript import prose
from turnwheel_worker.core.engine.cells import CellRunner
from turnwheel_worker.core.engine.claims import Claim, Stopped, TaskResult
from turnwheel_worker.core.engine.contexts import context_of
from turnwheel_worker.core.engine.hooks import AroundCall
from turnwheel_worker.core.engine.isolation.pool import CannotStartError, Isolation
from turnwheel_worker.core.engine.janitor import scope_name
from turnwheel_worker.core.engine.liveness.blockage import LoopWatch
from turnwheel_worker.core.engine.liveness.vitals import Vitals
from turnwheel_worker.core.engine.outcomes import Caller, failure
from turnwheel_worker.core.engine.screening import must_wait
from turnwheel_worker.core.engine.services import Services
from turnwheel_worker.core.turn.toolset import TOOL_SEARCH
from turnwheel_worker.plumbing.logs import current_tenant
from turnwheel_worker.store.grants import CallEnding, CallGrant, NotGranted
from turnwheel_worker.tools import (
    Exposure,
    Tool,
    ToolContext,
    ToolError,
    Tools,
)
from turnwheel_worker.tools.base import Payment

log = logging.getLogger("turnwheel.tools")

_CROWDED_DELAY = 0.1
_HAND_BACK_DELAY = 0.5


class CallRunner:
    def __init__(
        self,
        services: Services,
        tools: Tools,
        cells: CellRunner,
        loop_watch: LoopWatch,
        isolation: Isolation,
        vitals: Vitals,
        around_call: AroundCall | None,
        deps: Any,
        store_id: str,
    ) -> None:
        self._services = services
        self._store = services.store
        self._tools = tools
        self._cells = cells
        self._loop_watch = loop_watch
        self._loop = loop_watch.loop
        self._isolation = isolation
        self._vitals = vitals
        self._caller = Caller(tools, around_call, self._loop)
        self._around_call = around_call
        self._deps = deps
        self._store_id = store_id
        self._gates = services.commons.gates
        self._suspects = services.commons.suspects

    def run(self, claim: Claim) -> TaskResult | None:
        """Gives `None` if the claim was stopped first."""
        grant = claim.early_answer
        if not isinstance(grant, CallGrant | NotGranted):
            [grant] = self._store.claim_calls([claim])
        if isinstance(grant, NotGranted):
            self._note_refusal(claim, grant)
            return self._services.put_off(grant)
        claim.granted, claim.is_retry = True, grant.attempt > 1
        current_tenant.set(grant.tenant)
        self._services.metrics.dequeued("tool", grant.waited)
        with tracing.span("execute_tool", grant.name, grant.context.get("trace")) as span:
            span.describe({"gen_ai.tool.name": grant.name, "gen_ai.tool.call.id": claim.receipt_id})
            span.describe({"turnwheel.tenant": grant.tenant})
            began = time.monotonic()
            result = self._dispatch(claim, grant, span)
            if result and result.status in ("completed", "failed"):
                self._services.metrics.call(grant.name, result.status, time.monotonic() - began)
            if result is None or result.status in ("failed", "unknown"):
                span.fail(result.status if result else "unknown")
            return result

    def suits_loop(self, claim: Claim) -> bool:
        """Whether it is granted, is for an async tool, and has no hook around it that might block."""
        grant = claim.early_answer
        if not isinstance(grant, CallGrant) or self._around_call or self._loop_watch.is_blocked:
            return False
        tool = self._tools.get(grant.name)
        if tool is None or not tool.is_async or self._is_isolated(tool, grant):
            return False
        if grant.screened or tool.spec.screen:
            return False
        # Now, in case another tool is about to block the loop and this one has to be handed back.
        claim.tool, claim.needs_loop, claim.is_retry = tool.spec, True, grant.attempt > 1
        return True

    def release(self, claim: Claim) -> TaskResult:
        """Tell Redis of a claim that was stopped. It is harmless if Redis knew first, and harmless twice."""
        return TaskResult(self._loop.aside(partial(self._release, claim)))

    def note_held(self, claim: Claim) -> None:
        """Tell Redis that the call has not started, so that a cancel meanwhile does not leave it unknown."""
        note = partial(self._store.note_entry, claim)
        if claim.require_asking(partial(note, entering=True)):
            note(entering=False)

    def drop(self, claim: Claim) -> None:
        """For a claim whose task was revoked before it began."""
        grant = claim.early_answer
        if isinstance(grant, NotGranted):
            self._note_refusal(claim, grant)
        elif isinstance(grant, CallGrant) and (tool := self._tools.get(grant.name)):
            claim.tool, claim.is_retry = tool.spec, grant.attempt > 1
            claim.stop(Stopped(prose.REVOKED, final=True))
            self.release(claim)

    def _release(self, claim: Claim) -> str:
        assert claim.stopped
        cause, blameless, final = claim.stopped
        if not claim.is_unentered or (final and claim.is_retry):
            self._store.interrupt(claim, cause, blameless=blameless, final=final)
            return "unknown"
        if final:
            status = "cancelled" if cause == prose.REVOKED else "failed"
            held = self._store.close_unentered(claim, status, cause)
        else:
            status, held = "queued", self._store.defer_call(claim, _HAND_BACK_DELAY)
        if not held:
            self._note_never_entered(claim)
        # To Celery, `cancelled` means that no worker ever claimed it.
        return status if held and status != "cancelled" else "unknown"

    def _note_refusal(self, claim: Claim, refusal: NotGranted) -> None:
        if refusal.status == "unknown":  # This very claim may have been granted, in a reply that was lost.
            self._note_never_entered(claim)

    def _note_never_entered(self, claim: Claim) -> None:
        """For a call that a cancel or a takeover has closed, without knowing how far it had come."""
        ending = replace(failure(prose.NOT_STARTED % prose.TAKEN_OVER), status="cancelled")
        self._store.keep_late_result(claim, ending, unentered=True)

    def _dispatch(self, claim: Claim, grant: CallGrant, span: tracing.Span) -> TaskResult | None:
        if grant.round is not None:
            return self._cells.run(claim, grant)
        if grant.name == TOOL_SEARCH:
            return self._cells.search(claim, grant)

        # The call was planned by the code of an earlier deploy, perhaps. This worker's word is final.
        tool = self._tools.get(grant.name)
        if tool is None or tool.spec.exposure is Exposure.HIDDEN:
            return self._conclude(claim, failure(prose.TOOL_GONE % grant.name))
        if tool.spec.approval and not grant.approved:
            return self._conclude(claim, failure(prose.NOW_NEEDS_APPROVAL % grant.name))
        if grant.attempt > 1 and not tool.spec.idempotent:
            claim.stop(Stopped(prose.WORKER_LOST, final=True))
            return None
        claim.tool = tool.spec
        if not (gates := self._gates_of(tool, grant)):
            return self._execute(claim, grant, tool, span)

        with ExitStack() as passed:
            for gate in gates:
                if not gate.acquire(blocking=False):
                    self._loop.aside(partial(self._store.defer_call, claim, _CROWDED_DELAY))
                    self._services.expect_timer(_CROWDED_DELAY)
                    return TaskResult("queued", retried=True)
                passed.callback(gate.release)
            return self._execute(claim, grant, tool, span)

    def _gates_of(self, tool: Tool, grant: CallGrant) -> list[threading.Semaphore]:
        gates = [self._suspects] if self._is_isolated(tool, grant) and not tool.spec.isolated else []
        if limit := tool.spec.max_concurrency:
            # `turnwheel worker` pops only what it has room for; a stock Celery worker does not know to.
            gates.append(self._gates.setdefault(grant.name, threading.Semaphore(limit)))
        return gates

    def _is_isolated(self, tool: Tool, grant: CallGrant) -> bool:
        is_suspect = grant.suspect and self._isolation.takes_suspects
        return (tool.spec.isolated or is_suspect) and self._tools.is_function(grant.name)

    def _execute(self, claim: Claim, grant: CallGrant, tool: Tool, span: tracing.Span) -> TaskResult | None:
        if claim.signal.is_set():
            return None
        ctx = context_of(
            claim,
            grant,
            self._deps,
            record_payment=partial(self._record_payment, claim),
            set_charge=partial(self._set_charge, claim),
            send_progress=partial(self._services.progress.post, claim),
            scope=scope_name(self._store_id, grant.scope),
        )
        if grant.screened:
            claim.held_since = time.monotonic()
            claim.require_asking(partial(self._store.note_entry, claim, entering=True))
        if tool.spec.screen and not (grant.approved or claim.is_retry):
            claim.start_clock()
            if must_wait(tool.spec, grant.input, ctx, self._loop):
                return self._conclude(claim, CallEnding.waiting("approval"))
            claim.deadline = None
        is_isolated = self._is_isolated(tool, grant)
        if (is_isolated or self._around_call) and not claim.is_retry:
            claim.held_since = time.monotonic()
        if is_isolated:
            outcome = self._call_isolated(claim, grant, tool, ctx, span)
        else:
            outcome = self._call_here(claim, grant, tool, ctx)
        if isinstance(outcome, Stopped):
            claim.stop(outcome)
            return None
        return self._conclude(claim, outcome)

    def _call_here(
        self, claim: Claim, grant: CallGrant, tool: Tool, ctx: ToolContext
    ) -> CallEnding | Stopped:
        claim.needs_loop = tool.is_async
        if tool.is_async and self._loop_watch.is_blocked:
            return Stopped(prose.LOOP_BLOCKED, blameless=True)
        if self._around_call:
            claim.start_clock()
        thread = self._loop.thread if tool.is_async else threading.current_thread()
        with self._vitals.running(thread, tool.spec.timeout):
            return self._caller.call(tool, grant, ctx, claim)

    def _call_isolated(
        self, claim: Claim, grant: CallGrant, tool: Tool, ctx: ToolContext, span: tracing.Span
    ) -> CallEnding | Stopped:
        try:
            return self._isolation.call(claim, grant, ctx, span.carrier())
        except CannotStartError:
            if tool.spec.isolated:
                return failure(prose.NOT_STARTED % prose.PROCESS_DID_NOT_START)
        # Its author never asked for a second process, and the lifespan may not allow one.
        log.warning("No process could be started for a call of %s, so it runs in the worker.", grant.name)
        return self._call_here(claim, grant, tool, ctx)

    def _conclude(self, claim: Claim, ending: CallEnding) -> TaskResult | None:
        if self._services.progress.has_unsent(claim):
            self._loop.aside(partial(self._services.progress.send_last, claim))
        if not claim.conclude():
            self.release(claim)
            self._loop.aside(partial(self._store.keep_late_result, claim, ending))
            return TaskResult("unknown")
        result = self._services.committer.finish(claim, ending)
        # To Celery, a task whose call goes on is one that will be retried.
        return result._replace(retried=result.status == "waiting")

    def _record_payment(self, claim: Claim, payment: Payment) -> None:
        outcome = self._store.pay(
            claim, os.urandom(8).hex(), payment.amount, payment.currency, payment.cap, payment.details
        )
        if outcome in prose.PAYMENT_REFUSALS:
            raise ToolError(prose.PAYMENT_REFUSALS[outcome])

    def _set_charge(self, claim: Claim, model: str, dollars: Decimal | None) -> None:
        if refusal := prose.CHARGE_REFUSALS.get(self._store.charge(claim, model, dollars)):
            raise ToolError(refusal)
