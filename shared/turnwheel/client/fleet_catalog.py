"""The catalog that admission goes by: the workers' where it differs from the bundled one, or else our own."""

from turnwheel.catalog import PROVIDERS, Catalog, ModelDescriptor
from turnwheel.catalog.names import check_provider, name_problem
from turnwheel.catalog.published import AS_BUNDLED, DECLARED, catalog_in, models_of
from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import loads
from turnwheel.store.publications import Publication, Reading

_ASSUMED = {provider: Publication.of(models_of(provider), AS_BUNDLED) for provider in PROVIDERS}


class FleetCatalog:
    def __init__(self, own: Catalog, reading: Reading) -> None:
        self._own = own
        self._reading = reading

    def find(self, model: str) -> ModelDescriptor:
        provider, slash, _ = model.partition("/")
        return (self.of(provider, "model") if slash else self._own).find(model)

    def of(self, provider: str, path: str) -> Catalog:
        """A catalog that has this provider, unless no provider could have its name."""
        if provider not in _ASSUMED and name_problem(provider):
            return self._own
        document = self._reading.get(models_of(provider), _ASSUMED.get(provider))
        if document is None:
            declared = loads(self._reading.get(DECLARED) or b"[]")
            check_provider(provider, path, declared)
            reason = f"no worker has a key for {provider}; set the variable that its key_env names there"
            raise AdmissionError("provider_not_configured", path, reason)
        return catalog_in(document, provider) if document != AS_BUNDLED else self._own
