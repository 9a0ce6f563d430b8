"""Running a model step: claiming it, catching up with its turn, and committing one attempt."""

from dataclasses import replace

from pydantic import ValidationError

from turnwheel.errors import AdmissionError
from turnwheel.plumbing import tracing
from turnwheel.request import TurnOptions
from turnwheel.spend import Spend
from turnwheel.store.keys import turn_of
from turnwheel_worker.core.engine.agents import AgentCode
from turnwheel_worker.core.engine.asking import Asking
from turnwheel_worker.core.engine.attempts import Conclusion, Setback, StepAttempt
from turnwheel_worker.core.engine.claims import Claim, TaskResult
from turnwheel_worker.core.engine.commons import KnownTurn
from turnwheel_worker.core.engine.deltas import DeltaFlusher, DeltaStream
from turnwheel_worker.core.engine.histories import Histories, footprint
from turnwheel_worker.core.engine.services import Services
from turnwheel_worker.core.turn import children, decide
from turnwheel_worker.core.turn.progress import Progress
from turnwheel_worker.core.turn.rules import TurnRules
from turnwheel_worker.outbound.providers import Providers, TenantKey
from turnwheel_worker.plumbing.logs import current_tenant
from turnwheel_worker.store.grants import Attempt, NotGranted, StepGrant

_UNREADABLE = "The turn has an option that no running worker knows. Upgrade the workers, and resume it."


