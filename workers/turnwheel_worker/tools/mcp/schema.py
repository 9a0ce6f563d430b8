"""A server's input schema, mended where it is not valid in any draft of JSON Schema.

The server checks its own input, so a rule that cannot be read here is dropped and the tool is kept.
"""

import copy
from collections.abc import Iterator
from typing import Any

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.drafts import find_target
from turnwheel.schemas.subschemas import with_children
from turnwheel.schemas.tool_rules import check_json_schema

_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
#: Where a rule inside or beside one of these is dropped, it may refuse input that the server takes.
_NEED_EVERY_RULE = ("not", "if", "then", "else", "maxContains", "unevaluatedProperties", "unevaluatedItems")
_TYPES = {
    **{name: name for name in ("object", "array", "string", "number", "integer", "boolean", "null")},
    "dict": "object",
    "list": "array",
    "str": "string",
    "float": "number",
    "double": "number",
    "int": "integer",
    "bool": "boolean",
}


def usable_schema(listed: Any) -> tuple[JsonObject, list[str]]:
    """The schema to use, and the faulty keywords that were dropped from it. A valid one is left as it is."""
    # Arguments are always an object, whatever the root says.
    schema = {**(listed if isinstance(listed, dict) else {}), "type": "object"}
    if _is_valid(schema):
        return schema, []
    try:
        schema = copy.deepcopy(schema)
    except RecursionError:
        return schema, []  # The tool is refused, with the cause.
    dropped = [keyword for node in _nodes(schema) for keyword in _mend(node, schema)]
    if dropped:
        for node in _nodes(schema):
            _loosen(node)
    return schema, list(dict.fromkeys(dropped))


def _is_valid(schema: JsonObject) -> bool:
    try:
        check_json_schema(schema)
    except ValueError:
        return False
    return True


def _nodes(root: JsonObject) -> Iterator[JsonObject]:
    """Each schema that the root holds or refers to. One may be changed before the next is asked for."""
    pending, seen = [root], set()
    for node in pending:
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            with_children(node, pending.append)
            if isinstance(target := _target(node, root), dict):
                pending.append(target)


def _target(node: JsonObject, root: JsonObject) -> Any:
    try:
        return find_target(str(node.get("$ref")), root)[0]
    except ValueError:
        return None


def _mend(node: JsonObject, root: JsonObject) -> list[str]:
    """Mend one level in place, and give the keywords that had to go."""
    _correct_habits(node)
    faulty = [] if "$ref" not in node or isinstance(_target(node, root), dict | bool) else ["$ref"]
    rules = with_children(node, lambda _: {})
    rules.pop("$ref", None)
    if not _is_valid(rules):
        faulty += [keyword for keyword, value in rules.items() if not _is_valid({keyword: value})]
    for keyword in faulty:
        del node[keyword]
    if "properties" in faulty or "patternProperties" in faulty:
        node.pop("additionalProperties", None)
    return faulty


def _loosen(node: JsonObject) -> None:
    for keyword in _NEED_EVERY_RULE:
        node.pop(keyword, None)
    if "oneOf" in node:  # Its choices may now overlap.
        node.setdefault("anyOf", node.pop("oneOf"))


def _correct_habits(node: JsonObject) -> None:
    """Put right what other languages and draft 3 write, where it has one meaning."""
    for keyword, value in list(node.items()):
        if value is None and keyword not in ("default", "const"):  # Go's way to leave it unset.
            del node[keyword]
        elif value == [] and keyword in _SCHEMAS_BY_NAME:  # PHP's empty object.
            node[keyword] = {}
    if node.get("type") == "any":
        del node["type"]
    elif "type" in node:
        node["type"] = _standard_type(node["type"])
    listed = node.pop("required", None)
    required = [name for name in (listed if isinstance(listed, list) else [listed]) if isinstance(name, str)]
    if isinstance(properties := node.get("properties"), dict):
        for name, member in properties.items():
            if isinstance(member, str):  # As in `"city": "string"`.
                properties[name] = {"type": member}
            elif not isinstance(member, dict | bool):
                properties[name] = {}
            elif isinstance(member, dict) and member.get("required") is True:
                required.append(name)
    if required:
        node["required"] = list(dict.fromkeys(required))


def _standard_type(written: Any) -> Any:
    if isinstance(written, list):
        return list(dict.fromkeys(_standard_type(str(each)) for each in written))
    return _TYPES.get(written.lower(), written) if isinstance(written, str) else written
