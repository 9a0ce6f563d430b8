"""What becomes of a model's calls of `submit_output`."""

from collections.abc import Sequence
from dataclasses import replace

from turnwheel.schemas.output import OutputForm
from turnwheel.transcript import prose
from turnwheel_worker.core.turn.dispatch import closed_call
from turnwheel_worker.core.turn.progress import Progress
from turnwheel_worker.core.turn.rules import SUBMIT_OUTPUT, TurnRules
from turnwheel_worker.outbound.providers import Call
from turnwheel_worker.store.grants import PlannedCall

MOST_REMINDERS = 2
MOST_REJECTIONS = 5


def judge(rules: TurnRules, form: OutputForm, progress: Progress, call: Call) -> tuple[PlannedCall, Progress]:
    if progress.output is not None:
        return closed_call(call.name, call.input, "failed", prose.SUBMISSION_STANDS), progress
    input = form.arguments.read(call.input)
    reason = prose.TOO_MANY_DIGITS if call.unrounded else form.arguments.mistake_in(input)
    if not reason and rules.check_output:
        reason = rules.check_output(form.output_in(input))
    if reason:
        return closed_call(call.name, input, "failed", prose.SUBMISSION_REJECTED % reason), progress
    result = prose.SUBMISSION_IS_FINAL if rules.options.end_on_output else prose.SUBMISSION_ACCEPTED
    return closed_call(call.name, input, "completed", result), replace(progress, output=form.output_in(input))


def counted(rules: TurnRules, progress: Progress, calls: Sequence[Call]) -> Progress:
    """After a response's calls are judged. However many it submitted, the model has been told once."""
    if rules.output and progress.output is None and any(call.name == SUBMIT_OUTPUT for call in calls):
        return replace(progress, rejections=progress.rejections + 1)
    return progress


def ends_turn(rules: TurnRules, progress: Progress) -> bool:
    return rules.options.end_on_output and progress.output is not None
