"""Choosing what to leave out of a request that would not fit.

It goes well below the limit, so that it happens rarely and the requests between share a cached prefix.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate, pairwise

from turnwheel.transcript.entries import Omission, Part
from turnwheel_worker.core.view.load import Load
from turnwheel_worker.core.view.passages import Folded, Said
from turnwheel_worker.core.view.view import View
from turnwheel_worker.outbound.providers import Fault

# Shares of the room.
_GOAL = 0.6
_LEAST_HISTORY = 0.05
#: So much of the earlier turns stays, however the present one grows.
_SMALL_PAST = 0.1
#: So much of the present turn's latest steps stays whole for as long as it can.
_RECENT = 0.2
#: An earlier turn of this size is shortened. Leaving it out would take all that came before with it.
_GIANT = 0.5
#: A list of calls of this size is cut only as a last resort. Without it, the model may repeat them.
_SHORT_LIST = 0.05

_CALLS_LISTED = (200, 20, 0)
_CHARACTERS_KEPT = (128_000, 64_000, 32_000, 16_000, 8_000, 4_000, 2_000, 500)


class Compaction:
    def __init__(self, view: View, prompt: Load, room: Load) -> None:
        self.view = view
        self.omissions: list[Omission] = []
        self._prompt = prompt
        self._room = room
        self._start = view.turn_start
        least = prompt.plus(view.weigh(view.between(self._start, self._start + 1)))
        self._goal = Load(
            *map(min, room, map(max, room.times(_GOAL), least.plus(room.times(_LEAST_HISTORY))))
        )

    def run(self, *, was_refused: bool) -> None:
        self._trim_past()
        self._shorten_older_steps()
        self._shorten_recent_steps()
        # What follows hurts, so a count of tokens that is only our estimate does not call for it.
        if was_refused and not self.omissions:
            self._take_last_resort(lambda: bool(self.omissions))
        self._take_last_resort(lambda: self._fits(self.view, self._room._replace(tokens=math.inf)))

    def leave_out_oldest_files(self) -> bool:
        """For a provider that refused the files alone. Gives whether that is enough."""
        older = self.view.between(0, max(self._own_steps(), default=self._start))
        files, stop = self.view.load.files, 0
        for passage in older:
            if files > self._goal.files and (own := self.view.weigh([passage]).files):
                files, stop = files - own, passage.position + 1
        self._leave_out("media", 0, stop)
        return bool(self.omissions) and files <= self._room.files

    def _trim_past(self) -> None:
        shortened = set()
        while True:
            turns = list(pairwise(self.view.input_positions()))
            loads = [self._weigh(*turn) for turn in turns]
            dropped = len(turns) - self._turns_to_keep(loads)
            giants = [
                turn
                for turn, load in zip(turns[:dropped], loads, strict=False)
                if turn not in shortened and not load.fits(self._room.times(_GIANT))
            ]
            if not giants:
                break
            shortened.add(giants[-1])
            self._shorten_turn(*giants[-1])
        if dropped:
            self._leave_out("turns", 0, turns[dropped - 1][1])

    def _turns_to_keep(self, loads: list[Load]) -> int:
        rest = self._prompt.plus(self._weigh(self._start, self.view.end)).plus(self._weigh(-1, 0))
        totals = list(accumulate(reversed(loads), Load.plus))
        small = self._room.times(_SMALL_PAST)
        kept = sum(total.fits(small) or total.plus(rest).fits(self._goal) for total in totals)
        # The turn just before is worth the slack, since it is the one that the user is replying to.
        if not kept and totals and not self._own_steps() and totals[0].plus(rest).fits(self._room):
            return 1
        return kept

    def _shorten_turn(self, start: int, stop: int) -> None:
        def is_small() -> bool:
            return self._weigh(start, stop).fits(self._room.times(_SMALL_PAST))

        self._until(is_small, "results", start, stop)
        if self._weigh(start, stop).files:
            self._until(is_small, "media", start, stop)
        # That takes the results of a provider's own searches too.
        self._until(is_small, "reasoning", start, stop)
        # Its last step is its answer.
        self._fold(is_small, start, self.view.between(start, stop)[-1].position)
        self._until(is_small, "bulk", start, stop, _CHARACTERS_KEPT)

    def _shorten_older_steps(self) -> None:
        steps, recent = self._own_steps(), self._room.times(_RECENT)
        older = bisect_left(steps, True, key=lambda start: self._weigh(start, self.view.end).fits(recent))
        if not (stops := steps[1 : older + 1]):
            return

        def is_enough(stop: int) -> bool:
            return self._fits(self.view.without(self._omission("results", self._start, stop)), self._goal)

        def reached_goal() -> bool:
            return self._fits(self.view, self._goal)

        stop = stops[bisect_left(stops[:-1], True, key=is_enough)]
        self._until(reached_goal, "results", self._start, stop)
        self._fold(reached_goal, self._start, stop)

    def _shorten_recent_steps(self) -> None:
        def fits() -> bool:
            return self._fits(self.view, self._room)

        if steps := self._own_steps():
            last, end = steps[-1], self.view.end
            self._until(fits, "results", self._start, last)
            self._fold(fits, self._start, last)
            if not self._weigh(last, end)._replace(tokens=0, size=0).fits(self._room):
                self._until(fits, "media", last, end)
            self._until(fits, "bulk", last, end, _CHARACTERS_KEPT)
            self._until(fits, "media", last, end)

    def _take_last_resort(self, is_done: Callable[[], bool]) -> None:
        start, end = self._start, self.view.end
        self._until(is_done, "turns", 0, start)
        # An input that the model has yet to read is sent whole or not at all.
        if self._own_steps():
            self._until(is_done, "steps", start, end, _CALLS_LISTED)
            self._until(is_done, "media", start, end)
            self._until(is_done, "bulk", start, end, _CHARACTERS_KEPT)
        self._until(is_done, "results", start + 1, end)

    def _own_steps(self) -> list[int]:
        own = self.view.between(self._start, self.view.end)
        return [passage.position for passage in own if not isinstance(passage, Said)]

    def _fold(self, is_done: Callable[[], bool], start: int, stop: int) -> None:
        """Leave only a list of these steps' calls."""

        def is_short_list() -> bool:
            told = [each for each in self.view.between(start, stop) if not isinstance(each, Said)]
            is_list = all(isinstance(each, Folded) for each in told)
            return is_list and self.view.weigh(told).fits(self._room.times(_SHORT_LIST))

        self._until(lambda: is_done() or is_short_list(), "steps", start, stop, _CALLS_LISTED)

    def _until(
        self, is_done: Callable[[], bool], part: Part, start: int, stop: int, keeps: tuple[int, ...] = (0,)
    ) -> None:
        """Leave out this part, keeping the first of `keeps` that is little enough."""
        view, count = self.view, len(self.omissions)
        for keep in keeps:
            if is_done():
                return
            self.view, self.omissions = view, self.omissions[:count]
            self._leave_out(part, start, stop, keep)

    def _leave_out(self, part: Part, start: int, stop: int, keep: int = 0) -> None:
        omission = self._omission(part, start, stop, keep)
        shorter = self.view.without(omission)
        if shorter.between(start, stop) != self.view.between(start, stop):
            self.view = shorter
            self.omissions.append(omission)

    def _omission(self, part: Part, start: int, stop: int, keep: int = 0) -> Omission:
        # A view may be read from the first turn that is kept, so this entry must bring the summary along.
        summary = self.view.summary if part == "turns" else None
        return Omission(Fault.CONTEXT, part, start, stop, self.view.renderer.model.name, keep, summary)

    def _weigh(self, start: int, stop: int) -> Load:
        return self.view.weigh(self.view.between(start, stop))

    def _fits(self, view: View, room: Load) -> bool:
        return view.load.plus(self._prompt).fits(room)
