"""Every draft of JSON Schema, and OpenAPI's, rewritten as 2020-12, so that other code knows one form only.

An older keyword is read whichever draft the schema names, since many schemas name none or the wrong one.
"""

import re
from typing import Any
from urllib.parse import unquote

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.fields import brief
from turnwheel.schemas.subschemas import DEFINITIONS, every_node, types_of, with_children

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
#: These only serve references, which no longer need them. A `discriminator` repeats some.
_ADDRESSES = frozenset(
    {"$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"}
    | {"$defs", "definitions", "components", "discriminator"}
)
_ANNOTATIONS = ("title", "description", "default", "examples", "deprecated")
_OLD_DRAFT = re.compile(r"draft-0\d")


def modernized(schema: JsonObject) -> JsonObject:
    """A schema that means the same, in which every reference is `#/$defs/name` and names no draft.

    Raises `ValueError` for a reference that leads out of the schema or to nothing.
    """
    return _Rewriter(schema).rewrite()


class _Rewriter:
    def __init__(self, schema: JsonObject) -> None:
        self._schema = schema
        self._is_old = bool(_OLD_DRAFT.search(str(schema.get("$schema"))))
        #: By the `id` of each schema that is referred to.
        self._names: dict[int, str] = {}
        self._definitions: JsonObject = {}
        self._pending: list[tuple[str, Any, JsonObject]] = []

    def rewrite(self) -> JsonObject:
        root = self._node(self._schema, self._schema)
        for name, target, base in self._pending:
            self._definitions[name] = self._node(target, base) if isinstance(target, dict) else target
        return root | {"$defs": self._definitions} if self._definitions else root

    def _node(self, source: JsonObject, base: JsonObject) -> JsonObject:
        """`base` is the schema that `#` stands for here."""
        base = source if _is_a_document(source) else base
        node = {keyword: value for keyword, value in source.items() if keyword not in _ADDRESSES}
        if self._is_old and "$ref" in node:
            # Until 2019, whatever stood beside a reference had no effect.
            node = {
                keyword: node[keyword] for keyword in ("$ref", "nullable", *_ANNOTATIONS) if keyword in node
            }
        _rename_keywords(node)
        node = with_children(node, lambda child: self._node(child, base))
        references = [
            self._define(str(node.pop(keyword)), base) for keyword in _REFERENCES if keyword in node
        ]
        for reference in references:
            node = {"$ref": reference, "allOf": [node]} if "$ref" in node else {"$ref": reference, **node}
        return _or_null(node) if node.pop("nullable", None) is True else node

    def _define(self, reference: str, base: JsonObject) -> str:
        target, base = find_target(reference, base)
        if id(target) not in self._names:
            name = re.sub(r"[^A-Za-z0-9_.-]", "_", re.split("[/#]", reference)[-1]) or "Root"
            while name in self._definitions:
                name += f"_{len(self._definitions)}"
            self._names[id(target)], self._definitions[name] = name, None
            self._pending.append((name, target, base))
        return DEFINITIONS + self._names[id(target)]


def _is_a_document(node: Any) -> bool:
    return isinstance(node, dict) and isinstance(node.get("$id"), str) and not node["$id"].startswith("#")


def find_target(reference: str, base: JsonObject) -> tuple[Any, JsonObject]:
    """What a reference points at, and what `#` stands for there."""
    if not reference.startswith("#"):
        raise ValueError(f"the reference {brief(reference)} is not local; it must start with '#'")
    anchor, *steps = unquote(reference[1:]).split("/")
    try:
        target: Any = next(node for node in every_node(base) if not anchor or _has_anchor(node, anchor))
        for step in steps:
            target = target[
                int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")
            ]
            base = target if _is_a_document(target) else base
    except (StopIteration, LookupError, TypeError, ValueError):
        raise ValueError(f"the reference {brief(reference)} points at nothing") from None
    return target, base


def _has_anchor(node: JsonObject, anchor: str) -> bool:
    return anchor in (node.get("$anchor"), node.get("$dynamicAnchor")) or f"#{anchor}" in (
        node.get("$id"),
        node.get("id"),
    )


def _rename_keywords(node: JsonObject) -> None:
    others = node.pop("additionalItems", None)
    if isinstance(node.get("items"), list):
        if positions := node.pop("items"):
            node["prefixItems"] = positions
        if others is not None:
            node["items"] = others
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)
    if isinstance(rules := node.get("dependencies"), dict):
        del node["dependencies"]
        for keyword, are_names in (("dependentRequired", True), ("dependentSchemas", False)):
            if found := {name: rule for name, rule in rules.items() if isinstance(rule, list) == are_names}:
                node.setdefault(keyword, found)


def _or_null(node: JsonObject) -> JsonObject:
    if "type" in node and node.keys().isdisjoint({"$ref", "enum", "const", "allOf", "anyOf", "oneOf", "not"}):
        return node if "null" in types_of(node) else node | {"type": [*types_of(node), "null"]}
    annotations = {keyword: node.pop(keyword) for keyword in _ANNOTATIONS if keyword in node}
    return {"anyOf": [node, {"type": "null"}], **annotations}
