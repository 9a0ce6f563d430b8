"""The field types that requests are built from. None of them coerces a value to another type."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, TypeAlias

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    PlainSerializer,
    PlainValidator,
    StrictStr,
    WithJsonSchema,
)
from pydantic_core import CoreSchema, PydanticCustomError, PydanticUseDefault, core_schema

from turnwheel.plumbing.jsontext import JsonObject, well_formed

MAX_TEXT_BYTES = 4 * 1024 * 1024
MAX_JSON_DEPTH = 64
MAX_SECONDS = 365 * 86_400
MAX_COUNT = 1_000_000_000
MAX_LABELS = 16
LONGEST_LABEL_NAME = 64
LONGEST_LABEL = 256
# JSON parsers, ours included, refuse integers of more than about 4,300 digits.
_MAX_INTEGER_BITS = 14_000
_DOLLARS = r"^[0-9]{1,9}(\.[0-9]{1,18})?$"

Location: TypeAlias = tuple[str | int, ...]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, serialize_by_alias=True)


def refusal(code: str, reason: str, below: Location = ()) -> PydanticCustomError:
    """A validation error that carries its admission code, and a place inside the field's value."""
    return PydanticCustomError("refused", "{reason}", {"code": code, "below": below, "reason": reason})


def path_of(location: Location) -> str:
    """Spell a location as in `input[1].source`, quoting keys that would be ambiguous."""
    steps = (
        f".{step}" if isinstance(step, str) and re.fullmatch(r"[\w$-]{1,64}", step) else f"[{brief(step)}]"
        for step in location
    )
    return "".join(steps).removeprefix(".")


def brief(value: str | int) -> str:
    """Quote a caller's value for a message: short, and on one line."""
    return repr(value[:64] + "…" if isinstance(value, str) and len(value) > 64 else value)


def clean_text(text: str) -> str:
    return text if text.isascii() else well_formed(text)


class NoneIsDefault:
    """Marks a field whose default is not `None`, so that an explicit `None` still means omitted."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(cls._present, handler(source))

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonObject:
        return {"anyOf": [handler(schema), {"type": "null"}]}

    @staticmethod
    def _present(value: Any) -> Any:
        if value is None:
            raise PydanticUseDefault
        return value


class _JsonCopier:
    """Copies JSON data under a budget, so that cycles and endlessly shared values end in a refusal."""

    def __init__(self) -> None:
        self._budget = MAX_TEXT_BYTES
        self._location: list[str | int] = []

    def copy(self, value: Any) -> Any:
        self._budget -= 1 + len(value) if isinstance(value, str) else 1
        if self._budget < 0:
            raise refusal("limit_exceeded", "a request holds at most 4 MiB of text")
        if isinstance(value, str):
            return clean_text(str.__str__(value))
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int):
            if value.bit_length() > _MAX_INTEGER_BITS:
                raise self._refusal("limit_exceeded", "the integer is too large for JSON")
            return int(value)
        if isinstance(value, float):
            if not math.isfinite(value):
                raise self._refusal("invalid_value", "JSON has no NaN or infinity")
            return float(value)
        if not isinstance(value, list | tuple | Mapping):
            raise self._refusal("invalid_value", f"{type(value).__name__} is not a JSON type")
        if len(self._location) == MAX_JSON_DEPTH:
            raise refusal("limit_exceeded", f"JSON is nested at most {MAX_JSON_DEPTH} deep")
        if not isinstance(value, Mapping):
            return [self._member(index, item) for index, item in enumerate(value)]
        if not all(isinstance(key, str) for key in value):
            raise self._refusal("invalid_value", "the keys of a JSON object are strings")
        return {self.copy(key): self._member(key, item) for key, item in value.items()}

    def _member(self, step: str | int, value: Any) -> Any:
        self._location.append(step)
        copied = self.copy(value)
        self._location.pop()
        return copied

    def _refusal(self, code: str, reason: str) -> PydanticCustomError:
        return refusal(code, reason, tuple(self._location))


def plain_json(value: Any) -> Any:
    """A copy made of plain JSON types, within the bounds on requests, or else a `refusal`."""
    return _JsonCopier().copy(value)


def _json_object(value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise refusal("invalid_value", "must be a JSON object")
    return plain_json(value)


def _ordered(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        raise refusal("invalid_value", "must be a list")
    return value


def _dollars(value: Any) -> Decimal:
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        # Through `str`, so that 0.1 is a tenth and not the nearest binary fraction.
        number = Decimal(str(value) if isinstance(value, float) else value)
        if number.is_finite() and abs(number.adjusted()) < 20:
            value = f"{number:.18f}" if isinstance(value, float) else f"{number:f}"
    if not isinstance(value, str) or not re.fullmatch(_DOLLARS, value):
        raise refusal("invalid_value", 'must be an amount of dollars under a billion, such as 0.25 or "0.25"')
    return Decimal(value.rstrip("0").rstrip(".") if "." in value else value)


def _labels(value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        raise refusal("invalid_value", "must be an object of names and values")
    if len(value) > MAX_LABELS:
        raise refusal("limit_exceeded", f"must have at most {MAX_LABELS} items")
    for name, text in value.items():
        if not (name and name.isprintable() and "=" not in name):
            raise refusal("invalid_value", "a label's name must be printable text without '='", (name,))
        if not (isinstance(text, str) and text.isprintable()):
            raise refusal("invalid_value", "must be a string of printable characters", (name,))
        if len(name) > LONGEST_LABEL_NAME or len(text) > LONGEST_LABEL:
            reason = f"a name has at most {LONGEST_LABEL_NAME} characters, and a value {LONGEST_LABEL}"
            raise refusal("limit_exceeded", reason, (name,))
    # Sorted, so that their order makes no difference to a repeated request.
    return {str.__str__(name): str.__str__(text) for name, text in sorted(value.items())}


Ordered = BeforeValidator(_ordered)

Text: TypeAlias = Annotated[StrictStr, AfterValidator(clean_text)]


def _moment(value: Any) -> datetime:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        if isinstance(moment, datetime) and moment.utcoffset() is not None:
            return moment.astimezone(UTC)
    raise refusal("invalid_value", "must be a time with its zone, as in 2027-01-31T09:30:00Z")


Moment: TypeAlias = Annotated[datetime, BeforeValidator(_moment)]
# The length check encodes the string, which refuses lone surrogates: repairing them would merge two ids.
Identifier: TypeAlias = Annotated[StrictStr, Field(min_length=1, max_length=256)]
Count: TypeAlias = Annotated[int, Field(strict=True, ge=1, le=MAX_COUNT)]
Number: TypeAlias = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Seconds: TypeAlias = Annotated[Number, Field(ge=0.001, le=MAX_SECONDS)]
Json: TypeAlias = Annotated[JsonObject, PlainValidator(_json_object, json_schema_input_type=JsonObject)]
Dollars: TypeAlias = Annotated[
    Decimal,
    PlainValidator(_dollars),
    PlainSerializer(lambda amount: f"{amount:f}", return_type=str, when_used="json"),
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "number", "minimum": 0, "exclusiveMaximum": 10**9},
                {"type": "string", "pattern": _DOLLARS},
            ]
        },
        mode="validation",
    ),
]
Labels: TypeAlias = Annotated[
    dict[str, str],
    PlainValidator(_labels),
    WithJsonSchema(
        {
            "type": "object",
            "maxProperties": MAX_LABELS,
            "propertyNames": {"minLength": 1, "maxLength": LONGEST_LABEL_NAME, "pattern": "^[^=]*$"},
            "additionalProperties": {"type": "string", "maxLength": LONGEST_LABEL},
        }
    ),
]
