"""Who may do what. Tokens are checked before routing, so a stranger learns nothing and is never read."""

import hashlib
from enum import StrEnum
from typing import NamedTuple

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from turnwheel.client.core import check_tenant
from turnwheel.errors import AdmissionError, TurnwheelError
from turnwheel_worker.inbound.gateway.problems import HttpError, problem
from turnwheel_worker.inbound.gateway.settings import GatewaySettings
from turnwheel_worker.plumbing.logs import current_tenant

TENANT_HEADER = "Turnwheel-Tenant"

_PROBES = (b"/healthz", b"/readyz")
_ROLE = "turnwheel.role"
_TENANT = "turnwheel.tenant"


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
            raise HttpError(
                403, "forbidden", f"This takes one of {self.variable}, or a tenant's of that kind."
            )


class _Holder(NamedTuple):
    role: Role
    #: The tenant that the token is bound to, if any.
    tenant: str | None


def tenant_of(request: Request) -> str | None:
    """Whom the request acts for. `None` is the operator."""
    tenant: str | None = request.scope[_TENANT]
    return tenant


class Authenticate:
    def __init__(self, app: ASGIApp, settings: GatewaySettings) -> None:
        self._app = app
        holders = {
            **{token: _Holder(Role.API, None) for token in settings.api_tokens},
            **{token: _Holder(Role.APPROVER, None) for token in settings.approver_tokens},
            **{token: _Holder(Role.API, name) for name, token in settings.tenant_tokens},
            **{token: _Holder(Role.APPROVER, name) for name, token in settings.tenant_approver_tokens},
        }
        # By digest, so that the time that a look-up takes says nothing of any token.
        self._holders = {_digest(token.encode()): holder for token, holder in holders.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        holder = self._holder_of(dict(scope["headers"]).get(b"authorization", b""))
        if not holder and not is_probe(scope):
            error = HttpError(401, "unauthorized", "Send a valid token as `Authorization: Bearer TOKEN`.")
            await problem(error, {"WWW-Authenticate": "Bearer", "Connection": "close"})(scope, receive, send)
            return
        try:
            scope[_ROLE], scope[_TENANT] = (
                (holder.role, _acting_for(holder, scope)) if holder else (None, None)
            )
        except TurnwheelError as refusal:
            await problem(refusal, {"Connection": "close"})(scope, receive, send)
            return
        current_tenant.set(scope[_TENANT])
        await self._app(scope, receive, send)

    def _holder_of(self, authorization: bytes) -> _Holder | None:
        scheme, _, token = authorization.partition(b" ")
        return self._holders.get(_digest(token.strip())) if scheme.lower() == b"bearer" else None


def _acting_for(holder: _Holder, scope: Scope) -> str | None:
    """A header that is empty or unclear is refused: taken as absent, it would give the operator's rights."""
    given = [value for name, value in scope["headers"] if name == TENANT_HEADER.lower().encode()]
    if not given:
        return holder.tenant
    if len(given) > 1:
        raise AdmissionError("invalid_value", TENANT_HEADER, "must be sent only once")
    tenant: str = given[0].decode(errors="surrogateescape").strip(" \t")
    check_tenant(tenant, TENANT_HEADER)
    if holder.tenant not in (None, tenant):
        raise HttpError(403, "forbidden", "This token acts for another tenant.")
    return tenant


def is_probe(scope: Scope) -> bool:
    headers = dict(scope["headers"])
    has_body = b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"
    return scope["raw_path"] in _PROBES and scope["method"] in ("GET", "HEAD") and not has_body


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()
