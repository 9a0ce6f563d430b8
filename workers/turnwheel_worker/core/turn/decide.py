"""What follows a model's response, or its failure to give one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.settings import milliseconds
from turnwheel.spend import Spend
from turnwheel.transcript import prose
from turnwheel.transcript.entries import Entry, Note, Refusal, Response
from turnwheel.usage import Usage
from turnwheel_worker.core.turn import submissions
from turnwheel_worker.core.turn.dispatch import closed_call
from turnwheel_worker.core.turn.progress import Progress
from turnwheel_worker.core.turn.rules import SUBMIT_OUTPUT, TurnRules
from turnwheel_worker.outbound.providers import Call, Fault, ModelResponse, ProviderError, Stop
from turnwheel_worker.store.grants import Failure, PlannedCall

MOST_CALLS = 256
DECLINED = "model_refused"

_MOST_EMPTY_RESPONSES = 3
#: A stream's first event may count a few output tokens before there are any.
_OPENING_TOKENS = 100
_COMPLETED = {"status": "completed", "stop_reason": "end_turn"}
_UNPRICED = "The turn has a cost cap, and the model that answered has no price in the catalog."


@dataclass(frozen=True)
class StepResult:
    """What to commit. Without an `ending`, the calls run and another step follows them."""

    progress: Progress
    entries: Sequence[Entry] = ()
    calls: Sequence[PlannedCall] = ()
    ending: JsonObject | None = None


def before_request(rules: TurnRules, progress: Progress, spend: Spend) -> JsonObject | None:
    """The turn's ending, if it may not call its model again."""
    if submissions.ends_turn(rules, progress):
        return _COMPLETED
    if _cap_is_blind(rules, spend):
        return failed("pricing_unavailable", _UNPRICED)
    limit = rules.limit_reached(progress, spend)
    return incomplete(limit) if limit else None


def under_budget(rules: TurnRules, progress: Progress, spend: Spend) -> JsonObject | None:
    """The turn's ending, if its tenant's budget could not count another response."""
    is_counted = rules.model.pricing.status == "priced" and spend.cost is not None
    if is_counted or submissions.ends_turn(rules, progress):
        return None
    return failed("pricing_unavailable", "The tenant has a budget, and a model of this turn has no price.")


def after_response(
    rules: TurnRules, before: Progress, spend: Spend, response: ModelResponse, entry: Response
) -> StepResult:
    """`spend` includes the response's own, and `entry` is the response as the transcript will have it."""
    message = response.message
    would_finish = not message.calls and response.stop is Stop.END
    answer = message.text if message.text.strip() or not before.has_draft else before.text
    is_empty = would_finish and not answer.strip() and before.output is None
    progress = replace(
        before,
        steps=before.steps + 1,
        # What was said on the way is no answer.
        text=answer if would_finish else message.text or before.text,
        has_draft=False,
        citations=(*before.citations, *response.citations),
        empties=before.empties + 1 if is_empty else 0,
        overflows=0,
        summed_up=False,
        omissions=(),
    )
    if ending := _cut_short(rules, spend, response):
        result = prose.CUT_SHORT % ending["stop_reason"]
        unrun = [closed_call(call.name, call.input, "cancelled", result) for call in message.calls]
        refusal = [Refusal("declined")] if response.stop is Stop.REFUSAL else []
        return StepResult(progress, [entry, *refusal], unrun, ending)

    calls = []
    for position, call in enumerate(message.calls):
        planned, progress = _plan(rules, progress, call, position)
        calls.append(planned)

    progress = submissions.counted(rules, progress, message.calls)
    if submissions.ends_turn(rules, progress):
        # With other calls to run first, the next step ends the turn before it asks for anything.
        ending = _COMPLETED if all(call.status for call in calls) else None
        return StepResult(replace(progress, text=message.text), [entry], calls, ending)
    if progress.rejections >= submissions.MOST_REJECTIONS:
        reason = f"The model's submissions were rejected {progress.rejections} times. Its receipts say why."
        return StepResult(progress, [entry], calls, _unsatisfied(reason))

    outcome = rules.options.outcome
    if progress.empties >= _MOST_EMPTY_RESPONSES:
        reason = f"The model gave {progress.empties} empty responses in a row."
        return StepResult(progress, [entry], ending=failed("empty_response", reason))
    if would_finish and not is_empty and (outcome is None or progress.reviewed):
        return _finish(rules, progress, spend, entry)
    if limit := rules.limit_reached(progress, spend):
        return StepResult(progress, [entry], calls, incomplete(limit))
    if is_empty:
        # The same request may well do. If it has not, the model needs telling.
        return StepResult(progress, [Note.saying(prose.REPLY_WAS_EMPTY)] if before.empties else [])
    if would_finish and outcome:
        review = Note.saying(prose.REVIEW % (outcome.description, outcome.rubric), review=True)
        return StepResult(replace(progress, reviewed=True, has_draft=True), [entry, review])
    if response.stop is Stop.PAUSE and not calls and rules.searches_left(spend) is None:
        # Without the search tool, the provider rejects the search that it left open. And a history
        # may end on a response only to continue one.
        return StepResult(progress, [replace(entry, abandoned=True), Note.saying(prose.NO_MORE_SEARCHES)])
    return StepResult(progress, [entry], calls)


