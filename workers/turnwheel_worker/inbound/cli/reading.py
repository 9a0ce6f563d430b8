"""Prompts and JSON from files and standard input."""

import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from turnwheel.errors import TurnwheelError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.fields import brief
from turnwheel_worker.plumbing.strictjson import StrictDecoder

# Room for the largest request that admission takes, even saved as UTF-16.
MAX_FILE_BYTES = 64 * 2**20
# Files that were joined have a byte order mark before each.
_START_OF_A_VALUE = re.compile(r"[^\s,\[\]\ufeff]")


def read_bytes(file: BinaryIO) -> bytes:
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise TurnwheelError(f"{file.name} is larger than 64 MiB.", code="invalid_file")
    return data


def read_text(file: BinaryIO) -> str:
    try:
        return read_bytes(file).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise TurnwheelError(f"{file.name} is not UTF-8 text: {error}.", code="invalid_file") from None


def read_object(file: BinaryIO) -> JsonObject:
    value = parse_json(read_bytes(file), file.name)
    if not isinstance(value, dict):
        raise TurnwheelError(f"{file.name} must hold one JSON object.", code="invalid_json")
    return value


def json_values(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """Each value in JSON Lines, with the line that it starts on. They may span lines, or be in one array."""
    decoder, line, start, end = StrictDecoder(), 1, 0, 0
    while found := _START_OF_A_VALUE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError as error:
            reason = str(error)
            if text[start] != "{":
                reason = f"it begins with {brief(text[start : start + 20].splitlines()[0])}"
            raise TurnwheelError(
                f"{source}, line {line}, is not valid JSON: {reason}.", code="invalid_json"
            ) from None
        yield line, value


def parse_json(text: bytes | str, source: str, *, exact: bool = False) -> Any:
    try:
        return json.loads(text, cls=StrictDecoder, exact=exact)
    except UnicodeDecodeError as error:
        reason = f"save it as UTF-8 ({error})"
    except ValueError as error:
        reason = str(error) if text.strip() else "it is empty"
    raise TurnwheelError(f"{source} is not valid JSON: {reason}.", code="invalid_json")
