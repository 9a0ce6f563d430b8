"""The string formats that Pydantic classes are made of, each read as Pydantic reads it."""

import ipaddress
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pydantic_core import SchemaValidator, core_schema, to_jsonable_python

from turnwheel.plumbing.jsontext import dumps

_UUIDS: tuple[Any, ...] = (1, 3, 4, 5, 6, 7, 8)
#: Any number but a Unix time of this century, in seconds or milliseconds.
_NO_TIMESTAMP = re.compile(r"[+-]?(?!(?:[0-9]{10}|[0-9]{13})(?![0-9]))[0-9]+(?:\.[0-9]*)?")

_VALIDATORS = {
    name: SchemaValidator(schema)
    for name, schema in {
        "date": core_schema.date_schema(),
        "time": core_schema.time_schema(),
        "date-time": core_schema.datetime_schema(),
        "duration": core_schema.timedelta_schema(),
        "uri": core_schema.url_schema(),
        "uuid": core_schema.uuid_schema(),
        **{f"uuid{version}": core_schema.uuid_schema(version=version) for version in _UUIDS},
    }.items()
}


def usual_spelling(format: str, text: str) -> str:
    """The same for all the texts that Pydantic reads as one value. Raises `ValueError` if it reads none."""
    if format not in _VALIDATORS or format == "uri":  # A tool may tell apart URLs that Pydantic does not.
        raise ValueError(format)
    meant = _VALIDATORS[format].validate_json(dumps(text))
    return str(
        to_jsonable_python(meant.astimezone(UTC) if isinstance(meant, datetime) and meant.tzinfo else meant)
    )


def would_be_misread(format: str | None, text: str) -> bool:
    """Pydantic takes "20270102" or "2027" for the seconds since 1970."""
    return format in ("date", "date-time") and bool(_NO_TIMESTAMP.fullmatch(text))


def _strictly(format: str, text: str) -> object:
    if would_be_misread(format, text):
        raise ValueError(text)
    return _VALIDATORS[format].validate_json(dumps(text), strict=True)


def _email(text: str) -> str:
    if not re.fullmatch(r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+", text):
        raise ValueError("not an email address")
    return text


#: Each gives the value that a text stands for, or raises `ValueError`.
FORMATS: dict[str, Callable[[str], object]] = {
    **{name: partial(_strictly, name) for name in _VALIDATORS},
    "email": _email,
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "ipvanyaddress": ipaddress.ip_address,
    "ipv4network": ipaddress.IPv4Network,
    "ipv6network": ipaddress.IPv6Network,
    "ipvanynetwork": ipaddress.ip_network,
}
