"""The model catalog. It needs Redis only for the providers that workers declare."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import WithJsonSchema

from turnwheel.catalog import ModelDescriptor
from turnwheel.catalog.descriptor import PROVIDERS
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.openapi import operation
from turnwheel_worker.inbound.gateway.paths import Segment
from turnwheel_worker.inbound.gateway.replies import json_reply

router = APIRouter(prefix="/v1/models", tags=["models"])

# Described, but left for the catalog to refuse, which says what was probably meant.
_A_PROVIDER = WithJsonSchema({"type": "string", "examples": list(PROVIDERS)})


@dataclass(frozen=True)
class ModelList:
    models: list[ModelDescriptor]


@router.get("", response_model=ModelList, **operation())
async def list_models(backend: UsesBackend, provider: Annotated[str | None, _A_PROVIDER] = None) -> Response:
    """The cataloged models of one provider, or of all the built-in ones."""
    return json_reply(ModelList(await backend.client.list_models(provider)))


@router.get("/{provider}/{id:path}", response_model=ModelDescriptor, **operation(404))
async def get_model(provider: Annotated[Segment, _A_PROVIDER], id: Segment, backend: UsesBackend) -> Response:
    """Describe a model. An uncataloged one can run text and tools, with no controls, media or price."""
    return json_reply(await backend.client.get_model(provider, id))
