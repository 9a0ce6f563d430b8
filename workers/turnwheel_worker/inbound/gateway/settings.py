"""The settings that only the gateway reads."""

import re
from dataclasses import dataclass

from turnwheel.client.core import check_tenant
from turnwheel.errors import AdmissionError, ConfigurationError
from turnwheel.settings import Settings, seconds, setting


def _tokens(text: str) -> tuple[str, ...]:
    tokens = tuple(filter(None, map(str.strip, text.split(","))))
    if not all(re.fullmatch(r"[!-~]+", token) for token in tokens):
        raise ValueError("tokens of printable ASCII without spaces, separated by commas")
    return tokens


def _tenants_tokens(text: str) -> tuple[tuple[str, str], ...]:
    pairs = [item.partition("=") for item in text.split(",") if item.strip()]
    bound = tuple((name.strip(), token.strip()) for name, _, token in pairs)
    try:
        for name, token in bound:
            check_tenant(name)
            [_] = _tokens(token)
    except (AdmissionError, ValueError):
        raise ValueError("pairs of a tenant and a token, as in acme=TOKEN, separated by commas") from None
    return bound


def _web_address(text: str) -> str:
    if not re.fullmatch(r"https?://[!-~]+", text):
        raise ValueError("a URL that begins with http:// or https://")
    return text.rstrip("/")


@dataclass(frozen=True)
class GatewaySettings(Settings):
    api_tokens: tuple[str, ...] = setting((), _tokens, secret=True)
    approver_tokens: tuple[str, ...] = setting((), _tokens, secret=True)
    #: Each is a tenant's name, and a token that acts for that tenant alone.
    tenant_tokens: tuple[tuple[str, str], ...] = setting((), _tenants_tokens, secret=True)
    tenant_approver_tokens: tuple[tuple[str, str], ...] = setting((), _tenants_tokens, secret=True)
    #: How long an event stream may be silent. Proxies close idle connections.
    keepalive_seconds: float = setting(15.0, seconds)
    #: Where a browser finds Flower, for the console's links.
    flower_url: str | None = setting(None, _web_address)

    def __post_init__(self) -> None:
        if not self.api_tokens and not self.tenant_tokens:
            raise ConfigurationError(
                "Set TURNWHEEL_API_TOKENS to one or more tokens, separated by commas. "
                "`openssl rand -hex 32` makes one."
            )
        if set(self.api_tokens) & set(self.approver_tokens):
            raise ConfigurationError(
                "A token is in both TURNWHEEL_API_TOKENS and TURNWHEEL_APPROVER_TOKENS, "
                "so a service could approve its own calls. Give approvers their own."
            )
        bound = [token for _, token in (*set(self.tenant_tokens), *set(self.tenant_approver_tokens))]
        if len(set(bound) - {*self.api_tokens, *self.approver_tokens}) < len(bound):
            raise ConfigurationError(
                "A token in TURNWHEEL_TENANT_TOKENS or TURNWHEEL_TENANT_APPROVER_TOKENS is also another "
                "tenant's, the operator's, or of the other kind. Give each its own."
            )
