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
_ROLES = "turnwheel.roles"
_TENANT = "turnwheel.tenant"


class Role(StrEnum):
    """Its value names its security scheme in the OpenAPI document."""

    API = "apiToken"
    APPROVER = "approverToken"

    @property
    def variable(self) -> str:
        return f"TURNWHEEL_{self.name}_TOKENS"

    def is_held_by(self, request: Request) -> bool:
        return self in request.scope[_ROLES]

    async def require(self, request: Request) -> None:
        if not self.is_held_by(request):
            raise HttpError(
                403, "forbidden", f"This takes one of {self.variable}, or a tenant's of that kind."
            )


#: For what both the routes and the console can do. Either role may read, except requests, which hold secrets.
ROLE_TO = {
    **dict.fromkeys(("cancel", "resume", "answer", "read_requests"), Role.API),
    **dict.fromkeys(("approve", "reconcile"), Role.APPROVER),
}


def may_deny(request: Request, waits_for: str | None) -> bool:
    """A call that waits for an answer never needs approval later. One that is not there yet may."""
    return Role.APPROVER.is_held_by(request) or waits_for == "answer"


class Holder(NamedTuple):
    #: One, except on a console that a developer runs on their own machine.
    roles: tuple[Role, ...]
    #: The tenant that the token is bound to, if any.
    tenant: str | None


def holders_of(settings: GatewaySettings) -> dict[str, Holder]:
    api, approver = (Role.API,), (Role.APPROVER,)
    return {
        **{token: Holder(api, None) for token in settings.api_tokens},
        **{token: Holder(approver, None) for token in settings.approver_tokens},
        **{token: Holder(api, name) for name, token in settings.tenant_tokens},
        **{token: Holder(approver, name) for name, token in settings.tenant_approver_tokens},
    }


def admit(scope: Scope, holder: Holder | None) -> None:
    """Give a request its holder's rights and tenant."""
    scope[_ROLES], scope[_TENANT] = (holder.roles, _acting_for(holder, scope)) if holder else ((), None)
    current_tenant.set(scope[_TENANT])


def tenant_of(request: Request) -> str | None:
    """Whom the request acts for. `None` is the operator."""
    tenant: str | None = request.scope[_TENANT]
    return tenant


class Authenticate:
    def __init__(self, app: ASGIApp, settings: GatewaySettings) -> None:
        self._app = app
        # By digest, so that the time that a look-up takes says nothing of any token.
        self._holders = {_digest(token.encode()): holder for token, holder in holders_of(settings).items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        holder = self._holder_of(dict(scope["headers"]).get(b"authorization", b""))
        if not holder and not is_probe(scope):
            error = HttpError(401, "unauthorized", "Send a valid token as `Authorization: Bearer TOKEN`.")
            await problem(error, {"WWW-Authenticate": "Bearer", "Connection": "close"})(scope, receive, send)
            return
        try:
            admit(scope, holder)
        except TurnwheelError as refusal:
            await problem(refusal, {"Connection": "close"})(scope, receive, send)
            return
        await self._app(scope, receive, send)

    def _holder_of(self, authorization: bytes) -> Holder | None:
        scheme, _, token = authorization.partition(b" ")
        return self._holders.get(_digest(token.strip())) if scheme.lower() == b"bearer" else None


def _acting_for(holder: Holder, scope: Scope) -> str | None:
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
