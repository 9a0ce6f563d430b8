"""A turn's history as its provider wants it. Each entry is parsed and rendered once per worker."""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

from turnwheel.catalog import ModelDescriptor
from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel_worker.core.engine.cache import Cache
from turnwheel_worker.core.turn import transcript
from turnwheel_worker.core.turn.trimming import Load, PastTurn, fitting, is_large, room_for
from turnwheel_worker.outbound.providers import Media, Providers
from turnwheel_worker.store.work import WorkStore


class History:
    def __init__(
        self,
        store: WorkStore,
        providers: Providers,
        pasts: Cache[list[PastTurn]],
        model: ModelDescriptor,
        scope: str,
    ) -> None:
        self._store = store
        self._providers = providers
        self._pasts = pasts
        self._model = model
        self._scope = scope
        self._past: list[PastTurn] = []
        self._own: list[bytes] = []
        #: The digests of the large images that have been loaded.
        self._large: set[str] = set()
        #: How many of this turn's entries it holds.
        self.entries = 0
        #: The images and PDFs of this turn.
        self.media: list[JsonObject] = []
        self.size = 0

    @property
    def fragments(self) -> list[bytes]:
        return [turn.rendered for turn in self._past] + self._own

    @property
    def past_turns(self) -> int:
        return len(self._past)

    @property
    def first_entry(self) -> int | None:
        """Where the earlier turns that are sent begin, if any is."""
        return self._past[0].start if self._past else None

    def extend(self, stored: Sequence[bytes]) -> None:
        entries = [loads(entry) for entry in stored]
        self._own.append(self._render(entries))
        self.entries += len(entries)
        self.media += transcript.media_blocks(entries)
        self.size += len(self._own[-1])

    def recall(self, start: int, stop: int, *, make_room_for: int | None) -> None:
        """Load the earlier turns between two entries. Given the prompt's size, only those that fit."""
        if start == stop:
            return
        key = self._scope, self._model.name
        known = [turn for turn in self._pasts.take(key) or () if start <= turn.start < stop]
        if known and known[0].start != start:
            known = []
        offset = known[-1].stop if known else start
        entries = [loads(entry) for entry in self._store.entries(self._scope, offset, stop)]
        edges = [index for index, entry in enumerate(entries) if transcript.starts_turn(entry)]
        spans = list(pairwise([*edges, len(entries)]))
        fresh = (self._past_turn(offset + first, entries[first:end]) for first, end in reversed(spans))
        newest_first = chain(fresh, reversed(known))
        if make_room_for is None:
            self._past = list(newest_first)[::-1]
        else:
            own = self._weigh(self.size + make_room_for, self.media)
            self._past = fitting(newest_first, own, room_for(self._model))
        past_size = sum(len(turn.rendered) for turn in self._past)
        self._pasts.put(key, self._past, past_size)
        self.size += past_size

    def halve(self) -> bool:
        """Leave out the older half of the earlier turns. False if none was left."""
        had_past = bool(self._past)
        self._past = self._past[(len(self._past) + 1) // 2 :]
        return had_past

    def _past_turn(self, start: int, entries: list[JsonObject]) -> PastTurn:
        sent = transcript.as_ended(entries)
        rendered = self._render(sent)
        load = self._weigh(len(rendered), transcript.media_blocks(sent))
        return PastTurn(start, start + len(entries), rendered, load, transcript.outgrew_context(entries))

    def _weigh(self, size: int, media: Iterable[JsonObject]) -> Load:
        # Media that the model does not take was rendered as a short note.
        sent = [block for block in media if block["media_type"] in self._model.input_media]
        return Load.of(size, sent, large=any(block["digest"] in self._large for block in sent))

    def _render(self, entries: Sequence[JsonObject]) -> bytes:
        messages = transcript.messages(entries, self._load)
        return b",".join(filter(None, (self._providers.render(self._model, message) for message in messages)))

    def _load(self, block: JsonObject) -> Media | None:
        stored = self._store.media(self._scope, block["digest"])
        media = Media(*stored) if stored else None
        if media and is_large(self._model, media):
            self._large.add(block["digest"])
        return media
