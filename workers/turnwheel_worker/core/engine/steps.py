"""Running a model step: one attempt at one response."""

import logging
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

from turnwheel.errors import AdmissionError
from turnwheel.plumbing import tracing
from turnwheel.plumbing.jsontext import JsonObject, check_readable, dumps
from turnwheel.request import TurnOptions
from turnwheel.usage import Usage
from turnwheel_worker.core.engine.cache import Cache
from turnwheel_worker.core.engine.claims import Claim, TaskResult
from turnwheel_worker.core.engine.deltas import DeltaFlusher, DeltaStream
from turnwheel_worker.core.engine.history import History
from turnwheel_worker.core.engine.services import Services
from turnwheel_worker.core.turn import decide
from turnwheel_worker.core.turn.decide import Retry, RetryPolicy, StepResult
from turnwheel_worker.core.turn.progress import Progress
from turnwheel_worker.core.turn.rules import TurnRules
from turnwheel_worker.core.turn.trimming import PastTurn
from turnwheel_worker.outbound.providers import Fault, ModelResponse, ProviderError, Providers
from turnwheel_worker.store.grants import Delta, Refusal, StepGrant, turn_of

log = logging.getLogger("turnwheel.worker")

_MIB = 1024 * 1024
_SHALLOW = 100


@dataclass
class _KnownTurn:
    rules: TurnRules
    history: History


@dataclass
class _Attempt:
    claim: Claim
    grant: StepGrant
    turn: _KnownTurn
    progress: Progress
    span: tracing.Span


