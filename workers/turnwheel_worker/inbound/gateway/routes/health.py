"""The probes. They take no token, so they say nothing of the deployment."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Response

from turnwheel.errors import TurnwheelError, UnavailableError
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.openapi import failure
from turnwheel_worker.inbound.gateway.replies import json_reply

router = APIRouter(tags=["health"])

_PING_TIMEOUT = 2.0


@dataclass(frozen=True)
class Health:
    status: Literal["ok"]


@router.get("/healthz", response_model=Health)
async def check_liveness() -> Response:
    """Whether the process serves requests. It does not depend on Redis."""
    return json_reply(Health("ok"))


@router.get("/readyz", response_model=Health, responses={503: failure(503)})
async def check_readiness(backend: UsesBackend) -> Response:
    """Whether Redis answers."""
    try:
        async with asyncio.timeout(_PING_TIMEOUT):
            await backend.client.ping()
    except (TurnwheelError, TimeoutError):
        raise UnavailableError("The gateway is not ready.") from None
    return json_reply(Health("ok"))
