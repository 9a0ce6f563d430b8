"""A route is one way to reach models. Its name is the `provider` of `provider/id`."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from turnwheel.catalog.names import KEY_VARIABLES
from turnwheel_worker.outbound.providers import chat_quirks
from turnwheel_worker.outbound.providers.adapter import Adapter, Headers
from turnwheel_worker.outbound.providers.anthropic import Anthropic
from turnwheel_worker.outbound.providers.exchange import HistoryLimits, LargeImages
from turnwheel_worker.outbound.providers.google import Google
from turnwheel_worker.outbound.providers.leases import Secret
from turnwheel_worker.outbound.providers.responses import XAI, OpenAI

if TYPE_CHECKING:
    from turnwheel_worker.outbound.providers.identities import Identity


@dataclass(frozen=True, eq=False)
class Route:
    #: It has the route's name, and speaks its API.
    adapter: Adapter
    #: Its base URL, unless `url_variable` is set.
    default_url: str = field(repr=False)
    limits: HistoryLimits
    #: In one request.
    most_tools: int = sys.maxsize
    #: The built-in provider whose models it serves, and whose descriptors it borrows.
    family: str | None = None
    #: The environment variable that holds its key. With neither this nor an `identity`, it needs none.
    key_variable: str | None = None
    identity: Identity | None = None
    url_variable: str | None = None
    #: The operator's, for every request.
    headers: Headers = field(default=(), repr=False)
    image_model: str | None = None

    @property
    def name(self) -> str:
        return self.adapter.name

    @property
    def is_built_in(self) -> bool:
        return self.url_variable is not None

    @property
    def unusual_api(self) -> str | None:
        """Its API, unless its name implies that. A name may be given another API while sessions last."""
        usual = BUILT_IN.get(self.name)
        return None if usual and usual.adapter.api == self.adapter.api else self.adapter.api

    def secret_for(self, key: str) -> Secret | None:
        """`None` if a header cannot carry the key."""
        key = key.strip()  # One that was read from a file often ends in a newline.
        is_usable = key and key.isascii() and key.isprintable()
        return Secret((key,), self.adapter.key_headers(key)) if is_usable else None


def _built_in(
    adapter: Adapter,
    url_variable: str,
    url: str,
    limits: HistoryLimits,
    most_tools: int = sys.maxsize,
    image_model: str | None = None,
) -> Route:
    name = adapter.name
    return Route(
        adapter, url, limits, most_tools, name, KEY_VARIABLES[name], None, url_variable, (), image_model
    )


BUILT_IN_ROUTES = (
    _built_in(
        Anthropic("anthropic"),
        *("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
        HistoryLimits(32_000_000, 100, LargeImages(pixels=2000, image_count=20)),
    ),
    _built_in(
        OpenAI("openai"),
        *("OPENAI_BASE_URL", "https://api.openai.com/v1"),
        HistoryLimits(50_000_000, 500),
        image_model="gpt-image-2.6-flare",
    ),
    _built_in(
        XAI("xai"),
        *("XAI_BASE_URL", "https://api.x.ai/v1"),
        HistoryLimits(32_000_000, 100),
        most_tools=200,
        image_model="grok-imagine-image",
    ),
    _built_in(
        Google("google"),
        *("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
        HistoryLimits(100_000_000, 3000),
        most_tools=512,
        image_model="gemini-3.1-flash-image",
    ),
)
BUILT_IN = {route.name: route for route in BUILT_IN_ROUTES}
FEWEST_TOOLS = min(chat_quirks.FEWEST_TOOLS, *(route.most_tools for route in BUILT_IN_ROUTES))
