"""Who may do what. Tokens are checked before routing, so a stranger learns nothing and is never read."""

import hashlib
import hmac
from enum import StrEnum

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from turnwheel_worker.inbound.gateway.problems import HttpError, problem
from turnwheel_worker.inbound.gateway.settings import GatewaySettings

_PROBES = (b"/healthz", b"/readyz")
_ROLE = "turnwheel.role"


class Role(StrEnum):
    """Its value names its security scheme in the OpenAPI document."""

    API = "apiToken"
    APPROVER = "approverToken"

    @property
    def variable(self) -> str:
        return f"TURNWHEEL_{self.name}_TOKENS"

    def is_held_by(self, request: Request) -> bool:
        return request.scope[_ROLE] is self

    async def require(self, request: Request) -> None:
        if not self.is_held_by(request):
            raise HttpError(403, "forbidden", f"This takes one of {self.variable}.")


class Authenticate:
    def __init__(self, app: ASGIApp, settings: GatewaySettings) -> None:
        self._app = app
        tokens = {Role.API: settings.api_tokens, Role.APPROVER: settings.approver_tokens}
        self._known = [(_digest(token.encode()), role) for role in Role for token in tokens[role]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        role = scope[_ROLE] = self._role_of(dict(scope["headers"]).get(b"authorization", b""))
        if role or is_probe(scope):
            await self._app(scope, receive, send)
        else:
            error = HttpError(401, "unauthorized", "Send a valid token as `Authorization: Bearer TOKEN`.")
            await problem(error, {"WWW-Authenticate": "Bearer", "Connection": "close"})(scope, receive, send)

    def _role_of(self, authorization: bytes) -> Role | None:
        scheme, _, token = authorization.partition(b" ")
        # Digests, and all of them, so that the time taken shows neither a token's length nor its place.
        offered = _digest(token.strip())
        roles = [role for known, role in self._known if hmac.compare_digest(known, offered)]
        return roles[0] if roles and scheme.lower() == b"bearer" else None


def is_probe(scope: Scope) -> bool:
    headers = dict(scope["headers"])
    has_body = b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"
    return scope["raw_path"] in _PROBES and scope["method"] in ("GET", "HEAD") and not has_body


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()
