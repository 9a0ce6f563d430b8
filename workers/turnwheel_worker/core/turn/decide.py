"""What follows a model's response, or its failure to give one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.output import output_checker
from turnwheel.usage import Usage
from turnwheel_worker.core.turn import transcript
from turnwheel_worker.core.turn.dispatch import closed_call
from turnwheel_worker.core.turn.progress import Progress
from turnwheel_worker.core.turn.rules import SUBMIT_OUTPUT, TurnRules
from turnwheel_worker.outbound.providers import Call, Fault, ModelResponse, ProviderError, Stop
from turnwheel_worker.store.grants import PlannedCall

MOST_CALLS = 256

_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 30.0
# One reply must not close a model to every turn for long. The next to ask will hear if it is still closed.
_LONGEST_COOLING = 60.0
_SLOW_DOWN = (Fault.RATE_LIMITED, Fault.OVERLOADED)
_NOTICES = {Fault.REJECTED: transcript.REJECTED, Fault.CONTEXT: transcript.OVERFLOWED}
_UNPRICED = "The turn has a cost cap, and the model that answered has no price in the catalog."
_NO_MORE_SEARCHES = "The limit on web searches has been reached. Go on with what you have found."
_REVIEW = (
    "Before you finish, review your work against the outcome and the rubric below. Fix whatever falls short, "
    "using tools if you need them. Then give your final answer in full, without mentioning this review.\n\n"
    "Outcome:\n{description}\n\nRubric:\n{rubric}"
)


@dataclass(frozen=True)
class StepResult:
    """What to commit. Without an `ending`, the calls run and another step follows them."""

    progress: Progress
    entries: Sequence[JsonObject] = ()
    calls: Sequence[PlannedCall] = ()
    ending: JsonObject | None = None


@dataclass(frozen=True)
class Retry:
    progress: Progress
    delay: float
    #: For how long the whole fleet should leave the model alone.
    cool_for: float | None


@dataclass(frozen=True)
class RetryPolicy:
    attempts: int
    rate_limited_attempts: int


def after_response(rules: TurnRules, before: Progress, response: ModelResponse, step_id: str) -> StepResult:
    message = response.message
    progress = replace(
        before.charged(response.usage, rules.pricing_of(message.model)),
        steps=before.steps + 1,
        failures=0,
        text=message.text or before.text,
        citations=(*before.citations, *response.citations),
    )
    entries = [transcript.assistant_entry(step_id, response)]
    if ending := _cut_short(rules, progress, response):
        result = f"This call was not run: the response was cut short ({ending['stop_reason']})."
        unrun = [closed_call(call.name, call.input, "cancelled", result) for call in message.calls]
        return StepResult(progress, entries, unrun, ending)

    calls = []
    for position, call in enumerate(message.calls):
        planned, progress = _plan(rules, progress, call, position)
        calls.append(planned)

    outcome = rules.options.outcome
    would_finish = not calls and response.stop is Stop.END
    if would_finish and (outcome is None or progress.reviewed):
        return StepResult(progress, entries, ending=_finish(rules, progress))
    if limit := rules.limit_reached(progress):
        return StepResult(progress, entries, calls, incomplete(limit))
    if would_finish and outcome:
        review = transcript.review_entry(
            _REVIEW.format(description=outcome.description, rubric=outcome.rubric)
        )
        return StepResult(replace(progress, reviewed=True), [*entries, review])
    if response.stop is Stop.PAUSE and not calls and rules.searches_left(progress) is None:
        # Without the search tool, the provider rejects the search that it left open. And a history
        # may end on a response only to continue one.
        entries = [transcript.abandoned(entries[0]), transcript.note_entry(_NO_MORE_SEARCHES)]
    return StepResult(progress, entries, calls)


def after_failure(
    rules: TurnRules, before: Progress, error: ProviderError, policy: RetryPolicy, jitter: float
) -> StepResult | Retry:
    """`jitter` is between 0 and 1."""
    progress = replace(before, failures=before.failures + 1)
    if error.usage != Usage():
        progress = progress.charged(error.usage, rules.pricing_of(error.model))
    slow_down = error.fault in _SLOW_DOWN
    attempts = policy.rate_limited_attempts if slow_down else policy.attempts
    stated = error.retry_after or 0
    if not error.retryable or progress.failures >= attempts or stated >= rules.options.limits.timeout_seconds:
        entries = [_NOTICES[error.fault]] if error.fault in _NOTICES else []
        return StepResult(progress, entries, ending=failed(error.code, error.message))
    if _cap_is_blind(rules, progress):
        return StepResult(progress, ending=failed("pricing_unavailable", _UNPRICED))
    if limit := rules.limit_reached(progress):
        return StepResult(progress, ending=incomplete(limit))

    backoff = min(_FIRST_BACKOFF * 2 ** min(before.failures, 16), _LONGEST_BACKOFF)
    pause = stated or backoff * 0.75
    return Retry(
        progress,
        pause + backoff * 0.25 * jitter,
        cool_for=min(pause, _LONGEST_COOLING) if slow_down else None,
    )


def failed(code: str, message: str, stop_reason: str = "error") -> JsonObject:
    return {"status": "failed", "stop_reason": stop_reason, "error": {"code": code, "message": message}}


def incomplete(limit: str) -> JsonObject:
    return {"status": "incomplete", "stop_reason": limit}


def _cut_short(rules: TurnRules, progress: Progress, response: ModelResponse) -> JsonObject | None:
    if _cap_is_blind(rules, progress):
        return failed("pricing_unavailable", _UNPRICED)
    match response.stop:
        case Stop.TRUNCATED:
            return incomplete("max_output_tokens")
        case Stop.CONTEXT_FULL:
            return failed(Fault.CONTEXT.value, "The model's context window filled up during its response.")
        case Stop.REFUSAL:
            return failed("model_refused", "The model, or the provider's safety filter, declined.", "refusal")
    return None


def _cap_is_blind(rules: TurnRules, progress: Progress) -> bool:
    return rules.options.limits.max_estimated_cost_usd is not None and progress.cost is None


def _finish(rules: TurnRules, progress: Progress) -> JsonObject:
    if rules.options.structured_output and progress.output is None:
        return failed(
            "structured_output_unsatisfied", "The model finished without submitting a valid object."
        )
    return {"status": "completed", "stop_reason": "end_turn"}


def _plan(rules: TurnRules, progress: Progress, call: Call, position: int) -> tuple[PlannedCall, Progress]:
    output = rules.options.structured_output
    if position >= MOST_CALLS:
        problem: str | None = f"This call was not run: one response may make at most {MOST_CALLS} calls."
    elif call.malformed is not None:
        problem = f"This call was not run: its arguments are not a JSON object: {call.malformed[:200]}"
    elif call.name != SUBMIT_OUTPUT or output is None:
        return rules.dispatcher.plan(call.name, _input_for_tool(rules, call)), progress
    elif progress.output is not None:
        problem = "An earlier submission was accepted, and it stands. Finish your reply."
    elif call.unrounded:
        problem = (
            "The submission was rejected: a number has too many digits. Give at most 15 significant ones."
        )
    elif reason := output_checker(output.json_schema)(call.input):
        problem = f"The submission was rejected: {reason}"
    else:
        accepted = closed_call(call.name, call.input, "completed", "Accepted. Now finish your reply.")
        return accepted, replace(progress, output=call.input)
    return closed_call(call.name, call.input, "failed", problem), progress


def _input_for_tool(rules: TurnRules, call: Call) -> JsonObject:
    if call.unrounded and (spec := rules.dispatcher.tools.specs.get(call.name)) and spec.takes_decimals:
        return call.unrounded
    return call.input
