"""The agents that the workers have."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from turnwheel import AgentDescriptor
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.openapi import operation
from turnwheel_worker.inbound.gateway.replies import json_reply

router = APIRouter(prefix="/v1/agents", tags=["agents"])


@dataclass(frozen=True)
class AgentList:
    agents: list[AgentDescriptor]


@router.get("", response_model=AgentList, **operation())
async def list_agents(backend: UsesBackend) -> Response:
    """The agents that a request can name."""
    return json_reply(AgentList(await backend.client.list_agents()))
