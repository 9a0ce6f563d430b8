"""Prompts and JSON from files and standard input."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO, NoReturn

from turnwheel.errors import TurnwheelError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.fields import brief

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
    decoder = json.JSONDecoder(object_pairs_hook=_without_duplicates, parse_constant=_refuse_constant)
    line, start, end = 1, 0, 0
    while found := _START_OF_A_VALUE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            reason = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
            if text[start] != "{":
                reason = f"it begins with {brief(text[start : start + 20].splitlines()[0])}"
            raise TurnwheelError(
                f"{source}, line {line}, is not valid JSON: {reason}.", code="invalid_json"
            ) from None
        yield line, value


def parse_json(text: bytes | str, source: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_duplicates, parse_constant=_refuse_constant)
    except UnicodeDecodeError as error:
        reason = f"save it as UTF-8 ({error})"
    except RecursionError:
        reason = "it is nested too deeply"
    except ValueError as error:
        reason = str(error) if text.strip() else "it is empty"
    raise TurnwheelError(f"{source} is not valid JSON: {reason}.", code="invalid_json")


def _without_duplicates(pairs: list[tuple[str, Any]]) -> JsonObject:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(repeated, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the key {brief(repeated)} is given more than once")
    return fields


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")
