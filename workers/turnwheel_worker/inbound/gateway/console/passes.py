"""A pass is what a browser keeps in place of a token.

It is signed with the token and does not hold it. So every gateway that knows the token accepts the pass,
none stores anything, and removing the token ends every pass that was made with it.
"""

import hmac
import secrets
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from dataclasses import dataclass

from fastapi import Request

from turnwheel.plumbing.jsontext import dumps, loads
from turnwheel_worker.inbound.gateway.access import Holder

COOKIE = "turnwheel_console"
LIFE_SECONDS = 12 * 3600
VISITOR = "turnwheel.visitor"


@dataclass(frozen=True)
class Visitor:
    holder: Holder
    #: As they gave it. Their decisions record it.
    name: str | None
    #: Their forms must carry this, which no other site can know.
    form_key: str


def visitor_of(request: Request) -> Visitor:
    visitor: Visitor = request.scope[VISITOR]
    return visitor


class Passes:
    def __init__(self, holders: Mapping[str, Holder]) -> None:
        self._by_id = {_sign(token, "id"): (token, holder) for token, holder in holders.items()}

    def issue(self, token: str, name: str | None) -> str | None:
        """`None` unless the token is known."""
        if (token_id := _sign(token, "id")) not in self._by_id:
            return None
        claims = dumps([int(time.time()) + LIFE_SECONDS, name, secrets.token_hex(8)])
        encoded = urlsafe_b64encode(claims).decode().rstrip("=")
        return f"{token_id}.{encoded}.{_sign(token, f'pass {encoded}')}"

    def check(self, cookie: str) -> Visitor | None:
        token_id, _, rest = cookie.partition(".")
        encoded, _, signature = rest.partition(".")
        if token_id not in self._by_id:
            return None
        token, holder = self._by_id[token_id]
        if not is_same(signature, _sign(token, f"pass {encoded}")):
            return None
        expiry, name, _ = loads(urlsafe_b64decode(encoded + "=="))
        return Visitor(holder, name, _sign(token, f"form {encoded}")) if time.time() < expiry else None


def is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def _sign(token: str, message: str) -> str:
    # Hashed first, since HMAC takes a key and the same key with zeros after it for one.
    key = hmac.digest(b"turnwheel console", token.encode(), "sha256")
    return hmac.digest(key, message.encode(), "sha256")[:20].hex()
