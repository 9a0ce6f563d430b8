"""JSON Schema as TypeScript, for a model to read. What has no counterpart becomes `unknown`."""

import json
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.drafts import find_target
from turnwheel_worker.tools.spec import ToolSpec

_MAX_DEPTH = 24
_IDENTIFIER = re.compile(r"[A-Za-z_$][A-Za-z0-9_$]*")
_SCALARS = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean", "null": "null"}
#: What a caller needs to know and a type cannot say.
_HINTS = ("default", "format", "pattern", "minimum", "maximum", "maxLength", "minItems", "maxItems")
_MAY_REQUIRE = ("required", "$ref", "allOf", "anyOf", "oneOf")
_BUILT_IN_TYPES = frozenset({"Array", "Promise", "Record"})


def declarations(specs: Sequence[ToolSpec]) -> str:
    aliases: dict[str, str] = {}
    methods = []
    for spec in specs:
        parameter = _Schema(spec.parameters, aliases).render()
        result = _Schema(spec.returns, aliases).render()
        optional = "" if any(map(spec.parameters.get, _MAY_REQUIRE)) else "?"
        if comment := _comment(spec.description):
            methods.append(f"  {comment}")
        # Unquoted, `new` would declare a constructor.
        name = '"new"' if spec.name == "new" else _property_name(spec.name)
        methods.append(f"  {name}(input{optional}: {parameter}): Promise<{result}>;")
    types = [f"type {name} = {body};" for name, body in aliases.items()]
    return "\n".join([*types, "declare const tools: {", *methods, "};"])


class _Schema:
    """One schema document. Each `$ref` becomes an alias, which keeps recursion finite and output linear."""

    def __init__(self, root: Any, aliases: dict[str, str]) -> None:
        self._root = root
        self._aliases = aliases
        self._names: dict[str, str] = {}
        self._unwritten: list[tuple[str, Any]] = []

    def render(self) -> str:
        text = self._type(self._root, 0)
        while self._unwritten:
            name, target = self._unwritten.pop()
            self._aliases[name] = self._type(target, 0)
        return text

    def _type(self, schema: Any, depth: int) -> str:
        if schema is False:
            return "never"
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return "unknown"
        if "const" in schema:
            return _literal(schema["const"])
        if isinstance(schema.get("enum"), list):
            return " | ".join(map(_literal, schema["enum"])) or "never"
        parts = [self._own_type(schema, depth), self._reference(schema.get("$ref"))]
        parts += [self._type(member, depth + 1) for member in _list(schema.get("allOf"))]
        for keyword in ("anyOf", "oneOf"):
            parts.append(_union([self._type(member, depth + 1) for member in _list(schema.get(keyword))]))
        parts = [part for part in parts if part != "unknown"]
        if len(parts) > 1:
            return " & ".join(f"({part})" if " | " in part else part for part in parts)
        return parts[0] if parts else "unknown"

    def _own_type(self, schema: JsonObject, depth: int) -> str:
        declared = schema.get("type", "object" if "properties" in schema else None)
        kinds = dict.fromkeys(map(str, declared if isinstance(declared, list) else [declared]))
        containers = {"object": self._object, "array": self._array}
        return _union(
            [
                containers[k](schema, depth + 1) if k in containers else _SCALARS.get(k, "unknown")
                for k in kinds
            ]
        )

    def _object(self, schema: JsonObject, depth: int) -> str:
        properties, others = schema.get("properties"), schema.get("additionalProperties")
        if not isinstance(properties, dict) or not properties:
            closed = others is False or (properties == {} and others is None)
            return "{}" if closed else f"Record<string, {self._type(others, depth)}>"
        required = set(map(str, _list(schema.get("required"))))
        members = []
        for name, value in properties.items():
            optional = "" if name in required else "?"
            members.append(f"{_notes(value)}{_property_name(name)}{optional}: {self._type(value, depth)}")
        text = f"{{ {'; '.join(members)} }}"
        return f"{text} & Record<string, {self._type(others, depth)}>" if others else text

    def _array(self, schema: JsonObject, depth: int) -> str:
        if members := _list(schema.get("prefixItems")) or _list(schema.get("items")):
            return f"[{', '.join(self._type(member, depth) for member in members)}]"
        item = self._type(schema.get("items"), depth)
        return f"{item}[]" if _IDENTIFIER.fullmatch(item) else f"Array<{item}>"

    def _reference(self, reference: Any) -> str:
        if not isinstance(reference, str):
            return "unknown"
        if reference not in self._names:
            try:
                target, _ = find_target(reference, self._root)
            except ValueError:
                return "unknown"
            name = re.sub(r".*[/#]|~[01]", "", unquote(reference))
            self._names[reference] = self._reserve(name or "Input")
            self._unwritten.append((self._names[reference], target))
        return self._names[reference]

    def _reserve(self, wanted: str) -> str:
        # A capital keeps the name clear of TypeScript's keywords.
        stem = re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9_]", "", wanted) or "Type"
        name = stem = stem[0].upper() + stem[1:]
        suffix = 1
        while name in self._aliases or name in _BUILT_IN_TYPES:
            suffix += 1
            name = f"{stem}{suffix}"
        self._aliases[name] = "unknown"
        return name


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _union(members: list[str]) -> str:
    return " | ".join(dict.fromkeys(members)) if members and "unknown" not in members else "unknown"


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _property_name(name: str) -> str:
    return name if _IDENTIFIER.fullmatch(name) else _literal(name)


def _notes(schema: Any) -> str:
    if not isinstance(schema, dict):
        return ""
    hints = [f"@{hint} {_literal(schema[hint])}" for hint in _HINTS if schema.get(hint) is not None]
    comment = _comment(" ".join([str(schema.get("description") or ""), *hints]))
    return comment and f"{comment} "


def _comment(text: str) -> str:
    text = " ".join(text.split()).replace("*/", "*\\/")
    return text and f"/** {text} */"
