"""The dialects as clouds serve them: their paths, their ids, and what they leave out."""

import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote

from turnwheel.catalog import ModelDescriptor, Pricing
from turnwheel.plumbing.jsontext import JsonObject, well_formed
from turnwheel_worker.outbound.providers.adapter import Adapter, Headers, Request
from turnwheel_worker.outbound.providers.anthropic import Anthropic
from turnwheel_worker.outbound.providers.exchange import Prompt
from turnwheel_worker.outbound.providers.google import Google
from turnwheel_worker.outbound.providers.messages import Call
from turnwheel_worker.outbound.providers.responses import OpenAI

#: 5 MB once it is in base64.
_MOST_IMAGE_BYTES = 3_750_000


class _OnACloud(Adapter):
    def key_headers(self, key: str) -> Headers:
        return Adapter.key_headers(self, key)

    def borrowed(self, model: ModelDescriptor) -> ModelDescriptor:
        """A cloud has its own prices and retirements, which vary by region and contract."""
        ids = (model.id, *model.aliases)
        aliases = (*model.aliases, *(id for id in map(self._cloud_id, ids) if id not in ids))
        own = {"aliases": aliases, "pricing": Pricing(status="unpriced"), "retires_on": None}
        return super().borrowed(model).model_copy(update=own)

    def _cloud_id(self, id: str) -> str:
        """The cloud's spelling of the maker's id."""
        return id


class Azure(_OnACloud, OpenAI):
    pass


class Bedrock(_OnACloud, Anthropic):
    most_image_bytes = _MOST_IMAGE_BYTES

    def narrowed(self, model: ModelDescriptor) -> ModelDescriptor:
        return model.with_controls(web_search=None)

    def _addressed(self, settings: JsonObject) -> tuple[str, JsonObject]:
        return super()._addressed(settings | {"model": self._cloud_id(settings["model"])})

    def _cloud_id(self, id: str) -> str:
        return f"anthropic.{id}" if id.startswith("claude-") else id


class _OnVertex(_OnACloud):
    def __init__(self, name: str, project: str, location: str) -> None:
        super().__init__(name)
        self._publishers = f"projects/{project}/locations/{location}/publishers"

    def _model_path(self, publisher: str, id: str) -> str:
        return f"{self._publishers}/{publisher}/models/{quote(well_formed(self._cloud_id(id)), safe='@')}"


class VertexClaude(_OnVertex, Anthropic):
    most_image_bytes = _MOST_IMAGE_BYTES

    def _addressed(self, settings: JsonObject) -> tuple[str, JsonObject]:
        path = f"/v1/{self._model_path('anthropic', settings.pop('model'))}:streamRawPredict"
        return path, settings | {"anthropic_version": "vertex-2023-10-16"}

    def _cloud_id(self, id: str) -> str:
        return re.sub(r"-(?=\d{8}$)", "@", id)


class VertexGemini(_OnVertex, Google):
    def request(self, prompt: Prompt, history: Sequence[bytes]) -> Request:
        path = f"/v1beta1/{self._model_path('google', prompt.model.id)}:streamGenerateContent?alt=sse"
        return replace(super().request(prompt, history), path=path)

    def _id_for(self, call: Call) -> None:
        """Vertex refuses ids on calls, and matches results by their order."""
