"""What a cell's JavaScript may ask of its host: code and data that most cells never need.

Every answer is a JavaScript expression, and depends on nothing but the question.
"""

import hashlib
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo, available_timezones

from turnwheel.plumbing.jsontext import dumps

MAX_QUESTION_BYTES = 200

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def source(path: str) -> bytes:
    return (files(__package__) / path).read_bytes()


def answer(question: str) -> bytes:
    """`null` for what is not known. Never raises, since it runs in the middle of a cell's code."""
    match question.split(" "):
        case ["library", name] if name in _shelf("library"):
            return b'"use strict"; (%b)' % _shelf("library")[name]
        case ["data", name] if name in _shelf("data"):
            return b"(%b)" % _shelf("data")[name]
        case ["zone", name]:
            return dumps(_zones().get(name.lower()))
        case ["offset", name, seconds] if name.lower() in _zones():
            return dumps(_offset_seconds(_zones()[name.lower()], seconds))
    return b"null"


def digest() -> bytes:
    """Changes with anything that a cell might load."""
    return hashlib.sha256(b"".join([*_shelf("library").values(), *_shelf("data").values()])).digest()


@cache
def _shelf(folder: str) -> dict[str, bytes]:
    entries = sorted((files(__package__) / "js" / folder).iterdir(), key=lambda entry: entry.name)
    return {entry.name.rpartition(".")[0]: entry.read_bytes() for entry in entries}


@cache
def _zones() -> dict[str, str]:
    # `localtime` is the worker's own zone, which another worker may not share.
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def _offset_seconds(zone: str, seconds: str) -> float | None:
    try:
        offset = (_EPOCH + timedelta(seconds=int(seconds))).astimezone(ZoneInfo(zone)).utcoffset()
    except (ValueError, OverflowError):
        return None
    return offset.total_seconds() if offset else 0
