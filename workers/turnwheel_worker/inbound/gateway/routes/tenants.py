"""A tenant as a whole. It may read its own quota and spend, and only the operator changes anything."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

from fastapi import APIRouter, Request, Response

from turnwheel import DailySpend, Quota
from turnwheel_worker.inbound.gateway.access import Role, tenant_of
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.bodies import LARGEST_DECISION, read_model
from turnwheel_worker.inbound.gateway.openapi import operation
from turnwheel_worker.inbound.gateway.paths import Segment, SpeltOut
from turnwheel_worker.inbound.gateway.problems import HttpError
from turnwheel_worker.inbound.gateway.replies import json_reply, no_content, with_plain_cost

router = APIRouter(prefix="/v1/tenants/{tenant}", tags=["tenants"])


@dataclass(frozen=True)
class SpendList:
    spend: list[DailySpend]


class QuotaChanges(Quota):
    """What is left out stays as it is, and null lifts a limit."""


@router.get("/spend", response_model=SpendList, **operation())
async def get_spend(
    tenant: Segment, request: Request, backend: UsesBackend, since: Annotated[date | None, SpeltOut] = None
) -> Response:
    """What the tenant's turns have used, by UTC day and model, oldest first."""
    _allow_only(request, None, tenant)
    return json_reply({"spend": list(map(with_plain_cost, await backend.client.spend(tenant, since)))})


@router.get("/quota", response_model=Quota, **operation())
async def get_quota(tenant: Segment, request: Request, backend: UsesBackend) -> Response:
    """What the tenant may use."""
    _allow_only(request, None, tenant)
    return json_reply(await backend.client.quota(tenant))


@router.put("/quota", status_code=204, **operation(role=Role.API, body=QuotaChanges))
async def set_quota(tenant: Segment, request: Request, backend: UsesBackend) -> Response:
    """Set the parts of the tenant's quota that are given. For the operator only."""
    _allow_only(request, None)
    changes = await read_model(request, QuotaChanges, LARGEST_DECISION)
    given = {name: value for name, value in changes if name in changes.model_fields_set}
    await backend.client.set_quota(tenant, **dict(await backend.client.quota(tenant)) | given)
    return no_content()


@router.delete("", status_code=204, **operation(role=Role.API))
async def delete_tenant(tenant: Segment, request: Request, backend: UsesBackend) -> Response:
    """Cancel the tenant's turns, and remove all that is stored of it. For the operator only."""
    _allow_only(request, None)
    # A batch at a time, since the whole may outlast the deadline for one operation.
    store, run = backend.administer(tenant), backend.read_for(request)
    await run(store.begin_deleting)
    while await run(store.erase_some):
        pass
    return no_content()


def _allow_only(request: Request, *callers: str | None) -> None:
    if tenant_of(request) not in callers:
        raise HttpError(403, "forbidden", "This takes an operator's token, with no tenant header.")
