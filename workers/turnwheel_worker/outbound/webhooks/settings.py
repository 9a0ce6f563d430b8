"""The settings of webhooks."""

import base64
from dataclasses import dataclass

import httpx

from turnwheel.errors import ConfigurationError
from turnwheel.settings import DAY, Settings, seconds, setting
from turnwheel_worker.outbound.network import parse_url

_SECRET_PREFIX = "whsec_"
_SHORTEST_KEY = 16
_HOW_TO_MAKE_ONE = '`echo "whsec_$(openssl rand -base64 32)"` makes one'
_RETRIES = (1, 5, 30, 120, 600, 1_800, 7_200, 18_000, 36_000, 36_000)


def _url(text: str) -> httpx.URL:
    try:
        return parse_url("", text)
    except ConfigurationError:
        raise ValueError("an http or https URL") from None


def _keys(text: str) -> tuple[bytes, ...]:
    try:
        return tuple(map(_key, text.replace(",", " ").split()))
    except ValueError:
        raise ValueError(
            f"secrets separated by commas, each {_SECRET_PREFIX} and then {_SHORTEST_KEY} or more bytes "
            f"in base64; {_HOW_TO_MAKE_ONE}"
        ) from None


def _key(secret: str) -> bytes:
    encoded = secret.removeprefix(_SECRET_PREFIX)
    key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    if encoded == secret or len(key) < _SHORTEST_KEY:
        raise ValueError
    return key


def _delays(text: str) -> tuple[float, ...]:
    try:
        return tuple(seconds(delay.strip()) for delay in text.split(","))
    except ValueError:
        raise ValueError("numbers of seconds above 0, separated by commas") from None


@dataclass(frozen=True)
class WebhookSettings(Settings):
    #: Secret, since its path or query often holds a token.
    webhook_url: httpx.URL | None = setting(None, _url, secret=True)
    #: Each of these keys signs every delivery, so that they can be rotated.
    webhook_secret: tuple[bytes, ...] = setting((), _keys, secret=True)
    #: The pause before each retry.
    webhook_retry_seconds: tuple[float, ...] = setting(_RETRIES, _delays)
    webhook_timeout_seconds: float = setting(15.0, seconds)
    #: How long workers without a URL keep collecting deliveries for one that has a URL.
    webhook_abandon_seconds: float = setting(1.0 * DAY, seconds)

    def __post_init__(self) -> None:
        if self.webhook_url and not self.webhook_secret:
            raise ConfigurationError(
                f"TURNWHEEL_WEBHOOK_URL needs TURNWHEEL_WEBHOOK_SECRET; {_HOW_TO_MAKE_ONE}."
            )
