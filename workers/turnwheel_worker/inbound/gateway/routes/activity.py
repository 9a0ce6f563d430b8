"""Counts and series, for charts."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from turnwheel.activity import Activity, Every
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.openapi import operation
from turnwheel_worker.inbound.gateway.replies import json_reply

router = APIRouter(prefix="/v1", tags=["listings"])


@router.get("/activity", response_model=Activity, **operation())
async def get_activity(
    backend: UsesBackend,
    every: Every = "minute",
    periods: Annotated[int, Query(ge=0, description="Up to 120 minutes, or 744 hours.")] = 60,
) -> Response:
    """How many turns are unfinished, and the endings, waits and spend of the latest minutes or hours."""
    return json_reply(await backend.client.activity(every, periods))
