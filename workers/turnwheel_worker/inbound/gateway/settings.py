"""The settings that only the gateway reads."""

import re
from dataclasses import dataclass

from turnwheel.errors import ConfigurationError
from turnwheel.settings import Settings, seconds, setting


def _tokens(text: str) -> tuple[str, ...]:
    tokens = tuple(filter(None, map(str.strip, text.split(","))))
    if not all(re.fullmatch(r"[!-~]+", token) for token in tokens):
        raise ValueError("tokens of printable ASCII without spaces, separated by commas")
    return tokens


@dataclass(frozen=True)
class GatewaySettings(Settings):
    api_tokens: tuple[str, ...] = setting((), _tokens, secret=True)
    approver_tokens: tuple[str, ...] = setting((), _tokens, secret=True)
    #: How long an event stream may be silent. Proxies close idle connections.
    keepalive_seconds: float = setting(15.0, seconds)

    def __post_init__(self) -> None:
        if not self.api_tokens:
            raise ConfigurationError(
                "Set TURNWHEEL_API_TOKENS to one or more tokens, separated by commas. "
                "`openssl rand -hex 32` makes one."
            )
        if set(self.api_tokens) & set(self.approver_tokens):
            raise ConfigurationError(
                "A token is in both TURNWHEEL_API_TOKENS and TURNWHEEL_APPROVER_TOKENS, "
                "so a service could approve its own calls. Give approvers their own."
            )
