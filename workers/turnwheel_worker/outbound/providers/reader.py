"""What the stream formats share: checked JSON, deltas and tool arguments."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, ClassVar

from turnwheel.plumbing.jsontext import JsonObject, dumps, loads, well_formed
from turnwheel.schemas.spellings import written_in
from turnwheel.usage import Usage
from turnwheel_worker.outbound.providers.exchange import DeltaKind, ModelResponse, ProviderError
from turnwheel_worker.outbound.providers.failures import bad_response
from turnwheel_worker.outbound.providers.messages import Call
from turnwheel_worker.outbound.providers.sse import Event

#: What walking JSON of an unexpected shape raises.
MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)

MAX_ARGUMENT_DEPTH = 64

_UNNAMED = (b"", b"message")
_NOTHING = (b"", b"[DONE]", b"null")


class StreamReader(ABC):
    """Builds one response from its events.

    A field that is missing or null is taken as empty. Otherwise subclasses index freely: a wrong shape is a
    bad response.
    """

    #: Events with any other name are skipped unparsed.
    event_names: ClassVar[frozenset[bytes]] = frozenset()
    #: The data of the terminal event, where that is no JSON.
    last_data: ClassVar[bytes | None] = None

    def __init__(self, provider: str, requested_model: str) -> None:
        self.provider = provider
        self.requested_model = requested_model
        self.model = requested_model
        self.usage = Usage()
        #: The terminal event has arrived, so the rest of the stream holds nothing.
        self.ended = False
        #: A delta has been taken, so the request cannot be made again unnoticed.
        self.has_begun = False
        self._deltas: list[tuple[DeltaKind, list[str]]] = []
        self._half_pairs: dict[DeltaKind, str] = {}

    @abstractmethod
    def _take(self, event: JsonObject, kind: str) -> None: ...

    @abstractmethod
    def _response(self) -> ModelResponse: ...

    def continuation(self) -> JsonObject | None:
        """Fields to add to the same request, when the response goes on in another stream."""
        return None

    def feed(self, events: Iterable[Event]) -> None:
        try:
            for name, data in events:
                if (name in self.event_names or name in _UNNAMED) and data not in _NOTHING:
                    if self.ended:
                        self._take_late(data)
                    else:
                        event = parse(data)
                        self._take(event, event.get("type") or name.decode())
                elif data == self.last_data:
                    self.ended = True
            self._after_events()
        except MISSHAPEN as error:
            raise misshapen(error) from None

    def take_deltas(self) -> list[tuple[DeltaKind, str]]:
        """Those fed since the last call, with neighbours of one kind joined."""
        runs, self._deltas = self._deltas, []
        self.has_begun = self.has_begun or bool(runs)
        try:
            return [(kind, text) for kind, pieces in runs if (text := self._joined(kind, pieces))]
        except TypeError as error:
            raise misshapen(error) from None

    def finish(self) -> ModelResponse:
        try:
            return self._response()
        except MISSHAPEN as error:
            raise misshapen(error) from None

    def _take_late(self, data: bytes) -> None:  # noqa: B027
        """An event after the terminal one."""

    def _after_events(self) -> None:  # noqa: B027
        """For what is too slow to work out after each one."""

    def _emit(self, kind: DeltaKind, text: Any) -> None:
        if not text:
            return
        if self._deltas and self._deltas[-1][0] == kind:
            self._deltas[-1][1].append(text)
        else:
            self._deltas.append((kind, [text]))

    def _joined(self, kind: DeltaKind, pieces: list[str]) -> str:
        text = self._half_pairs.pop(kind, "") + "".join(pieces)
        if text.isascii():
            return text
        if "\ud800" <= text[-1] <= "\udbff":  # Its other half may open the next delta.
            text, self._half_pairs[kind] = text[:-1], text[-1]
        return well_formed(text)

    def _note_model(self, name: Any) -> None:
        if name and name != self.model:
            self.model = well_formed(as_text(name))


def misshapen(error: Exception) -> ProviderError:
    return bad_response(f"the response has an unexpected shape ({type(error).__name__}: {error})")


def cut_short() -> ProviderError:
    return bad_response("the stream ended before the response did")


def parse(text: bytes | str) -> Any:
    try:
        return loads(text)
    except (ValueError, TypeError):
        # The fast parser refuses half a surrogate pair, which a delta may end on.
        return json.loads(text)


def storable(value: Any) -> Any:
    """The value as it will come back from Redis, with no lone surrogates."""
    return loads(dumps(value))


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, not {type(value).__name__}")
    return value


def count(source: JsonObject | None, field: str) -> int:
    """A usage figure, which providers leave out or set to null when it is zero."""
    value = (source or {}).get(field) or 0
    # Proxies turn some into 12.0 or "12".
    if not 0 <= (number := int(value)) < 2**40 or number != float(value):
        raise ValueError(f"{field} is not a count")
    return number


def without_nulls(fields: JsonObject | None) -> JsonObject:
    """Proxies write out the fields that a provider leaves unset, which it may refuse in history."""
    return {name: value for name, value in (fields or {}).items() if value is not None}


def citation(url: Any, title: Any = None, cited_text: Any = None) -> JsonObject:
    fields = {"url": url, "title": title, "cited_text": cited_text}
    return {name: well_formed(as_text(value)) for name, value in fields.items() if value}


def distinct(citations: Iterable[JsonObject]) -> tuple[JsonObject, ...]:
    return tuple({tuple(each.items()): each for each in citations if "url" in each}.values())


def make_call(name: Any, provider_id: Any, arguments: str, *, truncated: bool = False) -> Call:
    """A call, marked malformed unless its arguments spell out a whole object. Nothing is completed."""
    name = as_text(name)
    if provider_id is not None:
        provider_id = as_text(provider_id)
    try:
        value, text = _parse_arguments(arguments)
        has_floats = _count_floats(value, MAX_ARGUMENT_DEPTH)
    except (ValueError, RecursionError):
        value = None
    if truncated or not isinstance(value, dict):
        return Call(name, {}, provider_id, malformed=well_formed(arguments))
    if has_floats and (unrounded := json.loads(text, parse_float=_float_or_digits)) != value:
        return Call(name, storable(value), provider_id, unrounded=storable(unrounded))
    return Call(name, storable(value), provider_id)


def spells_an_object(arguments: str) -> bool:
    try:
        return isinstance(loads(arguments), dict)
    except (TypeError, ValueError):
        return False


def _parse_arguments(arguments: str) -> tuple[Any, str]:
    """The value, and the same in JSON, which is not how every model wrote it."""
    text = arguments.strip() or "{}"
    try:
        value = parse(text)
    except ValueError:
        value = text
    if isinstance(value, str):
        value = written_in(value)
        return value, json.dumps(value)
    return {} if value is None else value, text


def _count_floats(value: Any, levels: int) -> int:
    """Raises `ValueError` for a value that is nested too deeply, or holds an infinity."""
    if isinstance(value, dict | list):
        if not levels:
            raise ValueError("nested too deeply")
        members = value.values() if isinstance(value, dict) else value
        return sum([_count_floats(member, levels - 1) for member in members])
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("not a finite number")
    return isinstance(value, float)


def _float_or_digits(literal: str) -> float | str:
    number = float(literal)
    with suppress(InvalidOperation):  # An exponent beyond even a Decimal's range.
        if Decimal(repr(number)) == Decimal(literal):
            return number
    return literal
