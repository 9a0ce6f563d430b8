"""A tool's schema as one dialect takes it. Providers refuse a whole request for one schema.

The result accepts every input that the original does. A rule that the dialect cannot hold moves into the
description, and still binds, since calls are checked against the original.
"""

import re
from typing import Any, NamedTuple

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.schemas.drafts import modernized
from turnwheel.schemas.shapes import Shape, Shapes
from turnwheel.schemas.subschemas import every_node, types_of, with_children
from turnwheel_worker.outbound.providers.schema_roots import with_plain_names, with_plain_root
from turnwheel_worker.outbound.providers.schema_words import in_words, noted, without_required_loops

#: Few servers know these, and what they mean depends on the keywords around them.
_RARE = ("unevaluatedProperties", "unevaluatedItems", "minContains", "maxContains")
#: Under these, a schema that accepts more makes the whole accept less.
_NEGATING = ("not", "if", "then", "else")
#: Look-around, backreferences and POSIX classes.
_UNPORTABLE = re.compile(r"\(\?<?[=!]|\(\?P=|\\[1-9k]|\[\[:")


class SchemaRules(NamedTuple):
    """What a dialect refuses in a valid schema, besides the forms that none is sent."""

    #: Top-level property names outside `[a-zA-Z0-9_.-]{1,64}`.
    refuses_odd_names: bool = False
    #: Look-around, backreferences, and syntax that Python's `re` lacks.
    refuses_odd_patterns: bool = False
    refuses_slashes_in_enums: bool = False
    #: Once they add up to about 960.
    refuses_max_items: bool = False
    #: Recursion that no optional property or empty array ends.
    refuses_required_loops: bool = False


def translated(schema: JsonObject, rules: SchemaRules) -> JsonObject:
    try:
        plain = with_plain_root(modernized(schema))
        if rules.refuses_odd_names:
            plain = with_plain_names(plain)
        accepted = _accepted(plain, rules)
        if rules.refuses_required_loops:
            accepted = without_required_loops(accepted)
        return _spelled_out(accepted if accepted == plain else _without_negation(accepted))
    except RecursionError:  # A long chain of references.
        return noted({"type": "object", "properties": {}}, f"Must fit: {dumps(schema).decode()}")


def barest(sent: JsonObject) -> JsonObject:
    """For a translated schema that was refused all the same: its properties' types, and the rest in words."""
    shapes = Shapes(sent)
    properties = {name: _bare_property(shapes.of([rule])) for name, rule in sent["properties"].items()}
    bare = {"type": "object", "properties": properties, "required": sent.get("required", [])}
    return noted(bare, f"Must fit: {dumps(sent).decode()}")


def _bare_property(shapes: list[Shape]) -> JsonObject:
    types = {name for shape in shapes for name in shape.types or ("string", "object")}
    if types in ({"string"}, {"boolean"}, {"integer"}, {"integer", "number"}):
        return {"type": max(types)}
    # Where no string is valid, one is read as JSON.
    return {} if "string" in types else {"type": "string", "description": "Written as JSON."}


def _accepted(source: JsonObject, rules: SchemaRules) -> JsonObject:
    """Without the rules that the dialect refuses."""
    refused = [keyword for keyword in _RARE if keyword in source]
    if "minContains" in source or "maxContains" in source:
        refused.append("contains")
    if rules.refuses_odd_patterns:
        if _is_odd(source.get("pattern", "")):
            refused.append("pattern")
        if any(map(_is_odd, source.get("patternProperties", ()))):
            refused += ["patternProperties", "additionalProperties"]
    if rules.refuses_slashes_in_enums and b"/" in dumps(source.get("enum")):
        refused.append("enum")
    if rules.refuses_max_items:
        refused.append("maxItems")
    undeclared = set(source.get("required", ())) - set(source.get("properties", ()))
    if undeclared and "patternProperties" in source:
        refused.append("required")
    return with_children(in_words(source, refused), lambda child: _accepted(child, rules))


def _is_odd(pattern: str) -> bool:
    if _UNPORTABLE.search(pattern):
        return True
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError, FutureWarning):
        return True
    return False


def _without_negation(source: JsonObject) -> JsonObject:
    node = with_children(in_words(source, _NEGATING), _without_negation)
    if "oneOf" in node and "anyOf" not in node:
        return {"anyOf" if keyword == "oneOf" else keyword: value for keyword, value in node.items()}
    return in_words(node, ["oneOf"])


def _spelled_out(source: JsonObject) -> JsonObject:
    """The same meaning, without the short forms that one provider or another refuses."""
    node = with_children(source, _spelled_out)
    if node.get("enum") == []:
        return {"not": {}}
    if "object" in types_of(node) and "properties" not in node:
        # To xAI, an object is closed unless it says otherwise.
        node = {**node, "properties": {}, "additionalProperties": node.get("additionalProperties", True)}
    if "properties" in node or "required" in node:
        undeclared = dict.fromkeys(node.get("required", ()), node.get("additionalProperties", True))
        properties = node.get("properties", {})
        properties = properties | {name: rule for name, rule in undeclared.items() if name not in properties}
        node["properties"] = {name: _as_object(rule) for name, rule in properties.items()}
    if "array" in types_of(node) or "items" in node:
        node["items"] = _as_object(node.get("items", _beyond_a_tuple(node)))
    return node


def _beyond_a_tuple(node: JsonObject) -> Any:
    """Where no item can follow, any rule means the same. The tuple's own helps a model shown only `items`."""
    positions = node.get("prefixItems", [])
    alike = positions and positions.count(positions[0]) == len(positions) == node.get("maxItems")
    return positions[0] if alike and len(list(every_node(_as_object(positions[0])))) == 1 else True


def _as_object(rule: Any) -> JsonObject:
    return rule if isinstance(rule, dict) else {} if rule else {"not": {}}
