"""JSON that a person wrote. What Python would let through or drop in silence is a `ValueError`."""

import json
from collections import Counter
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.fields import brief


class StrictDecoder(json.JSONDecoder):
    def __init__(self, *, exact: bool = False) -> None:
        """`exact` is for what must take effect as it was typed, so that no number may be rounded."""
        super().__init__(
            object_pairs_hook=_without_duplicates,
            parse_constant=_refuse_constant,
            parse_float=_unrounded if exact else None,
        )

    def raw_decode(self, s: str, idx: int = 0) -> tuple[Any, int]:
        try:
            return super().raw_decode(s, idx)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> JsonObject:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(repeated, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the key {brief(repeated)} is given more than once")
    return fields


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _unrounded(typed: str) -> float:
    number = float(typed)
    with suppress(InvalidOperation):
        if Decimal(typed) == Decimal(repr(number)):
            return number
    raise ValueError(f"the number {brief(typed)} would become {number!r}")
