"""Telling a model in a schema's description what its provider does not take as a rule."""

from collections.abc import Iterable

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.schemas.subschemas import DEFINITIONS, with_children

_LONGEST_NOTE = 4000


def in_words(node: JsonObject, keywords: Iterable[str]) -> JsonObject:
    """A copy, in which these keywords are part of the description."""
    moved = {keyword: node[keyword] for keyword in keywords if keyword in node}
    rest = {keyword: value for keyword, value in node.items() if keyword not in moved}
    return noted(rest, f"Must also fit: {dumps(moved).decode()[:_LONGEST_NOTE]}") if moved else rest


def noted(node: JsonObject, note: str) -> JsonObject:
    return node | {"description": f"{node.get('description', '')}\n{note}".strip()}


def without_required_loops(schema: JsonObject) -> JsonObject:
    """Put in words each reference by which a definition comes to require itself."""
    definitions = {name: rule for name, rule in schema.get("$defs", {}).items() if isinstance(rule, dict)}
    done: JsonObject = {}

    def visit(name: str, within: frozenset[str]) -> None:
        if name in definitions and name not in done:
            done[name] = cut(definitions[name], within | {name})

    def cut(node: JsonObject, within: frozenset[str]) -> JsonObject:
        if "$ref" in node:
            if (name := node["$ref"].removeprefix(DEFINITIONS)) in within:
                node = in_words(node, ["$ref"])
            else:
                visit(name, within)
        optional = [
            rule for name, rule in node.get("properties", {}).items() if name not in node.get("required", ())
        ]
        optional += [] if node.get("minItems") else [node.get("items")]
        spared = set(map(id, optional))
        return with_children(node, lambda child: child if id(child) in spared else cut(child, within))

    for name in definitions:
        visit(name, frozenset())
    return schema | {"$defs": schema["$defs"] | done} if done else schema
