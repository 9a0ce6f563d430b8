"""A route is one way to reach models. Its name is the `provider` of `provider/id`."""

import sys
from dataclasses import dataclass
from functools import cached_property

from turnwheel.catalog.names import KEY_VARIABLES
from turnwheel_worker.outbound.providers.adapter import Adapter
from turnwheel_worker.outbound.providers.anthropic import Anthropic
from turnwheel_worker.outbound.providers.exchange import HistoryLimits, LargeImages
from turnwheel_worker.outbound.providers.google import Google
from turnwheel_worker.outbound.providers.responses import XAI, OpenAI

_LIMITS = {
    "anthropic": HistoryLimits(32_000_000, 100, LargeImages(pixels=2000, image_count=20)),
    "openai": HistoryLimits(50_000_000, 500),
    "xai": HistoryLimits(32_000_000, 100),
    "google": HistoryLimits(100_000_000, 3000),
}
_MOST_TOOLS = {"xai": 200, "google": 512}
FEWEST_TOOLS = min(_MOST_TOOLS.values())
_IMAGE_MODELS = {
    "openai": "gpt-image-2.6-flare",
    "xai": "grok-imagine-image",
    "google": "gemini-3.1-flash-image",
}


def most_tools(family: str) -> int:
    """In one request."""
    return _MOST_TOOLS.get(family, sys.maxsize)


@dataclass(frozen=True)
class Route:
    name: str
    #: The API that it speaks.
    dialect: type[Adapter]
    #: Whose models it serves, and so whose limits apply.
    family: str
    #: The environment variable that holds its key.
    key_variable: str
    #: Its base URL, unless `url_variable` is set.
    default_url: str
    url_variable: str

    @cached_property
    def adapter(self) -> Adapter:
        return self.dialect(self.name)

    @property
    def limits(self) -> HistoryLimits:
        return _LIMITS[self.family]

    @property
    def image_model(self) -> str | None:
        return _IMAGE_MODELS.get(self.family)


BUILT_IN_ROUTES = tuple(
    Route(name, dialect, name, KEY_VARIABLES[name], default_url, url_variable)
    for name, dialect, default_url, url_variable in (
        ("anthropic", Anthropic, "https://api.anthropic.com", "ANTHROPIC_BASE_URL"),
        ("openai", OpenAI, "https://api.openai.com/v1", "OPENAI_BASE_URL"),
        ("xai", XAI, "https://api.x.ai/v1", "XAI_BASE_URL"),
        ("google", Google, "https://generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL"),
    )
)
