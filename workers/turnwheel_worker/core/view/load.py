"""How much a request holds, by each measure that a provider limits."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from turnwheel.catalog import ModelDescriptor
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.outbound.providers import HistoryLimits

#: On the low side for prose. The provider's own count corrects it from a session's first response on.
BYTES_PER_TOKEN = 3.5
# Below this many tokens, a provider's own additions to the prompt swamp the ratio of its count to ours.
_TELLING_ESTIMATE = 2_000
_LEAST_DENSITY, _GREATEST_DENSITY = 0.25, 4.0


class Load(NamedTuple):
    tokens: float = 0
    size: float = 0
    files: float = 0
    images: float = 0
    pages: float = 0

    @classmethod
    def of(cls, text_size: int, files: Sequence[JsonObject] = ()) -> "Load":
        if not files:
            return cls(text_size / BYTES_PER_TOKEN, text_size)
        return cls(
            tokens=text_size / BYTES_PER_TOKEN + sum(file["tokens"] for file in files),
            size=text_size + sum(file["size"] for file in files) * 4 / 3,  # As base64.
            files=len(files),
            images=sum(file["media_type"].startswith("image/") for file in files),
            pages=sum(file.get("pages") or 0 for file in files),
        )

    @classmethod
    def total(cls, loads: Iterable["Load"]) -> "Load":
        return cls(*map(sum, zip(*loads, strict=True)))

    def plus(self, other: "Load") -> "Load":
        return Load.total((self, other))

    def times(self, share: float) -> "Load":
        return Load(*(measure * share for measure in self))

    def fits(self, room: "Load") -> bool:
        return all(measure <= most for measure, most in zip(self, room, strict=True))


def room_for(model: ModelDescriptor, limits: HistoryLimits, counted: Sequence[int] | None) -> Load:
    """In tokens as we estimate them. `counted` is as `Response.counted`, for an earlier request."""
    context, tokens = model.context_tokens or limits.silent_context, model.max_input_tokens or math.inf
    if context:  # The response shares the window.
        tokens = min(tokens, context - min(model.max_output_tokens or context, context / 8))
    if counted:
        estimated, reported = counted
        density = reported / estimated
        # Some proxies report made-up counts.
        if density >= _LEAST_DENSITY and reported <= (context or math.inf):
            density = min(density, _GREATEST_DENSITY) if estimated >= _TELLING_ESTIMATE else 1
            tokens = max(estimated + (tokens - reported) / density, estimated / 2)
    return Load(
        tokens, limits.request_bytes * 0.9, limits.media_count, math.inf, model.max_pdf_pages or math.inf
    )