class StepRunner:
    def __init__(self, services: Services, providers: Providers, flusher: DeltaFlusher) -> None:
        self._services = services
        self._store = services.store
        self._providers = providers
        self._flusher = flusher
        self._policy = RetryPolicy(services.settings.model_attempts, services.settings.rate_limited_attempts)
        self._turns: Cache[_KnownTurn] = Cache(most=1024, most_bytes=96 * _MIB)
        self._pasts: Cache[list[PastTurn]] = Cache(most=1024, most_bytes=64 * _MIB)

    def known_entries(self, turn_id: str) -> int | None:
        turn = self._turns.peek(turn_id)
        return turn.history.entries if turn else None

    def run(self, claim: Claim) -> TaskResult | None:
        """Gives `None` if the claim was stopped first."""
        turn = self._turns.take(turn_of(claim.receipt_id))
        grant, known = claim.early_answer, turn.history.entries if turn else None
        # The cache may have changed since an early answer was asked for.
        if not isinstance(grant, Refusal) and not (
            isinstance(grant, StepGrant) and grant.known_entries == known
        ):
            grant = self._store.claim_step(claim, self._services.worker, known)
        if isinstance(grant, Refusal):
            if grant.delay is not None:
                self._services.expect_timer(grant.delay)
            return TaskResult(grant.status, retried=grant.delay is not None)
        claim.granted = True
        self._services.metrics.dequeued("model", grant.waited)

        stored = Progress.decode(grant.progress) if grant.progress else None
        turn = self._caught_up(turn, grant, stored)
        rules = turn.rules
        with tracing.span("chat", rules.model.id, grant.context.get("trace")) as span:
            span.describe({"turnwheel.receipt.id": claim.receipt_id})
            span.describe(tracing.model_attributes(rules.model.name, grant.session))
            attempt = _Attempt(claim, grant, turn, stored or rules.first_progress(), span)
            if refusal := self._refusal(attempt):
                return self._commit(attempt, StepResult(attempt.progress, ending=refusal))
            return self._attempt(attempt)

    def _caught_up(self, turn: _KnownTurn | None, grant: StepGrant, progress: Progress | None) -> _KnownTurn:
        if turn:
            turn.history.extend(grant.entries)
            return turn
        assert grant.options
        toolsets = self._services.toolsets
        toolset = toolsets.find(progress.toolset) if progress else toolsets.current
        rules = TurnRules(
            TurnOptions.model_validate_json(grant.options), self._services.catalog, toolset, grant.scope
        )
        history = History(self._store, self._providers, self._pasts, rules.model, grant.scope)
        history.extend(grant.entries)
        # Once the model has answered, the prefix must stay as it is.
        room = None if progress and progress.steps else rules.prompt_size
        history.recall(grant.history_from, grant.turn_from, make_room_for=room)
        return _KnownTurn(rules, history)

    def _refusal(self, attempt: _Attempt) -> JsonObject | None:
        if attempt.progress.steps:
            return None
        try:
            attempt.turn.rules.check(block["media_type"] for block in attempt.turn.history.media)
        except AdmissionError as error:
            return decide.failed(error.code, error.message)
        limit = attempt.turn.rules.limit_reached(attempt.progress)
        return decide.incomplete(limit) if limit else None

    def _attempt(self, attempt: _Attempt) -> TaskResult | None:
        claim, rules, began = attempt.claim, attempt.turn.rules, time.monotonic()
        stream = DeltaStream(self._flusher, claim, attempt.grant.attempt)
        result: ModelResponse | ProviderError
        try:
            result = self._respond(attempt, stream)
        except ProviderError as error:
            result = error
        finally:
            deltas = stream.close()
        if not claim.conclude():
            return None

        answered_by = result.model if isinstance(result, ProviderError) else result.message.model
        self._services.metrics.model_attempt(
            rules.model,
            outcome=result.code if isinstance(result, ProviderError) else "completed",
            seconds=time.monotonic() - began,
            first_token=stream.first_at and stream.first_at - began,
            usage=result.usage,
            pricing=rules.pricing_of(answered_by),
        )
        attempt.span.describe(
            {
                "gen_ai.response.model": answered_by,
                "gen_ai.usage.input_tokens": result.usage.input_tokens,
                "gen_ai.usage.output_tokens": result.usage.output_tokens,
            }
        )
        if isinstance(result, ProviderError):
            return self._fail(attempt, result, deltas)
        decision = decide.after_response(rules, attempt.progress, result, claim.receipt_id)
        return self._commit(attempt, decision, result, result.usage, deltas)

    def _respond(self, attempt: _Attempt, stream: DeltaStream) -> ModelResponse:
        prompt, history = attempt.turn.rules.prompt(attempt.progress), attempt.turn.history
        while True:
            try:
                return self._providers.respond(prompt, history.fragments, stream, attempt.claim.signal)
            except ProviderError as error:
                # Our estimate of what fits was too hopeful, or the model's size is not in the catalog.
                too_much_past = error.fault is Fault.CONTEXT and not attempt.progress.steps
                if not (too_much_past and stream.first_at is None and history.halve()):
                    raise

    def _fail(self, attempt: _Attempt, error: ProviderError, deltas: list[Delta]) -> TaskResult:
        claim, rules = attempt.claim, attempt.turn.rules
        attempt.span.fail(error.code)
        decision = decide.after_failure(rules, attempt.progress, error, self._policy, random.random())
        # The code only: a provider's message may quote the prompt.
        log.warning("A model step failed: %s.", error.code, extra={"receipt_id": claim.receipt_id})
        if not isinstance(decision, Retry):
            return self._commit(attempt, decision, None, error.usage, deltas)
        self._store.retry_step(
            claim,
            delay=decision.delay,
            cool_for=decision.cool_for,
            cause={"code": error.code, "message": error.message},
            progress=decision.progress.encode(),
            deltas=deltas,
        )
        self._services.metrics.model_retry(rules.model, error.code)
        self._services.expect_timer(decision.delay)
        return TaskResult("queued", retried=True)

    def _commit(
        self,
        attempt: _Attempt,
        decision: StepResult,
        response: ModelResponse | None = None,
        usage: Usage = Usage(),
        deltas: Sequence[Delta] = (),
    ) -> TaskResult:
        claim, grant, history = attempt.claim, attempt.grant, attempt.turn.history
        entries = [dumps(entry) for entry in decision.entries]
        if response and not _readable(entries[0]):
            error = ProviderError(Fault.BAD_RESPONSE, "The response is nested too deeply.", retryable=True)
            error.usage, error.model = usage, response.message.model
            return self._fail(attempt, error, list(deltas))

        message = trimmed = None
        if response and response.message.text:
            said: JsonObject = {"text": response.message.text, "receipt_id": claim.receipt_id}
            message = dumps(said | {"citations": response.citations} if response.citations else said)
        first_entry = grant.turn_from if history.first_entry is None else history.first_entry
        if response and first_entry > grant.history_from:
            trimmed = {"first_entry": first_entry, "turns_kept": history.past_turns}

        status = "completed" if response else "failed"
        # Put back first: the next step may be claimed, here too, before the commit's reply arrives.
        if not decision.ending:
            self._turns.put(
                turn_of(claim.receipt_id), attempt.turn, history.size + attempt.turn.rules.prompt_size
            )
        calls = 0 if decision.ending else len(decision.calls)
        with self._services.vacancies.offered([claim], calls=calls) as vacancy:
            committed = self._store.commit_step(
                claim,
                status=status,
                progress=decision.progress.encode(),
                entries=entries,
                message=message,
                calls=decision.calls,
                ending=decision.ending,
                usage=vars(usage),
                deltas=deltas,
                trimmed=trimmed,
                vacancy=vacancy,
            )
        if not committed:
            self._turns.take(turn_of(claim.receipt_id))
        return TaskResult(status if committed else "unknown")


def _readable(entry: bytes) -> bool:
    try:
        if entry.count(b"[") + entry.count(b"{") > _SHALLOW:
            check_readable(entry)
    except ValueError:
        return False
    return True
