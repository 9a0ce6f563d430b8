"""Which part of a history a provider may have refused. It seldom says, so each guess is tried in turn."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from turnwheel.transcript.entries import Omission, Part
from turnwheel_worker.core.view.passages import Step, Told
from turnwheel_worker.core.view.view import View
from turnwheel_worker.outbound.providers.exchange import Blame

_Span = tuple[int, int]

_MOST_GROUPS = 8


def suspects(view: View, cause: str, blames: Blame | None) -> Iterator[tuple[Omission, ...]]:
    """Ways to send the history with less in it, those that lose least first.

    The input that the model has yet to read is in all of them: if that is at fault, the turn must fail.
    """
    provider, answer, start = view.renderer.model.provider, view.last_answer, view.turn_start
    answered_until = start if view.answered_at is None else view.end

    def without(part: Part, spans: Sequence[_Span]) -> list[tuple[Omission, ...]]:
        return [(Omission(cause, part, *span, provider),) for span in dict.fromkeys(spans)]

    has_own_responses = any(
        isinstance(each, Step) and each.response.provider == provider for each in view.passages
    )
    reasoning = without("reasoning", [(0, view.end)] if has_own_responses else [])
    with_files = [each.position for each in view.between(0, answered_until) if each.files]
    media = without("media", _groups([(position, position + 1) for position in with_files]))
    yield from [*media, *reasoning] if blames == "media" else [*reasoning, *media]

    if answer and answer.position > start and answer.results:
        yield from without("results", [(answer.position, answer.position + 1)])
    if updates := [each.position for each in view.between(start, view.end) if isinstance(each, Told)]:
        yield from without("results", _groups([(position, position + 1) for position in updates]))
    turns = list(pairwise(view.input_positions()))
    unanswered = [turn for turn in turns if not answer or turn[0] > answer.position]
    yield from without("text", [*_groups(unanswered), *turns[-1:], *_groups(turns)])
    if (view.between(0, start) and 0 not in view.input_positions()) or view.summary:
        yield from without("text", [(0, start)])
    if answered_until > start or updates:
        yield (
            Omission(cause, "text", 0, start, provider),
            Omission(cause, "text", start + 1, view.end, provider),
        )


def _groups(spans: Sequence[_Span]) -> list[_Span]:
    """A few groups of neighbours, the latest first, and then all of them."""
    if not spans:
        return []
    size = math.ceil(len(spans) / _MOST_GROUPS)
    ends = range(len(spans), 0, -size)
    return [*((spans[max(end - size, 0)][0], spans[end - 1][1]) for end in ends), (spans[0][0], spans[-1][1])]
