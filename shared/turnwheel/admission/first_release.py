"""Knowing a request that 0.1 stored, where an output class or `--schema` became a schema of the subset."""

from typing import Any

from turnwheel.admission.admit import Admitted, fingerprint_of
from turnwheel.plumbing.jsontext import loads


def fingerprint_then(request: Admitted, stored_options: bytes) -> str | None:
    """As if it had the stored turn's schema, provided that its own names the same fields."""
    options, then = loads(request.options_json), loads(stored_options).get("structured_output")
    if not then or _field_names(then) != _field_names(options.get("structured_output")):
        return None
    return fingerprint_of(options | {"structured_output": then}, request.content)


def _field_names(schema: Any) -> set[str]:
    if isinstance(schema, list):
        return set().union(*map(_field_names, schema))
    if not isinstance(schema, dict):
        return set()
    own = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    return set(own) | _field_names([*own.values(), *(rule for rule in schema.values() if rule is not own)])
