"""A provider's descriptors as workers publish them, so that a backend needs no copy of their catalog."""

from collections.abc import Iterable
from functools import lru_cache

from turnwheel.catalog.descriptor import PROVIDERS, ModelDescriptor
from turnwheel.catalog.lookup import Catalog
from turnwheel.plumbing.jsontext import dumps, loads

#: What workers publish for a built-in provider whose descriptors they have not changed.
AS_BUNDLED = b"null"
#: The publication that lists the providers that a runtime has declared.
DECLARED = "providers"


def models_of(provider: str) -> str:
    """The name of its publication."""
    return f"models:{provider}"


def documents(catalog: Catalog, providers: Iterable[str]) -> dict[str, bytes]:
    published = {DECLARED: dumps(catalog.declared)} if catalog.declared else {}
    for provider in providers:
        models = catalog.list_models(provider)
        if provider in PROVIDERS and models == Catalog.load().list_models(provider):
            published[models_of(provider)] = AS_BUNDLED
        else:
            published[models_of(provider)] = dumps([model.as_entry() for model in models])
    return published


@lru_cache(maxsize=64)
def catalog_in(document: bytes, provider: str) -> Catalog:
    # The worker may be of a later release.
    return Catalog(
        (ModelDescriptor.model_validate(each, extra="ignore") for each in loads(document)), [provider]
    )
