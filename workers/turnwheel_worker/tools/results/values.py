"""Reading any Python value as plain JSON data. Only what has one meaning is converted."""

import base64
import math
from collections.abc import Iterator, Mapping, MappingView, Sequence, Set
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from turnwheel.blocks import TextBlock
from turnwheel.media.formats import is_media
from turnwheel.plumbing.jsontext import dumps, well_formed
from turnwheel_worker.tools.results.libraries import Reader, known_reader, mapped, named, shaped_reader

# Enough for an id, a digest or a key. A model can do nothing with more.
_MAX_BINARY_BYTES = 1024
_AS_THEY_ARE = frozenset({int, bool, type(None)})


@dataclass(frozen=True)
class File:
    """Stands in the data for an image or a PDF, until that has been checked."""

    data: bytes
    #: What it is if it proves to be no such file, as text that merely mentions `%PDF-` does.
    text: str | None = None


class Conversion:
    """Reads one result. What it gives is plain data, but for a `File` wherever `has_files` says so."""

    def __init__(self) -> None:
        self.has_files = False
        #: The names of the classes that have no JSON form. A note stands where each value was.
        self.unknown: dict[str, None] = {}

    def plain(self, value: Any) -> Any:
        kind: type = type(value)
        if kind is str:
            return value if value.isascii() else well_formed(value)
        if kind in _AS_THEY_ARE:
            return value
        if kind is float:
            return value if math.isfinite(value) else _not_finite(value)
        if kind is list:
            return [self.plain(item) for item in value]
        if kind is dict:
            return self._object(value)
        if kind is bytes:
            return self._bytes(value)
        try:
            return self.plain(_reader(kind)(value))
        except _NoJsonForm:
            self.unknown[kind.__name__] = None
            return f"[{kind.__name__} left out]"

    def _object(self, fields: dict[Any, Any]) -> Any:
        if "source" in fields and (data := _file_in_block(fields)) is not None:
            return self._file(File(data))
        converted = {
            key if type(key) is str and key.isascii() else self._key(key): self.plain(item)
            for key, item in fields.items()
        }
        if len(converted) < len(fields):  # As with the keys 1 and "1".
            return named(map(self._key, fields), map(self.plain, fields.values()))
        return converted

    def _key(self, key: Any) -> str:
        if isinstance(key, tuple):
            return ",".join(map(self._key, key))
        if key is None:
            return "None"
        text = self.plain(key)
        return text if isinstance(text, str) else dumps(text).decode()

    def _bytes(self, data: bytes) -> Any:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = None
        if is_media(data):
            return self._file(File(data, text))
        if text is not None:
            return text
        if len(data) <= _MAX_BINARY_BYTES:
            return {"base64": base64.b64encode(data).decode()}
        return f"[{len(data):,} bytes left out: they are not UTF-8 text, a picture or a PDF]"

    def _file(self, file: File) -> File:
        self.has_files = True
        return file


class _NoJsonForm(Exception):
    pass


def _not_finite(number: float) -> str | None:
    # NaN is how data libraries mark a missing value. An infinity is a value, and `null` would lose it.
    return None if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _file_in_block(block: dict[Any, Any]) -> bytes | None:
    match block:
        case {"type": str("image" | "document"), "source": {"media_type": str(), "data": str(encoded)}}:
            # A record that only resembles a block keeps its other fields.
            if len(block) == 2:
                try:
                    return base64.b64decode(encoded)
                except ValueError:
                    return encoded.encode()  # Refused in its turn, as no picture.
    return None


@lru_cache(maxsize=1024)
def _reader(kind: type) -> Reader:
    if reader := known_reader(kind):
        return reader
    if issubclass(kind, TextBlock):
        return lambda block: block.text
    if issubclass(kind, Enum):
        return lambda member: member.value
    if issubclass(kind, BaseModel) or hasattr(kind, "__pydantic_serializer__"):
        return mapped(_model) if hasattr(kind, "__mapper__") else _model
    for bases, reader in _BUILT_IN:
        if issubclass(kind, bases):
            return reader
    if reader := shaped_reader(kind):
        return reader
    return list if issubclass(kind, Sequence | Set | MappingView | Iterator) else _scalar


_BUILT_IN: list[tuple[Any, Reader]] = [
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    (bytes | bytearray | memoryview, lambda data: bytes(memoryview(data))),
    (Mapping, lambda mapping: dict(mapping.items())),
    (list | tuple, list),
]


def _model(model: Any) -> Any:
    serializer = model.__pydantic_serializer__
    try:
        return serializer.to_python(model, mode="json", by_alias=True)
    except (PydanticSerializationError, UnicodeError):
        # A field holds what Pydantic has no JSON for, such as an array or a picture's bytes.
        return serializer.to_python(model, by_alias=True)


def _scalar(value: Any) -> Any:
    """Dates, `Decimal`, `UUID`, paths and the rest that Pydantic knows."""
    try:
        return to_jsonable_python(value)
    except PydanticSerializationError:
        raise _NoJsonForm from None
