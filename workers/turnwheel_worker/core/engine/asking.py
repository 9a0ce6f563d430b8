"""Asking a model for one response, again and with less each time that the history is refused."""

import time
from dataclasses import dataclass

from turnwheel.plumbing import tracing
from turnwheel.spend import Spend
from turnwheel.usage import Usage
from turnwheel_worker.core.engine.asked import Asked
from turnwheel_worker.core.engine.claims import Claim
from turnwheel_worker.core.engine.deltas import DeltaStream
from turnwheel_worker.core.metrics import Metrics
from turnwheel_worker.core.turn import decide
from turnwheel_worker.core.turn.rules import TurnRules
from turnwheel_worker.core.view import Draft
from turnwheel_worker.outbound.providers import (
    Fault,
    ModelResponse,
    Prompt,
    ProviderError,
    Providers,
    Stop,
    TenantKey,
)
from turnwheel_worker.outbound.providers.adapter import Request

Answer = ModelResponse | ProviderError

_WOULD_BE_CUT = (
    "The request does not fit the context of %s, whose server would cut it with no error. Raise "
    "OLLAMA_CONTEXT_LENGTH there, and give the model that many `context_tokens` in the workers' catalog."
)


@dataclass
class Asking:
    """The requests of one attempt at a step."""

    providers: Providers
    stream: DeltaStream
    metrics: Metrics
    rules: TurnRules
    claim: Claim
    span: tracing.Span
    #: Without one, the operator's is used.
    key: TenantKey | None
    #: What the provider reported for all of them.
    spent: Spend | None = None
    #: The one whose answer counts.
    asked: Asked | None = None

    def ask(self, prompt: Prompt, draft: Draft, *, is_shown: bool = True) -> Answer:
        """One request. Callers see its deltas only if it `is_shown`."""
        began, rules = time.monotonic(), self.providers.routes[prompt.model.provider].adapter.schema_rules

        def note(request: Request) -> None:
            self.asked = Asked.of(request, draft, rules)

        self.stream.expect(int(draft.load.tokens), self.rules.model.pricing, is_shown=is_shown)
        if draft.would_be_cut:
            return ProviderError(Fault.CONTEXT, _WOULD_BE_CUT % self.rules.model.name)
        answer: Answer
        try:
            answer = self.providers.respond(
                prompt, draft.view.fragments(), self.stream, self.claim.signal, self.key, note
            )
        except ProviderError as error:
            answer = error
        if not self.claim.signal.is_set():
            self._record(answer, began)
        return answer

    def revise(self, draft: Draft, answer: Answer) -> bool:
        """Change the draft if the answer calls for that, and say whether to ask again at once."""
        if self.claim.signal.is_set() or self.stream.first_at is not None:
            return False
        if isinstance(answer, ModelResponse) or not decide.is_about_history(answer):
            return False
        if answer.fault is Fault.CONTEXT:
            return draft.shorten(answer.blames)
        return draft.leave_out_suspect(answer.code, answer.blames)

    def find_declined(self, prompt: Prompt, draft: Draft) -> bool:
        """Leave out the part of the history that draws a safety refusal, if any part does.

        Each trial is paid for, so the first is the one that tells whether the others are of use.
        """
        barest = draft.barest(decide.DECLINED)
        if not barest or self._stop_for(prompt, barest) in (None, Stop.REFUSAL):
            return False
        while draft.leave_out_suspect(decide.DECLINED):
            if (stop := self._stop_for(prompt, draft)) is not Stop.REFUSAL:
                return stop is not None
        return False

    def _stop_for(self, prompt: Prompt, draft: Draft) -> Stop | None:
        asked = self.asked
        answer = self.ask(prompt, draft, is_shown=False)
        self.asked = asked
        return answer.stop if isinstance(answer, ModelResponse) else None

    def _record(self, answer: Answer, began: float) -> None:
        usage, has_failed = answer.usage, isinstance(answer, ProviderError)
        answered_by = answer.model if isinstance(answer, ProviderError) else answer.message.model
        pricing = self.rules.pricing_of(answered_by)
        spent = Spend.of(usage, pricing)
        if not has_failed or usage != Usage() or pricing.rates:
            self.spent = self.spent + spent if self.spent else spent
        self.metrics.model_attempt(
            self.rules.model,
            outcome=answer.code if isinstance(answer, ProviderError) else "completed",
            seconds=time.monotonic() - began,
            first_token=self.stream.first_at and self.stream.first_at - began,
            spent=spent,
        )
        self.span.describe(
            {
                "gen_ai.response.model": answered_by,
                "gen_ai.usage.input_tokens": usage.input_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
            }
        )
