"""Whose turns a page shows."""

from typing import Annotated, TypeAlias

from fastapi import Depends

from turnwheel import AsyncClient
from turnwheel_worker.inbound.gateway.backend import UsesBackend


async def _chosen(backend: UsesBackend, tenant: str = "") -> AsyncClient:
    """The operator may choose a tenant. A tenant's client refuses any but its own."""
    return backend.client.for_tenant(tenant.strip()) if tenant.strip() else backend.client


ChosenClient: TypeAlias = Annotated[AsyncClient, Depends(_chosen)]
