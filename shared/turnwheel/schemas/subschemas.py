"""Where a JSON Schema holds other schemas. Elsewhere, as in `const`, a `type` or a `$ref` is data."""

from collections.abc import Callable, Iterator
from typing import Any

from turnwheel.plumbing.jsontext import JsonObject

#: The keywords that hold a schema, or a list of them.
_DIRECT = frozenset(
    {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "contentSchema"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
)
#: The keywords that hold schemas by name.
_NAMED = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"})

DEFINITIONS = "#/$defs/"


def with_children(node: JsonObject, change: Callable[[JsonObject], Any]) -> JsonObject:
    """A copy, with `change` applied to each schema directly inside it. `true` and `false` are kept."""

    def changed(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    copy = dict(node)
    for keyword, held in node.items():
        if keyword in _DIRECT:
            copy[keyword] = list(map(changed, held)) if isinstance(held, list) else changed(held)
        elif keyword in _NAMED and isinstance(held, dict):
            copy[keyword] = {name: changed(child) for name, child in held.items()}
    return copy


def every_node(node: JsonObject) -> Iterator[JsonObject]:
    """The schema and all those inside it, outermost first. References are not followed."""
    pending = [node]
    for each in pending:
        yield each
        with_children(each, pending.append)


def referred_to(root: JsonObject, reference: str) -> Any:
    """The target of a `$ref` in a schema that `drafts.modernized` gave."""
    return root["$defs"][reference.removeprefix(DEFINITIONS)]


def types_of(node: JsonObject) -> list[str]:
    named = node.get("type", [])
    return named if isinstance(named, list) else [named]