def after_failure(
    rules: TurnRules, progress: Progress, error: ProviderError, most_attempts: int, *, has_opened: bool
) -> StepResult | Failure:
    """A `Failure` is the provider's or the model's, and the store decides whether to wait or to fall back."""
    # The turn's own model may take a history that a fallback cannot, so that only rules the fallback out.
    if is_about_history(error) and rules.options.model not in rules.options.fallback_models:
        refusal = Refusal("overflowed" if error.fault is Fault.CONTEXT else "rejected")
        return StepResult(progress, [refusal], ending=failed(error.code, error.message))
    kind: Literal["rate", "provider"] = "rate" if error.fault is Fault.RATE_LIMITED else "provider"
    return Failure(
        kind if error.retryable else "lasting",
        error.code,
        error.message,
        billed=error.spends_attempt or _was_billed(error, has_opened),
        retry_after=milliseconds(error.retry_after) if error.retry_after else None,
        most_attempts=most_attempts,
    )


def _was_billed(error: ProviderError, has_opened: bool) -> bool:
    """A stream that breaks off is paid for, reported or not. One that opens only to give an error is not."""
    if error.is_streamed:
        return error.has_begun or error.usage.output_tokens > _OPENING_TOKENS
    return has_opened or error.usage != Usage()


def is_about_history(error: ProviderError) -> bool:
    return (
        error.fault in (Fault.CONTEXT, Fault.REJECTED) and not error.retryable and error.blames != "settings"
    )


def entry_for(response: ModelResponse, step_id: str, estimated_tokens: float) -> Response:
    message, usage = response.message, response.usage
    calls = [replace(call, receipt_id=f"{step_id}-{number}") for number, call in enumerate(message.calls, 1)]
    # A provider's searches add to its count, and not to the history.
    counted = (
        (int(estimated_tokens) + 1, usage.input_tokens)
        if usage.input_tokens and not usage.web_searches
        else None
    )
    return Response(
        step_id,
        message.provider,
        message.model,
        response.stop.value,
        message.text,
        calls,
        message.native,
        counted=counted,
        api=message.api,
    )


def failed(code: str, message: str, stop_reason: str = "error") -> JsonObject:
    return {"status": "failed", "stop_reason": stop_reason, "error": {"code": code, "message": message}}


def incomplete(limit: str) -> JsonObject:
    return {"status": "incomplete", "stop_reason": limit}


def _cut_short(rules: TurnRules, spend: Spend, response: ModelResponse) -> JsonObject | None:
    if _cap_is_blind(rules, spend):
        return failed("pricing_unavailable", _UNPRICED)
    match response.stop:
        case Stop.TRUNCATED:
            return incomplete("max_output_tokens")
        case Stop.CONTEXT_FULL:
            return failed(Fault.CONTEXT.value, "The model's context window filled up during its response.")
        case Stop.REFUSAL:
            return failed(DECLINED, "The model, or the provider's safety filter, declined.", "refusal")
    return None


def _cap_is_blind(rules: TurnRules, spend: Spend) -> bool:
    return rules.limits.max_estimated_cost_usd is not None and spend.cost is None


def _finish(rules: TurnRules, progress: Progress, spend: Spend, entry: Response) -> StepResult:
    if rules.output is None or progress.output is not None:
        return StepResult(progress, [entry], ending=_COMPLETED)
    if progress.reminders < submissions.MOST_REMINDERS and not rules.limit_reached(progress, spend):
        reminded = replace(progress, reminders=progress.reminders + 1)
        return StepResult(reminded, [entry, Note.saying(prose.SUBMIT_REMINDER)])
    reason = "The model finished without submitting a valid object."
    return StepResult(progress, [entry], ending=_unsatisfied(reason))


def _unsatisfied(reason: str) -> JsonObject:
    return failed("structured_output_unsatisfied", reason)


def _plan(rules: TurnRules, progress: Progress, call: Call, position: int) -> tuple[PlannedCall, Progress]:
    if position >= MOST_CALLS:
        problem = prose.TOO_MANY_CALLS % MOST_CALLS
    elif call.malformed is not None:
        problem = prose.MALFORMED_ARGUMENTS % call.malformed[:200]
    elif call.name == SUBMIT_OUTPUT and rules.output:
        return submissions.judge(rules, rules.output, progress, call)
    else:
        return rules.dispatcher.plan(call.name, _input_for_tool(rules, call)), progress
    return closed_call(call.name, call.input, "failed", problem), progress


def _input_for_tool(rules: TurnRules, call: Call) -> JsonObject:
    if call.unrounded and (spec := rules.dispatcher.tools.specs.get(call.name)) and spec.takes_decimals:
        return call.unrounded
    return call.input
