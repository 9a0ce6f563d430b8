"""How much of a session's past one request has room for."""

import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from turnwheel.catalog import ModelDescriptor
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.outbound.providers import HistoryLimits, Media
from turnwheel_worker.outbound.providers.routes import BUILT_IN_ROUTES

# On the low side for prose. If the guess is still too low, the provider's refusal trims again.
_BYTES_PER_TOKEN = 3.5
# A trim leaves slack, so that the turns after it keep their cached prefix.
_FILL_AFTER_TRIM = 0.6


def history_limits(provider: str) -> HistoryLimits:
    return next(route.limits for route in BUILT_IN_ROUTES if route.name == provider)


@dataclass(frozen=True)
class Load:
    tokens: float = 0
    size: float = 0
    media: float = 0
    images: float = 0
    #: Whether any of the images is a large one. Only then does their count matter.
    large: bool = False

    @classmethod
    def of(cls, size: int, media: Sequence[JsonObject], *, large: bool) -> Self:
        """The load of rendered history, in which `media` stands as base64."""
        text_size = max(0, size - sum(block["size"] for block in media) * 4 / 3)
        tokens = text_size / _BYTES_PER_TOKEN + sum(block["tokens"] for block in media)
        images = sum(block["media_type"].startswith("image/") for block in media)
        return cls(tokens, size, len(media), images, large)

    def __add__(self, other: "Load") -> "Load":
        return Load(
            self.tokens + other.tokens,
            self.size + other.size,
            self.media + other.media,
            self.images + other.images,
            self.large or other.large,
        )

    def exceeds(self, room: "Load", share: float = 1.0) -> bool:
        return (
            self.tokens > room.tokens * share
            or self.size > room.size * share
            or self.media > room.media * share
            or (self.large and self.images > room.images * share)
        )


@dataclass(frozen=True)
class PastTurn:
    """A finished turn, rendered for one model."""

    #: Its entries in the transcript.
    start: int
    stop: int
    rendered: bytes
    load: Load
    outgrew_context: bool


def room_for(model: ModelDescriptor) -> Load:
    limits, context = history_limits(model.provider), model.context_tokens
    # The response, and whatever the turn goes on to add, share the window with the past.
    tokens = math.inf if context is None else context - min(model.max_output_tokens or context, context / 8)
    images = limits.large_images.image_count if limits.large_images else math.inf
    return Load(tokens, limits.request_bytes * 0.9, limits.media_count, images)


def is_large(model: ModelDescriptor, media: Media) -> bool:
    """Whether this is an image whose size lowers the number that one request may hold."""
    rule = history_limits(model.provider).large_images
    if rule is None or not media.media_type.startswith("image/"):
        return False
    from PIL import Image  # Slow to load, and most turns have no images.

    try:
        # This reads the header only.
        with Image.open(io.BytesIO(media.data), formats=("GIF", "JPEG", "PNG", "WEBP")) as image:
            return max(image.size) > rule.pixels
    except (OSError, ValueError, Image.DecompressionBombError):
        return True


def fitting(newest_first: Iterable[PastTurn], own: Load, room: Load) -> list[PastTurn]:
    """All the turns if they fit, and otherwise comfortably few. It reads no further back than it must."""
    kept: list[PastTurn] = []
    total, comfortable = own, 0
    for turn in newest_first:
        total += turn.load
        if total.exceeds(room):
            # The turn just before is worth the slack, since it is the one that the user is replying to.
            return kept[: max(comfortable, 1)][::-1]
        kept.append(turn)
        comfortable += not total.exceeds(room, _FILL_AFTER_TRIM)
    if kept and kept[0].outgrew_context:
        # The same past would leave the next turn as little room to work in.
        return kept[: math.ceil(len(kept) / 2)][::-1]
    return kept[::-1]
