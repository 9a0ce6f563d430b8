"""What else a value may stand for, as models write values: JSON in a string, "yes", an id as a number."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from turnwheel.schemas.fields import plain_json
from turnwheel.schemas.shapes import Shape

# No separators: "1,500" is one number in England and another in Germany.
_NUMBER = re.compile(r"[+-]?([0-9]{1,400}\.?[0-9]{0,400}|\.[0-9]{1,400})([eE][+-]?[0-9]{1,3})?")
_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
_FENCE = "```"
_LONGEST_PYTHON_LITERAL = 20_000
#: A text with any of these may be several items, or a list that was cut short.
_NOT_ONE_ITEM = re.compile(r"[\s,;|\[\]{}]|^$")


def other_readings(value: Any, shapes: Sequence[Shape]) -> Iterator[Any]:
    """The most literal first."""
    if isinstance(value, str):
        text = value.strip()
        with suppress(ValueError):
            yield written_in(text)
        if text.lower() in _TRUTH:
            yield _TRUTH[text.lower()]
        choices = {each for shape in shapes for each in shape.choices or () if isinstance(each, str)}
        if len(alike := [each for each in choices if each.casefold() == text.casefold()]) == 1:
            yield alike[0]
    elif type(value) is int and abs(value) < 2**53:
        # A larger one may have been through a float. A fraction loses digits too: 1.10 arrives as 1.1.
        as_text, as_truth = str(value), _TRUTH.get(str(value))
        readings = [each for each in (as_text, as_truth) if any(shape.takes(each) for shape in shapes)]
        if len(readings := [each for each in readings if each is not None]) == 1:
            yield readings[0]
    if any(_is_a_lone_item(value, shape) for shape in shapes):
        yield [value]


def exact_number(text: str) -> int | float:
    """Raises `ValueError` unless the text is a number that JSON can carry without rounding it."""
    if _NUMBER.fullmatch(text):
        number = Decimal(text)
        if number == number.to_integral_value():
            return int(number)
        if Decimal(repr(float(number))) == number:
            return float(number)
    raise ValueError(text)


def written_in(text: str) -> Any:
    """The value that a text spells out in JSON or in Python. Raises `ValueError` if there is none."""
    text = text.strip()
    if text.startswith(_FENCE) and text.endswith(_FENCE):
        text = text[len(_FENCE) : -len(_FENCE)].removeprefix("json").strip()
    if text in ("null", "None"):
        return None
    if not text.startswith(("[", "{")):
        return exact_number(text)
    try:
        try:
            return plain_json(json.loads(text, strict=False, parse_float=_number_or_digits))
        except ValueError:
            if not _is_plain_python(text):
                raise
            return plain_json(ast.literal_eval(text))
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(text) from error


def _is_plain_python(text: str) -> bool:
    """Python would round a long fraction, join strings that lack a comma, and read `\\` and `#` its way."""
    if len(text) > _LONGEST_PYTHON_LITERAL or "\\" in text:
        return False
    return not re.search(r"[0-9.]{17}|'\s*'|#", re.sub(r"'[^']*'|\"[^\"]*\"", "'", text))


def _number_or_digits(literal: str) -> float | str:
    try:
        number = exact_number(literal)
    except ValueError:
        return literal
    # As an integer, the version 3.0 would be read as the text "3".
    return float(number) if abs(number) < 2**53 else number


def _is_a_lone_item(value: Any, shape: Shape) -> bool:
    if value is None or isinstance(value, list) or shape.positions or not shape.takes([]):
        return False
    items = [item for item in shape.item(0) if item.takes(value) and (item.types or item.choices)]
    if isinstance(value, dict):
        return bool(value) and any(value.keys() <= item.properties for item in items)
    may_be_several = isinstance(value, str) and _NOT_ONE_ITEM.search(value)
    return any(item.choices or not may_be_several for item in items) and value not in ("null", "None")
