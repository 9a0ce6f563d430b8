"""What one model is sent of a transcript. It depends on the entries and the route alone."""

import copy
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter

from turnwheel.plumbing.jsontext import dumps
from turnwheel.transcript import prose
from turnwheel.transcript.entries import (
    Entry,
    Input,
    Note,
    Omission,
    Refusal,
    Response,
    Result,
    Resumption,
    Steering,
    Update,
)
from turnwheel_worker.core.view.load import Load
from turnwheel_worker.core.view.omitting import omit, rewound
from turnwheel_worker.core.view.passages import Folded, Passage, Said, Step, Told, text_of
from turnwheel_worker.core.view.rendering import Renderer
from turnwheel_worker.outbound.providers import Fault, Stop

#: The summary comes before every entry.
SUMMARY_POSITION = -1

_POSITION = attrgetter("position")


class View:
    """Entries are added in order, from the transcript's start or from a turn before which all is left out."""

    def __init__(self, renderer: Renderer, start: int = 0) -> None:
        self.renderer = renderer
        #: The position of the next entry.
        self.end = start
        self.passages: list[Passage] = []
        #: The position of the latest input. From there on is the present turn, with those that it resumes.
        self.turn_start = start
        self.summary: str | None = None
        #: As `Response.counted`, from the latest response of this provider.
        self.counted: Sequence[int] | None = None
        #: Whether the latest response was a safety refusal.
        self.was_declined = False
        #: What made this copy, in order: omissions, and the position where a summary was asked for.
        self.changes: tuple[Omission | int, ...] = ()
        #: With its position.
        self._refusal: tuple[Refusal, int] | None = None
        #: The position of the latest response. The model has read what came before it.
        self._read_until = start
        self._results: dict[str, Result] = {}
        #: The positions of each paused response and of the one that continues it.
        self._continued: tuple[tuple[int, int], ...] = ()

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._add(entry)
            self.end += 1

    def without(self, *omissions: Omission) -> "View":
        """A copy, as it would be after these entries."""
        view = copy.copy(self)
        view.changes += omissions
        for omission in omissions:
            view._omit(omission)
        return view

    def asking_for_summary(self, stop: int) -> "View":
        """A copy that ends with our question, in place of all from the position `stop` on."""
        view = copy.copy(self)
        view.changes += (stop,)
        view.passages = self.between(SUMMARY_POSITION, stop)
        view._abandon_response()
        view.passages.append(Said.of(stop, prose.SUM_UP))
        view.turn_start = max(view.input_positions(), default=stop)
        return view

    def between(self, start: int, stop: int) -> list[Passage]:
        return self.passages[self._index(start) : self._index(stop)]

    def input_positions(self) -> list[int]:
        """Where each turn that is still sent begins."""
        return [each.position for each in self.passages if isinstance(each, Said) and each.is_input]

    @property
    def last_answer(self) -> Step | None:
        return next((each for each in reversed(self.passages) if isinstance(each, Step)), None)

    @property
    def answered_at(self) -> int | None:
        """The position of the present turn's latest step, whole or folded."""
        own = reversed(self.between(self.turn_start, self.end))
        return next((each.position for each in own if isinstance(each, Step | Folded)), None)

    def weigh(self, passages: Iterable[Passage]) -> Load:
        weigh = self.renderer.weigh
        return Load.total([passage.load or weigh(passage) for passage in passages])

    @property
    def load(self) -> Load:
        return self.weigh(self.passages)

    def fragments(self) -> list[bytes]:
        """The history, as `Providers.respond` takes it."""
        render = self.renderer.render
        return [passage.rendered or render(passage) for passage in self.passages]

    def _add(self, entry: Entry) -> None:
        model = self.renderer.model
        match entry:
            case Result(approved_input=dict()):
                told = prose.EDITED % (dumps(entry.approved_input).decode(), text_of(entry))
                self._results[entry.receipt_id] = replace(entry, result=told)
            case Result():
                self._results[entry.receipt_id] = entry
            case Response():
                self._follow_pause(entry)
                self._results = {}
                self.passages.append(Step(self.end, entry, self._results))
                self.was_declined = entry.stop == Stop.REFUSAL
                if not self.was_declined:
                    self._read_until = self.end
                if entry.counted and entry.provider == model.provider:
                    self.counted = entry.counted
            case Input():
                self._leave_out_refused()
                if entry.rewind_to is not None:
                    self._rewind(entry.rewind_to)
                self._abandon_response()
                self._begin_turn_at_unread()
                self.turn_start = self.end
                self.passages.append(Said(self.end, entry.content, is_input=True))
            case Resumption():
                self._refusal = None
                self._drop_safety_refusal()
                self._abandon_response()
                last = self.passages[-1]
                if isinstance(last, Step) and not last.results:
                    self.passages.append(Said.of(self.end, prose.GO_ON))
            case Steering():
                self._abandon_response()
                self.passages.append(Said(self.end, entry.content, is_steering=True))
            case Update():
                self._abandon_response()
                self.passages.append(Told.about(self.end, entry))
            case Note():
                self._abandon_response()
                # An imported history may open with one, and is trimmed from there.
                self.passages.append(Said(self.end, entry.content, is_input=self.end == 0))
            case Omission() if entry.only_for in (None, model.provider, model.name):
                self._omit(entry)
            case Refusal():
                self._refusal = entry, self.end

    def _omit(self, omission: Omission) -> None:
        first, stop = self._index(omission.start), self._index(omission.stop)
        passages = self.passages
        covered = passages[first:stop]
        if unread := [each for each in covered if self._is_unread(each)]:
            rest = omit(omission, [each for each in covered if not self._is_unread(each)])
            covered = sorted([*rest, *unread], key=_POSITION)
        else:
            covered = omit(omission, covered)
        passages = [*passages[:first], *covered, *passages[stop:]]
        # A summary may quote whatever was refused.
        if omission.summary or (omission.part == "text" and omission.start == 0):
            del passages[: self._index(0)]
            self.summary = omission.summary
            if self.summary:
                passages.insert(0, Said.of(SUMMARY_POSITION, prose.SUMMARY % self.summary))
        self.passages = passages
        self._mend_parted_searches()

    def _rewind(self, position: int) -> None:
        first = self._index(position)
        self.passages, kept = self.passages[:first], rewound(self.passages[first:])
        # Only what follows an input is ever trimmed.
        if kept and not self.input_positions():
            kept[0] = replace(kept[0], is_input=True)
        self.passages += kept

    def _is_unread(self, passage: Passage) -> bool:
        """Like an input, a steering message that the model has yet to read is sent whole or not at all."""
        is_steering = isinstance(passage, Said) and passage.is_steering
        return is_steering and passage.position >= max(self._read_until, self.turn_start)

    def _begin_turn_at_unread(self) -> None:
        """One whose turn ended before reading it counts as an input, so it outlasts that turn."""
        for index in range(self._index(self._read_until), len(self.passages)):
            if isinstance(passage := self.passages[index], Said) and self._is_unread(passage):
                self.passages[index] = replace(passage, is_input=True)
                return

    def _leave_out_refused(self) -> None:
        if self._refusal is None:
            return
        (refusal, position), self._refusal = self._refusal, None
        self._drop_safety_refusal()
        if (answered_at := self.answered_at) is not None:
            cause = Fault.CONTEXT if refusal.cause == "overflowed" else Fault.REJECTED
            self._omit(Omission(cause, "results", answered_at, answered_at + 1))
        first = self._index(self.turn_start if answered_at is None else answered_at + 1)
        refused = slice(first, self._index(position))
        self.passages[refused] = [
            each.shortened() for each in self.passages[refused] if isinstance(each, Told)
        ]

    def _drop_safety_refusal(self) -> None:
        """None of its calls ran, and a model that sees a refusal tends to repeat it."""
        if (last := self.last_answer) and last.response.stop == Stop.REFUSAL:
            self.passages.remove(last)

    def _abandon_response(self) -> None:
        """A response that was paused or cut short will not be continued."""
        if self.passages and isinstance(last := self.passages[-1], Step) and last.response.stop != Stop.END:
            self.passages[-1] = last.abandoned()

    def _follow_pause(self, entry: Response) -> None:
        """Only its own provider's response continues a paused one. One that was interrupted has none."""
        if self.passages and isinstance(last := self.passages[-1], Step) and last.response.stop == Stop.PAUSE:
            if last.response.provider == entry.provider:
                self._continued += ((last.position, self.end),)
            else:
                self._abandon_response()

    def _mend_parted_searches(self) -> None:
        """A search may begin before a pause and end after it. Neither half is valid without the other."""
        for positions in self._continued:
            paused, continuing = map(self._native_step_at, positions)
            if paused and not continuing:
                self.passages[self._index(paused.position)] = paused.abandoned()
            elif continuing and not paused:
                self.passages[self._index(continuing.position)] = continuing.plain()

    def _native_step_at(self, position: int) -> Step | None:
        found = self.between(position, position + 1)
        return next((each for each in found if isinstance(each, Step) and each.response.native), None)

    def _index(self, position: int) -> int:
        return bisect_left(self.passages, position, key=_POSITION)
