"""How the fleet, or one tenant's part of it, is doing."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from turnwheel.activity import Every
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.console.charts import charts
from turnwheel_worker.inbound.gateway.console.pages.viewing import ChosenClient
from turnwheel_worker.inbound.gateway.console.rendering import page

router = APIRouter()

#: The kind and number of periods, and how many make one bar.
_RANGES: dict[str, tuple[Every, int, int]] = {
    "hour": ("minute", 60, 1),
    "day": ("hour", 24, 1),
    "week": ("hour", 7 * 24, 4),
    "month": ("hour", 30 * 24, 24),
}


@router.get("/fleet")
async def show_fleet(
    request: Request,
    backend: UsesBackend,
    client: ChosenClient,
    within: Literal["hour", "day", "week", "month"] = "hour",
    tenant: str = "",
) -> Response:
    every, periods, per_bar = _RANGES[within]
    activity = await client.activity(every, periods)
    drawn = charts(activity.periods, per_bar)
    return await page(
        request, backend, "fleet.html", activity=activity, charts=drawn, within=within, tenant=tenant
    )
