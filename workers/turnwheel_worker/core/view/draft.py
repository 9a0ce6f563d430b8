"""One step's request, which is shortened until its provider takes it."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.transcript.entries import Omission
from turnwheel_worker.core.view.compaction import Compaction
from turnwheel_worker.core.view.load import BYTES_PER_TOKEN, Load, room_for
from turnwheel_worker.core.view.suspects import suspects
from turnwheel_worker.core.view.view import View
from turnwheel_worker.outbound.providers.exchange import Blame

#: After a refusal for size, the limit is taken to be this share of what was refused.
_AFTER_OVERFLOW = 0.8
_SUMMARY_SHARE = 0.1
_LONGEST_SUMMARY = 64_000


class Draft:
    """Nothing is lost by trying: `omissions` become entries only once they have helped."""

    def __init__(self, view: View, prompt_size: int, for_room: Sequence[Omission] = ()) -> None:
        self._whole = view
        #: The latest one in the transcript.
        self.earlier_summary = None if view.changes else view.summary
        self._prompt_size = prompt_size
        self._prompt = Load.of(prompt_size)
        #: Those of the omissions that make it fit.
        self.for_room = for_room
        self._suspect: Sequence[Omission] = ()
        self._suspects: Iterator[Sequence[Omission]] | None = None
        self._update()
        self._room = self._find_room()
        if not self.load.fits(self._room):
            self._compact(was_refused=False)

    def shorten(self, blames: Blame | None = None) -> bool:
        """The provider found the request too large. False if nothing more can be left out."""
        refused = self.load.times(_AFTER_OVERFLOW)
        if blames == "media" and refused.files:
            self._room = self._room._replace(files=math.floor(refused.files))
            return self._compact(was_refused=True, files_first=True)
        self._room = self._room._replace(tokens=min(self._room.tokens, refused.tokens), size=refused.size)
        return self._compact(was_refused=True)

    def leave_out_suspect(self, cause: str, blames: Blame | None = None) -> bool:
        """The provider refused something in the request. False if every guess has been tried."""
        self._suspects = self._suspects or suspects(self._whole.without(*self.for_room), cause, blames)
        self._suspect = next(self._suspects, ())
        self._update()
        return bool(self._suspect)

    def barest(self, cause: str) -> "Draft | None":
        """A copy with the last of those guesses, which leaves out the most."""
        if not (guesses := list(suspects(self._whole.without(*self.for_room), cause, None))):
            return None
        draft = copy.copy(self)
        draft._suspect = guesses[-1]
        draft._update()
        return draft

    @property
    def events(self) -> list[tuple[str, JsonObject]]:
        """What tells callers of the omissions."""
        events: list[tuple[str, JsonObject]] = []
        for cause in dict.fromkeys(each.cause for each in self.omissions):
            left_out = [
                {"part": each.part, "start": each.start, "stop": each.stop}
                for each in self.omissions
                if each.cause == cause
            ]
            summarized = any(each.summary != self._whole.summary for each in self.omissions if each.summary)
            events.append(
                ("history.compacted", {"cause": cause, "left_out": left_out, "summarized": summarized})
            )
        if any(each.start < self.view.turn_start for each in self.for_room):
            turns = self.view.input_positions()
            events.append(("history.trimmed", {"first_entry": turns[0], "turns_kept": len(turns) - 1}))
        return events

    @property
    def would_be_cut(self) -> bool:
        """Whether it is too large for a server that would not say so."""
        return bool(self.view.renderer.limits.silent_context) and self.load.tokens > self._room.tokens

    @property
    def first_entry(self) -> int | None:
        """If old turns are left out, the position from which a view can be read."""
        return max((each.stop for each in self.omissions if each.part == "turns"), default=None)

    def for_summary(self) -> "Draft | None":
        """The request for a summary of what is left out, if one would be of use."""
        lost = [each for each in self.for_room if each.part in ("turns", "steps", "results")]
        if not lost or not self.load.fits(self._room):
            return None
        readable = self._whole.without(*(each for each in self.for_room if each not in lost))
        return Draft(readable.asking_for_summary(max(each.stop for each in lost)), self._prompt_size)

    def add_summary(self, text: str) -> None:
        longest = min(self._room.tokens * _SUMMARY_SHARE * BYTES_PER_TOKEN, _LONGEST_SUMMARY)
        summary = text.encode()[: int(longest)].decode(errors="ignore")
        self.for_room = [*self.for_room[:-1], replace(self.for_room[-1], summary=summary)]
        self._update()

    def _find_room(self) -> Load:
        renderer = self.view.renderer
        room, rule = (
            room_for(renderer.model, renderer.limits, self.view.counted),
            renderer.limits.large_images,
        )
        if (
            rule
            and self.load.images > rule.image_count
            and renderer.has_image_over(rule.pixels, self.view.passages)
        ):
            return room._replace(images=rule.image_count)
        return room

    def _compact(self, *, was_refused: bool, files_first: bool = False) -> bool:
        compaction = Compaction(self._whole.without(*self.for_room), self._prompt, self._room)
        if not (files_first and compaction.leave_out_oldest_files()):
            compaction.run(was_refused=was_refused)
        self.for_room = [*self.for_room, *compaction.omissions]
        self._update()
        return bool(compaction.omissions)

    def _update(self) -> None:
        self.omissions = [*self.for_room, *self._suspect]
        self.view = self._whole.without(*self.omissions) if self.omissions else self._whole
        self.load = self.view.load.plus(self._prompt)
