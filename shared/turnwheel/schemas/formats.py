"""The string formats that Pydantic classes are made of, each read as Pydantic reads it."""

import ipaddress
import re
from collections.abc import Callable
from typing import Any

from pydantic_core import CoreSchema, SchemaValidator, core_schema

from turnwheel.plumbing.jsontext import dumps

_UUIDS: tuple[Any, ...] = (1, 3, 4, 5, 6, 7, 8)


def _read_as(schema: CoreSchema) -> Callable[[str], object]:
    validator = SchemaValidator(schema)
    return lambda text: validator.validate_json(dumps(text), strict=True)


def _email(text: str) -> str:
    if not re.fullmatch(r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+", text):
        raise ValueError("not an email address")
    return text


#: Each gives the value that a text stands for, or raises `ValueError`.
FORMATS: dict[str, Callable[[str], object]] = {
    "date": _read_as(core_schema.date_schema()),
    "time": _read_as(core_schema.time_schema()),
    "date-time": _read_as(core_schema.datetime_schema()),
    "duration": _read_as(core_schema.timedelta_schema()),
    "uri": _read_as(core_schema.url_schema()),
    "uuid": _read_as(core_schema.uuid_schema()),
    **{f"uuid{version}": _read_as(core_schema.uuid_schema(version=version)) for version in _UUIDS},
    "email": _email,
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "ipvanyaddress": ipaddress.ip_address,
    "ipv4network": ipaddress.IPv4Network,
    "ipv6network": ipaddress.IPv6Network,
    "ipvanynetwork": ipaddress.ip_network,
}