class StepRunner:
    def __init__(
        self, services: Services, providers: Providers, flusher: DeltaFlusher, agents: AgentCode
    ) -> None:
        self._agents = agents
        self._services = services
        self._store = services.store
        self._providers = providers
        self._flusher = flusher
        self._histories = Histories(services.store, providers, services.commons.idle_views)
        self._turns = services.commons.turns

    def known_until(self, turn_id: str) -> int | None:
        turn = self._turns.peek(turn_id)
        return turn.view.end if turn else None

    def run(self, claim: Claim) -> TaskResult | None:
        """Gives `None` if the claim was stopped first."""
        known = self._turns.take(turn_of(claim.receipt_id))
        grant = self._claim(claim, known.view.end if known else None)
        if isinstance(grant, NotGranted):
            if grant.archived_scope:
                self._store.restore_history(grant.archived_scope, claim.receipt_id)
            return self._services.put_off(grant)
        claim.granted = True
        current_tenant.set(grant.tenant)
        self._services.metrics.dequeued("model", grant.waited)

        stored = Progress.decode(grant.progress) if grant.progress else None
        try:
            turn = self._caught_up(known, grant, stored)
            progress = stored or Progress(turn.rules.toolset.digest)
            if turn.rules.computes_instructions and progress.instructions is None:
                instructions = self._agents.instructions(turn.rules.options.agent or "", claim, grant)
                progress = replace(progress, instructions=instructions)
        except (ValidationError, AdmissionError) as error:
            if not claim.conclude():
                return None
            why = (
                (error.code, error.message)
                if isinstance(error, AdmissionError)
                else ("unknown_field", _UNREADABLE)
            )
            return self._commit(claim, grant, Conclusion(Attempt(), "failed", ending=decide.failed(*why)))
        key = self._providers.key_of(grant.tenant, turn.rules.model.provider, claim.signal)
        if not self._is_on_account_of(key, claim, grant):
            return self._services.put_off(NotGranted("queued", 0)) if claim.conclude() else None
        outcome = self._attempt(claim, grant, turn, key, progress.resumed() if _is_first(claim) else progress)
        if not claim.conclude():
            return None

        # Put back first: the next step may be claimed, here too, before the commit's reply arrives.
        if isinstance(outcome, Setback) or not outcome.ending:
            self._turns.put(
                turn_of(claim.receipt_id), turn, footprint(turn.view) + turn.rules.prompt_size(progress)
            )
        elif grant.session is not None and not grant.parent:
            self._histories.keep(grant.scope, turn.view)
        if isinstance(outcome, Conclusion):
            return self._commit(claim, grant, outcome)
        answer = self._store.fail_step(claim, outcome.attempt, outcome.failure)
        if answer.delay is not None:
            self._services.metrics.model_retry(turn.rules.model, outcome.failure.code)
        return self._services.put_off(answer)

    def _claim(self, claim: Claim, known_until: int | None) -> StepGrant | NotGranted:
        early = claim.early_answer
        # The cache may have changed since an early answer was asked for.
        if isinstance(early, NotGranted) or (
            isinstance(early, StepGrant) and early.known_until == known_until
        ):
            return early
        return self._store.claim_step(claim, known_until)

    def _is_on_account_of(self, key: TenantKey | None, claim: Claim, grant: StepGrant) -> bool:
        """If not, the step has gone back in line, to wait with the others that use its key."""
        if bool(key) == grant.expects_own_key or claim.signal.is_set():
            return True
        return self._store.change_account(claim, has_own_key=bool(key))

    def _caught_up(self, turn: KnownTurn | None, grant: StepGrant, progress: Progress | None) -> KnownTurn:
        if turn is None or turn.rules.options.model != grant.model:
            options = turn.rules.options if turn else TurnOptions.model_validate_json(grant.options or b"")
            toolsets = self._services.toolsets
            toolset = toolsets.find(progress.toolset) if progress else toolsets.for_new_turn(options)
            options = options.with_model(grant.model)
            if (route := self._providers.routes.get(options.provider)) is None:
                raise AdmissionError(
                    "provider_not_configured", "", f"No running worker has {options.provider}."
                )
            rules = TurnRules(
                options,
                self._services.catalog,
                route,
                toolset,
                grant.scope,
                self._agents.output_check(options),
            )
            turn = KnownTurn(rules, self._histories.open(grant, rules.model))
        self._histories.catch_up(turn.view, grant)
        return turn

    def _attempt(
        self, claim: Claim, grant: StepGrant, turn: KnownTurn, key: TenantKey | None, progress: Progress
    ) -> Conclusion | Setback:
        services, model = self._services, turn.rules.model
        spend = Spend.from_counters(grant.spent, grant.estimated)
        rules = turn.rules
        if grant.allowances:
            rules = rules.under(children.within(rules.limits, spend, grant.allowances))
        if grant.has_budget and (ending := decide.under_budget(turn.rules, progress, spend)):
            return Conclusion(Attempt(), "failed", ending=ending)
        with tracing.span("chat", model.id, grant.context.get("trace")) as span:
            span.describe({"turnwheel.receipt.id": claim.receipt_id, "turnwheel.tenant": grant.tenant})
            span.describe(tracing.model_attributes(model.name, grant.session))
            stream = DeltaStream(self._flusher, claim, is_followed=not grant.is_unread)
            asking = Asking(self._providers, stream, services.metrics, rules, claim, span, key)
            try:
                return StepAttempt(asking, turn.view, progress, spend, services.settings.model_attempts).run()
            finally:
                stream.close()

    def _commit(self, claim: Claim, grant: StepGrant, conclusion: Conclusion) -> TaskResult:
        attempt, status, calls, ending = vars(conclusion).values()
        handovers, answer = self._services.handovers, None
        offer = handovers.for_calls(claim, () if ending else calls)
        if ending and grant.parent:
            offer = handovers.offered([claim], steps=1, parent=grant.parent)
            if ending["status"] == "completed" and attempt.progress:
                answer = children.answer_in(Progress.decode(attempt.progress))
        with offer as handover:
            is_committed = self._store.commit_step(
                claim, attempt, status=status, calls=calls, ending=ending, answer=answer, handover=handover
            )
        return TaskResult(status if is_committed else "unknown")


def _is_first(claim: Claim) -> bool:
    return claim.receipt_id.endswith("-1")
