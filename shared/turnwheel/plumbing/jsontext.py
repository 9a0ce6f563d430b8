"""JSON as we store and send it: compact UTF-8, exact integers, no lone surrogates."""

import json
from typing import Any, TypeAlias

from pydantic_core import PydanticSerializationError, from_json, to_json

JsonObject: TypeAlias = dict[str, Any]


def dumps(value: Any) -> bytes:
    """Encode plain JSON data."""
    try:
        return to_json(value)
    except PydanticSerializationError:
        return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def loads(text: bytes | str) -> Any:
    """Decode JSON, raising `ValueError` for anything else, NaN and Infinity included."""
    return from_json(text, allow_inf_nan=False)


def check_readable(encoded: bytes) -> None:
    """Raise `ValueError` unless `loads` can read this back, also from inside an event."""
    loads(b"[[[[[[[[%s]]]]]]]]" % encoded)


def well_formed(text: str) -> str:
    """Replace lone surrogates, which no provider accepts and UTF-8 cannot encode, with U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
