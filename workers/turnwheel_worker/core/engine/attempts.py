"""One attempt at a model step, from its first request to its commit."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import JsonObject, check_readable, dumps
from turnwheel.spend import Spend
from turnwheel.transcript.entries import Refusal, encode
from turnwheel.usage import Usage
from turnwheel_worker.core.engine.asking import Answer, Asking
from turnwheel_worker.core.turn import decide
from turnwheel_worker.core.turn.decide import StepResult
from turnwheel_worker.core.turn.progress import Progress
from turnwheel_worker.core.view import Draft, View
from turnwheel_worker.outbound.providers import Fault, ModelResponse, Prompt, ProviderError, Stop
from turnwheel_worker.store.grants import Attempt, Failure, PlannedCall

log = logging.getLogger("turnwheel.worker")

_SHALLOW = 100
#: A response that outgrows a window which was emptied twice for it would outgrow any.
_MOST_OVERFLOWS = 2


@dataclass
class Conclusion:
    """A step's last attempt."""

    attempt: Attempt
    status: str
    calls: Sequence[PlannedCall] = ()
    ending: JsonObject | None = None


@dataclass
class Setback:
    """An attempt after which there may be another."""

    attempt: Attempt
    failure: Failure


class StepAttempt:
    def __init__(
        self, asking: Asking, view: View, progress: Progress, spend: Spend, most_attempts: int
    ) -> None:
        self._asking = asking
        self._rules = asking.rules
        self._view = view
        self._progress = progress
        self._spend = spend
        self._most_attempts = most_attempts

    def run(self) -> Conclusion | Setback:
        rules, asking, progress = self._rules, self._asking, self._progress
        if ending := self._reason_not_to_ask():
            status = "completed" if ending["status"] == "completed" else "failed"
            return self._conclude(StepResult(progress, ending=ending), status)
        begun = progress.omissions_for(rules.model.name)
        draft = Draft(self._view, rules.prompt_size(progress), begun)
        prompt = rules.prompt(progress, self._spend)
        wants_summary = rules.options.compaction == "summarize" and not progress.summed_up
        while True:
            if wants_summary and (question := draft.for_summary()):
                return self._sum_up(draft, question)
            answer = asking.ask(prompt, draft)
            if not asking.revise(draft, answer):
                return self._with_less(prompt, draft, answer) or self._after(draft, answer)

    def _reason_not_to_ask(self) -> JsonObject | None:
        if not self._progress.steps:
            view = self._view
            files = [
                file
                for passage in view.between(view.turn_start, view.turn_start + 1)
                for file in passage.files
            ]
            try:
                self._rules.check(file["media_type"] for file in files)
            except AdmissionError as error:
                return decide.failed(error.code, error.message)
        return decide.before_request(self._rules, self._progress, self._spend)

    def _sum_up(self, draft: Draft, question: Draft) -> Conclusion | Setback:
        """A step of its own. If the model gives no summary, the history is trimmed all the same."""
        prompt = self._rules.prompt_for_summary(self._progress, self._spend)
        answer = self._asking.ask(prompt, question, is_shown=False)
        while self._asking.revise(question, answer):
            answer = self._asking.ask(prompt, question, is_shown=False)
        if isinstance(answer, ProviderError):
            if not decide.is_about_history(answer):
                return self._fail(answer)
        elif (
            answer.stop in (Stop.END, Stop.TRUNCATED)
            and not answer.message.calls
            and answer.message.text.strip()
        ):
            draft.add_summary(answer.message.text)
        status = "completed" if isinstance(answer, ModelResponse) else "failed"
        progress = replace(self._progress, summed_up=True, omissions=tuple(map(vars, draft.for_room)))
        return self._conclude(StepResult(progress), status)

    def _with_less(self, prompt: Prompt, draft: Draft, answer: Answer) -> Setback | None:
        """Another attempt with a shorter history, for a response that callers may have seen a part of."""
        if self._progress.overflows >= _MOST_OVERFLOWS:
            return None
        # What drew the last safety refusal is gone already, so a second may be for something older.
        is_declined = isinstance(answer, ModelResponse) and answer.stop is Stop.REFUSAL
        if self._has_overflowed(answer) and draft.shorten():
            failure = Failure("compacted", Fault.CONTEXT, "The context window filled up.")
        elif is_declined and draft.view.was_declined and self._asking.find_declined(prompt, draft):
            failure = Failure("compacted", decide.DECLINED, "An earlier part of the history was declined.")
        else:
            return None
        result = StepResult(replace(self._progress, overflows=self._progress.overflows + 1, omissions=()))
        return Setback(self._attempt(result, draft, is_cut_off=isinstance(answer, ProviderError)), failure)

    def _after(self, draft: Draft, answer: Answer) -> Conclusion | Setback:
        if isinstance(answer, ProviderError):
            return self._fail(answer)

        step_id, spent = self._asking.claim.receipt_id, self._asking.spent
        entry = decide.entry_for(answer, step_id, draft.load.tokens)
        # Some servers report no usage, and caps must hold there too.
        estimated = self._asking.stream.estimate.uncounted(entry.calls) if answer.usage == Usage() else None
        spend = sum(filter(None, (spent, estimated)), self._spend)
        result = decide.after_response(self._rules, self._progress, spend, answer, entry)
        # If even the shortest history was declined, it was not the history.
        conclusion = self._conclude(result, "completed", None if answer.stop is Stop.REFUSAL else draft)
        conclusion.attempt.estimated = estimated
        if not all(map(_is_readable, conclusion.attempt.entries)):
            error = ProviderError(Fault.BAD_RESPONSE, "The response is nested too deeply.", retryable=True)
            error.usage = answer.usage
            return self._fail(error)
        if text := answer.message.text:
            said: JsonObject = {"text": text, "receipt_id": step_id}
            message = said | {"citations": answer.citations} if answer.citations else said
            conclusion.attempt.events = [*conclusion.attempt.events, ("assistant.message", message)]
            conclusion.attempt.said = dumps(text)
        return conclusion

    def _has_overflowed(self, answer: Answer) -> bool:
        """In mid-response, that is. Readers must be told of a new attempt, so this one has to end."""
        if isinstance(answer, ModelResponse):
            return answer.stop is Stop.CONTEXT_FULL
        return answer.fault is Fault.CONTEXT and self._asking.stream.first_at is not None

    def _fail(self, error: ProviderError) -> Conclusion | Setback:
        asking = self._asking
        if not asking.claim.signal.is_set():
            asking.span.fail(error.code)
            # The code only: a provider's message may quote the prompt.
            log.warning("A model step failed: %s.", error.code, extra={"receipt_id": asking.claim.receipt_id})
        has_opened = asking.stream.estimate.reported is not None
        result = decide.after_failure(
            self._rules, self._progress, error, self._most_attempts, has_opened=has_opened
        )
        if isinstance(result, Failure):
            return Setback(self._attempt(StepResult(self._progress), None, is_cut_off=True), result)
        return Conclusion(self._attempt(result, None, is_cut_off=True), "failed", ending=result.ending)

    def _conclude(self, result: StepResult, status: str, draft: Draft | None = None) -> Conclusion:
        return Conclusion(self._attempt(result, draft), status, result.calls, result.ending)

    def _attempt(self, result: StepResult, draft: Draft | None, *, is_cut_off: bool = False) -> Attempt:
        """With a `draft`, what it leaves out stays left out."""
        stream = self._asking.stream
        attempt = Attempt(
            deltas=stream.whole(),
            entries=[encode(entry) for entry in (*(draft.omissions if draft else ()), *result.entries)],
            progress=result.progress.encode(),
            asked=self._asking.asked.encode() if self._asking.asked else None,
            spent=self._asking.spent,
            estimated=stream.estimate.unreported() if is_cut_off else None,
        )
        if result.progress.output is not None and self._progress.output is None:
            attempt.progress_without_output = replace(result.progress, output=None).encode()
        if draft and draft.omissions:
            attempt.events, attempt.first_entry = draft.events, draft.first_entry
        if result.ending and result.entries and isinstance(result.entries[-1], Refusal):
            attempt.events = [self._refusal_event(result.ending["error"]["code"])]
        return attempt

    def _refusal_event(self, cause: str) -> tuple[str, JsonObject]:
        view, answered_at = self._view, self._view.answered_at
        part, start = ("text", view.turn_start) if answered_at is None else ("results", answered_at)
        left_out = {"part": part, "start": start, "stop": view.end}
        return "history.compacted", {"cause": cause, "left_out": [left_out], "summarized": False}


def _is_readable(entry: bytes) -> bool:
    try:
        if entry.count(b"[") + entry.count(b"{") > _SHALLOW:
            check_readable(entry)
    except ValueError:
        return False
    return True
