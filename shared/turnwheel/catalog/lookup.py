"""Finding a model by its exact id or a listed alias."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Protocol

from turnwheel.catalog.descriptor import PROVIDERS, ModelDescriptor
from turnwheel.catalog.files import read_models
from turnwheel.catalog.names import check_model_id, check_provider, split_model
from turnwheel.catalog.pricing import Pricing


class Finder(Protocol):
    def find(self, model: str) -> ModelDescriptor: ...


class Catalog:
    """An immutable set of model descriptors."""

    def __init__(self, models: Iterable[ModelDescriptor], providers: Iterable[str] = ()) -> None:
        #: Its providers, besides the built-in ones.
        self.declared = tuple(name for name in providers if name not in PROVIDERS)
        self._models = list(models)
        self._by_name: dict[str, ModelDescriptor] = {}
        for model in self._models:
            for alias in model.aliases:
                others = tuple(other for other in (model.id, *model.aliases) if other != alias)
                aliased = model.model_copy(update={"id": alias, "aliases": others})
                self._by_name[aliased.name] = aliased
        self._by_name.update((model.name, model) for model in self._models)

    @staticmethod
    def load(overrides: Path | None = None) -> Catalog:
        """The bundled catalog, with an operator's file laid over it."""
        return _bundled() if overrides is None else Catalog(read_models(overrides))

    def list_models(self, provider: str | None = None) -> list[ModelDescriptor]:
        if provider is not None:
            check_provider(provider, "provider", self.declared)
        return [model for model in self._models if provider in (None, model.provider)]

    def get_model(self, provider: str, id: str) -> ModelDescriptor:
        """Describe a model. An uncataloged one can run text and tools, with no controls, media or price."""
        check_provider(provider, "provider", self.declared)
        check_model_id(id, "id")
        return self.find(f"{provider}/{id}")

    def find(self, model: str) -> ModelDescriptor:
        """`get_model` for a name of the form `provider/id`."""
        if known := self._by_name.get(model):
            return known
        provider, model_id = split_model(model, "model", self.declared)
        return ModelDescriptor(
            provider=provider, id=model_id, cataloged=False, pricing=Pricing(status="unknown")
        )


@cache
def _bundled() -> Catalog:
    return Catalog(read_models())
