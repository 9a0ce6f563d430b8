"""Prompts and JSON from files and standard input."""

import json
from collections import Counter
from typing import Any, BinaryIO, NoReturn

from turnwheel.errors import TurnwheelError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.fields import brief

# Room for the largest request that admission takes, even saved as UTF-16.
MAX_FILE_BYTES = 64 * 2**20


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
