"""What each kind of omission makes of the passages that it covers. An unchanged one is not copied."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.transcript import prose
from turnwheel.transcript.entries import Call, Omission, Result
from turnwheel_worker.core.view.passages import (
    Folded,
    Passage,
    Said,
    Step,
    Told,
    shown_files,
    text_block,
    text_of,
)
from turnwheel_worker.outbound.providers import Fault

#: A result or an input of this many characters takes about as much room as a note in its place.
_SHORT = 160
_REWOUND_CALLS_LISTED = 50


def omit(omission: Omission, passages: Sequence[Passage]) -> list[Passage]:
    why = prose.FOR_ROOM if omission.cause == Fault.CONTEXT else prose.AS_REFUSED
    match omission.part:
        case "turns":
            return []
        case "steps":
            return list(_folded(passages, omission.keep))
        case "text":
            return list(_without_text(passages, why))
        case "reasoning":
            provider = (omission.only_for or "").partition("/")[0]
            return [_without_reasoning(each, provider) for each in passages]
        case "results":
            return [_without_results(each, why) for each in passages]
        case "media":
            return [_without_files(each, why) for each in passages]
        case "bulk":
            return [_cut(each, omission.keep, why) for each in passages]


def rewound(passages: Sequence[Passage]) -> list[Told]:
    """What stays of those that an input takes the place of: the calls that they made, and news of calls."""
    kept = [each for each in passages if isinstance(each, Told)]
    steps = [each for each in passages if isinstance(each, Step | Folded)]
    made, gist = (next(_folded(steps, keep), None) for keep in (_REWOUND_CALLS_LISTED, 0))
    if isinstance(made, Folded) and isinstance(gist, Folded) and made.calls:
        note = [text_block(prose.REWOUND % made.calls)]
        kept.append(Told(made.position, note, gist=prose.REWOUND % gist.calls))
    return sorted(kept, key=lambda each: each.position)


def _without_results(passage: Passage, why: str) -> Passage:
    if isinstance(passage, Told):
        is_short = len(passage.content[-1]["text"]) <= len(passage.gist) + 2 * _SHORT
        return passage if is_short and why == prose.FOR_ROOM else passage.shortened()
    return _with_results(passage, lambda result: _left_out(result, why))


def _with_results(passage: Passage, change: Callable[[Result], Result]) -> Passage:
    if not isinstance(passage, Step):
        return passage
    results = {receipt_id: change(result) for receipt_id, result in passage.results.items()}
    return passage if results == passage.results else Step(passage.position, passage.response, results)


def _left_out(result: Result, why: str) -> Result:
    if why == prose.FOR_ROOM and not result.media and len(text_of(result)) <= _SHORT:
        return result
    note = prose.RESULT_LEFT_OUT % (why, result.status)
    if why == prose.FOR_ROOM and result.approved_input is not None:
        note = prose.EDITED % (_brief(result.approved_input), note)
    return replace(result, result=note, media=())


def _brief(input: JsonObject) -> str:
    text = dumps(input).decode()
    return text if len(text) <= _SHORT else text[:_SHORT] + "..."


def _without_reasoning(passage: Passage, provider: str) -> Passage:
    if isinstance(passage, Step) and passage.response.provider == provider:
        return passage.plain()
    return passage


def _without_files(passage: Passage, why: str) -> Passage:
    def note(file: JsonObject) -> str:
        return prose.FILE_LEFT_OUT % (file["media_type"], why)

    def change(result: Result) -> Result:
        notes = list(map(note, shown_files(result)))
        return replace(result, result="\n".join([text_of(result), *notes]), media=()) if notes else result

    if isinstance(passage, Said) and passage.files:
        content = [text_block(note(block)) if "digest" in block else block for block in passage.content]
        return replace(passage, content=content)
    return _with_results(passage, change)


def _cut(passage: Passage, keep: int, why: str) -> Passage:
    def is_long(text: str) -> bool:
        return len(text) > keep + _SHORT

    def cut(text: str) -> str:
        return text[:keep] + prose.REST_LEFT_OUT % (f"{len(text) - keep:,}", why) if is_long(text) else text

    def cut_call(call: Call) -> Call:
        text = call.malformed or dumps(call.input).decode()
        return (
            Call(call.name, {"arguments": cut(text)}, receipt_id=call.receipt_id) if is_long(text) else call
        )

    def cut_result(result: Result) -> Result:
        return replace(result, result=cut(text)) if is_long(text := text_of(result)) else result

    if isinstance(passage, Said):
        # A message may be long by the number of its blocks.
        text = "\n".join(block["text"] for block in passage.content if "text" in block)
        if isinstance(passage, Told) and is_long(text):
            return replace(passage, content=[text_block(passage.gist), text_block(cut(text))])
        return replace(passage, content=[text_block(cut(text)), *passage.files]) if is_long(text) else passage
    if isinstance(passage, Step):
        response = passage.response
        shorter = replace(response, text=cut(response.text), calls=list(map(cut_call, response.calls)))
        if (shorter.text, shorter.calls) != (response.text, list(response.calls)):
            passage = Step(passage.position, shorter, passage.results).plain()
    return _with_results(passage, cut_result)


def _without_text(passages: Sequence[Passage], why: str) -> Iterator[Passage]:
    note = prose.MESSAGE_LEFT_OUT % why
    for passage, following in zip(passages, [*passages[1:], None], strict=False):
        if isinstance(passage, Step):
            calls = [Call(call.name, {}, receipt_id=call.receipt_id) for call in passage.response.calls]
            response = replace(passage.response, text="" if calls else note, calls=calls)
            step = Step(passage.position, response, passage.results).plain()
            yield _with_results(step, lambda result: _left_out(result, why))
        elif isinstance(passage, Folded):
            yield from _folded([passage], keep=0)
        elif isinstance(passage, Told):
            yield passage.shortened()
        # A message that nothing answers needs nothing in its place.
        elif isinstance(passage, Said) and isinstance(following, Step | Folded | Told):
            yield Said.of(passage.position, note, is_input=passage.is_input)


def _folded(passages: Sequence[Passage], keep: int) -> Iterator[Passage]:
    for is_said, group in groupby(passages, lambda passage: isinstance(passage, Said)):
        run = list(group)
        if is_said or (len(run) == 1 and isinstance(run[0], Folded) and len(run[0].listed) <= keep):
            yield from run
            continue
        listed: list[tuple[str, str]] = []
        counted: Counter[str] = Counter()
        for passage in run:
            if isinstance(passage, Folded):
                listed += passage.listed
                counted += passage.counted
            elif isinstance(passage, Step):
                listed += (
                    _described(call, passage.results[call.receipt_id]) for call in passage.response.calls
                )
        split = max(len(listed) - keep, 0)
        yield Folded(run[0].position, listed[split:], counted + Counter(kind for _, kind in listed[:split]))


def _described(call: Call, result: Result) -> tuple[str, str]:
    input = call.input if result.approved_input is None else result.approved_input
    name, shown = call.name[:_SHORT], _brief(input)
    nested = f" [{result.nested_calls}]" if result.nested_calls else ""
    return f"{name} {shown}: {result.status}{nested}", f"{name} {result.status}{nested}"
