"""Reading the bundled catalog and an operator's file. Both map `provider/id` to a descriptor's fields."""

import json
from collections.abc import Callable, Container, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import ValidationError

from turnwheel.catalog.descriptor import PROVIDERS, ModelDescriptor
from turnwheel.catalog.names import check_model_id, name_problem, split_model
from turnwheel.errors import AdmissionError, ConfigurationError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.explain import explain

BUNDLED = Path(__file__).with_name("models.json")

#: From the built-in providers' models, those that a declared provider starts with.
Borrow: TypeAlias = Callable[[list[ModelDescriptor]], list[ModelDescriptor]]

_DERIVED = ("provider", "id", "cataloged")
_NOT_INHERITED = ("aliases", "pricing", "retires_on")


def read_models(
    overrides: Path | None = None, declared: Mapping[str, Borrow] | None = None
) -> list[ModelDescriptor]:
    """Entries of a provider that is neither built in nor `declared` are for other workers, so skipped."""
    entries: dict[str, JsonObject] = {}
    _lay_over(entries, BUNDLED, PROVIDERS)
    if overrides:
        _lay_over(entries, overrides, PROVIDERS)
    if declared:
        makers = [_describe(name, entry) for name, entry in entries.items()]
        entries = {name: entry for name, entry in entries.items() if _provider_of(name) not in declared}
        for model in (model for borrow in declared.values() for model in borrow(makers)):
            entries[model.name] = {
                key: value for key, value in model.as_entry().items() if key not in _DERIVED
            }
        if overrides:
            _lay_over(entries, overrides, declared)
    models = {name: _describe(name, entry) for name, entry in entries.items()}
    _check_aliases(models, overrides or BUNDLED)
    return list(models.values())


def providers_in(path: Path) -> set[str]:
    return {_provider_of(name) for name, _ in _read(path)}


def _lay_over(entries: dict[str, JsonObject], path: Path, providers: Container[str]) -> None:
    for name, fields in _read(path):
        try:
            if "/" not in name or name_problem(_provider_of(name)):
                split_model(name, "")  # It says what was meant.
            if _provider_of(name) in providers:
                entries[name] = _resolve(name, fields, entries, path)
                # Checked at once, so that later entries build on valid ones.
                _describe(name, entries[name])
        except AdmissionError as error:
            raise ConfigurationError(f"model catalog {path}: {name!r}: {error}") from None


def _provider_of(name: str) -> str:
    return name.partition("/")[0]


def _read(path: Path) -> Iterator[tuple[str, JsonObject]]:
    try:
        document = json.loads(Path(path).read_bytes(), object_pairs_hook=_unique_keys)
    except OSError as error:
        raise ConfigurationError(f"model catalog {path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(f"model catalog {path} is not valid JSON: {error}") from None
    if not isinstance(document, dict) or not all(isinstance(fields, dict) for fields in document.values()):
        raise ConfigurationError(f'model catalog {path} must have the form {{"provider/id": {{...}}}}')
    yield from document.items()


def _unique_keys(pairs: list[tuple[str, Any]]) -> JsonObject:
    members: JsonObject = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} appears twice")
        members[key] = value
    return members


def _resolve(name: str, fields: JsonObject, earlier: dict[str, JsonObject], path: Path) -> JsonObject:
    """Lay an entry over what it builds on: the model it is `like`, or an earlier entry for the same model."""
    fields = dict(fields)
    base = earlier.get(name) or _detach_alias(name, earlier)
    if "like" in fields:
        like = fields.pop("like")
        if not isinstance(like, str) or like not in earlier:
            raise AdmissionError("invalid_value", "like", "must name an earlier model")
        if _provider_of(name) in PROVIDERS and _provider_of(like) != _provider_of(name):
            raise AdmissionError("invalid_value", "like", "must name an earlier model of the same provider")
        base = {key: value for key, value in base.items() if key in _NOT_INHERITED}
        base |= {key: value for key, value in earlier[like].items() if key not in _NOT_INHERITED}
    entry = _merge(base, fields)
    if isinstance(pricing := fields.get("pricing"), dict):
        entry["pricing"] = _repriced(entry["pricing"], pricing, path)
    return entry


def _detach_alias(name: str, entries: dict[str, JsonObject]) -> JsonObject:
    """An entry for an alias makes it a model of its own, which starts as a copy of the one that listed it."""
    provider, _, model_id = name.partition("/")
    for other, entry in entries.items():
        if other.startswith(f"{provider}/") and model_id in entry.get("aliases", ()):
            entry["aliases"] = [alias for alias in entry["aliases"] if alias != model_id]
            return {**entry, "aliases": []}
    return {}


def _merge(base: JsonObject, changes: JsonObject) -> JsonObject:
    """Objects merge key by key, `null` returns a field to its default, and anything else replaces."""
    merged = dict(base)
    for key, value in changes.items():
        if value is None and key in merged:
            del merged[key]
        elif isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _merge(merged[key], value)
        else:
            merged[key] = value
    return merged


def _repriced(merged: JsonObject, changes: JsonObject, path: Path) -> JsonObject:
    """Changed prices must not pass for those of the source that they replace."""
    if changes.get("status", "priced") != "priced":
        return changes
    if "rates" in changes and "tiers" not in changes:
        merged = {**merged, "tiers": _tiers_after(changes["rates"], merged.get("tiers", []))}
    status = changes.get("status", "priced" if merged.get("rates") else "unpriced")
    return {
        **merged,
        "status": status,
        "source": changes.get("source", Path(path).name),
        "date": changes.get("date"),
    }


def _tiers_after(rates: Any, tiers: list[JsonObject]) -> list[JsonObject]:
    """No old tier may undo a new rate. A whole new price has no tiers, and part of one holds in each."""
    if not isinstance(rates, dict) or {"input", "output"} <= rates.keys():
        return []
    return [_merge(tier, rates) for tier in tiers]


def _describe(name: str, entry: JsonObject) -> ModelDescriptor:
    provider, model_id = split_model(name, "", [_provider_of(name)])
    for derived in _DERIVED:
        if derived in entry:
            raise AdmissionError("unknown_field", derived, "follows from the entry's key; leave it out")
    try:
        model = ModelDescriptor.model_validate({"provider": provider, "id": model_id, **entry})
    except ValidationError as error:
        raise explain(error, ModelDescriptor) from None
    for alias in model.aliases:
        check_model_id(alias, "aliases")
    return model


def _check_aliases(models: dict[str, ModelDescriptor], path: Path) -> None:
    owners = {name: name for name in models}
    for name, model in models.items():
        for alias in model.aliases:
            if (owner := owners.setdefault(f"{model.provider}/{alias}", name)) != name:
                raise ConfigurationError(f"model catalog {path}: {alias!r} names both {owner} and {name}")
