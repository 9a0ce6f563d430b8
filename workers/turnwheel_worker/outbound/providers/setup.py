"""The routes and the credentials that a runtime gives its workers, and the catalog that follows from them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from turnwheel.catalog import Catalog, ModelDescriptor
from turnwheel.catalog.files import providers_in, read_models
from turnwheel.errors import ConfigurationError
from turnwheel_worker.outbound.providers.provider import Provider
from turnwheel_worker.outbound.providers.routes import BUILT_IN, Route
from turnwheel_worker.outbound.providers.tenant_keys import Credentials


@dataclass(frozen=True)
class ProviderSetup:
    routes: Mapping[str, Route] = field(default_factory=BUILT_IN.copy)
    credentials: Credentials | None = None

    @classmethod
    def of(cls, providers: Iterable[Provider], credentials: Credentials | None = None) -> Self:
        listed = list(providers) if isinstance(providers, Iterable) else [None]
        routes: dict[str, Route] = {}
        for provider in listed:
            if not isinstance(provider, Provider):
                raise ConfigurationError('providers takes a list, as in providers=[Provider("local", ...)].')
            if routes.setdefault(provider.name, provider.route) is not provider.route:
                raise ConfigurationError(f"Two providers are named {provider.name!r}. Rename one of them.")
        if credentials is not None and not callable(credentials):
            raise ConfigurationError("credentials must be a function of (provider, tenant).")
        return cls(BUILT_IN | routes, credentials)

    def catalog(self, overrides: Path | None) -> Catalog:
        """No descriptor in it advertises a control that its route cannot send."""
        declared = {name: route for name, route in self.routes.items() if not route.is_built_in}
        if not (declared or overrides):
            return Catalog.load()
        models = read_models(overrides, {name: partial(_borrow, route) for name, route in declared.items()})
        return Catalog((self.routes[each.provider].adapter.narrowed(each) for each in models), declared)

    def missing_keys(self, environ: Mapping[str, str]) -> Iterator[str]:
        """No error, since in a mixed fleet other workers may have them."""
        for name, route in self.routes.items():
            variable = None if route.is_built_in or self.credentials else route.key_variable
            if variable and not environ.get(variable, "").strip():
                yield f"The provider {name} is not offered, since {variable} is not set."

    def stray_entries(self, overrides: Path | None) -> Iterator[str]:
        for name in sorted(providers_in(overrides) - self.routes.keys()) if overrides else ():
            yield f"{overrides} has models of {name}, which is not a provider of this runtime."


def _borrow(route: Route, models: list[ModelDescriptor]) -> list[ModelDescriptor]:
    return [route.adapter.borrowed(model) for model in models if model.provider == route.family]
