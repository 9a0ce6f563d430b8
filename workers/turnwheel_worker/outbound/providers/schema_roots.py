"""The top level of a tool's schema, where providers want a plain object, and Anthropic plain names."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.schemas.subschemas import referred_to
from turnwheel_worker.outbound.providers.schema_words import in_words, noted

_COMBINATORS = ("$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "unevaluatedProperties")
#: These speak of properties by their names.
_NAMING = (
    *("patternProperties", "propertyNames", "dependentRequired", "dependentSchemas"),
    *("if", "then", "else"),
)
_PLAIN_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_MOST_BRANCHES = 1000


def with_plain_root(schema: JsonObject) -> JsonObject:
    """The root as an object with no combinator, which lists the properties of all its branches."""
    root, followed = schema, set()
    while (
        root.keys() - {"title", "description", "type", "$defs"} == {"$ref"} and root["$ref"] not in followed
    ):
        followed.add(root["$ref"])
        if isinstance(target := referred_to(schema, root["$ref"]), dict):
            root = target | {keyword: value for keyword, value in root.items() if keyword != "$ref"}
    plain = in_words(root, _COMBINATORS) | {"type": "object"}
    if not root.keys().isdisjoint(_COMBINATORS):
        properties, required = _Branches(schema).members(root)
        plain |= {"properties": properties, "required": required}
    return plain | {"properties": plain.get("properties", {})}


class _Branches:
    def __init__(self, schema: JsonObject) -> None:
        self._schema = schema
        self._followed: set[str] = set()
        self._left = _MOST_BRANCHES

    def members(self, node: Any) -> tuple[JsonObject, list[str]]:
        """Rules for properties, and required names, that hold for every object that fits the node."""
        self._left -= 1
        if not isinstance(node, dict) or self._left < 0:
            return {}, []
        parts = [(node.get("properties", {}), node.get("required", []))]
        parts += map(self.members, node.get("allOf", ()))
        if (reference := node.get("$ref")) and reference not in self._followed:
            self._followed.add(reference)
            parts.append(self.members(referred_to(self._schema, reference)))
            self._followed.remove(reference)
        parts += [self._of_any(node[keyword]) for keyword in ("anyOf", "oneOf") if keyword in node]
        names = dict.fromkeys(name for properties, _ in parts for name in properties)
        merged = {name: _joined("allOf", (each[name] for each, _ in parts if name in each)) for name in names}
        return merged, list(dict.fromkeys(name for _, required in parts for name in required))

    def _of_any(self, choices: list[Any]) -> tuple[JsonObject, list[str]]:
        parts = [self.members(choice) for choice in choices]
        # A choice that does not list a property takes any value for it, unless it is closed.
        are_open = [not self._is_closed(choice) for choice in choices]
        merged = {}
        for name in dict.fromkeys(name for properties, _ in parts for name in properties):
            rules = [properties[name] for properties, _ in parts if name in properties]
            unlisted = any(
                is_open and name not in each for (each, _), is_open in zip(parts, are_open, strict=True)
            )
            merged[name] = _joined("anyOf", [*rules, {}] if unlisted else rules)
        return merged, [name for name in parts[0][1] if all(name in required for _, required in parts)]

    def _is_closed(self, node: Any) -> bool:
        if isinstance(node, dict) and "$ref" in node:
            node = referred_to(self._schema, node["$ref"])
        closed = isinstance(node, dict) and node.get("additionalProperties") is False
        return closed and "patternProperties" not in node and self._left >= 0


def _joined(keyword: str, rules: Iterable[Any]) -> Any:
    distinct = list({dumps(rule): rule for rule in rules}.values())
    return distinct[0] if len(distinct) == 1 else {keyword: distinct}


def plain_name(name: str) -> str:
    """It depends on the name alone, so a call from any provider can be shown under it in any turn."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    letters = unicodedata.normalize("NFKD", name.replace("ß", "ss")).encode("ascii", "ignore").decode()
    readable = re.sub(r"[^a-zA-Z0-9_.-]+", "_", letters).strip("_")[:55]
    return f"{readable}_{hashlib.sha256(dumps(name)).hexdigest()[:8]}"


def with_plain_names(root: JsonObject) -> JsonObject:
    names = [*root["properties"], *root.get("required", ())]
    if all(plain_name(name) == name for name in names):
        return root
    renamed = in_words(root, [*_NAMING, *(["additionalProperties"] if "patternProperties" in root else [])])
    others = renamed.get("additionalProperties", True)
    renamed["properties"] = {
        plain_name(name): _telling_its_name(name, root["properties"].get(name, others)) for name in names
    }
    return renamed | {"required": list(map(plain_name, root.get("required", ())))}


def _telling_its_name(name: str, rule: Any) -> Any:
    if plain_name(name) == name or rule is False:
        return rule
    return noted({} if rule is True else rule, f"This is {dumps(name).decode()}.")
