"""Settings, each read from the environment variable `TURNWHEEL_<NAME>`."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, Self, TypeVar

from turnwheel.errors import ConfigurationError

T = TypeVar("T")

DAY = 86_400
_LONGEST = 36_500 * DAY
#: A turn's id has two hexadecimal digits for its partition.
_MOST_PARTITIONS = 256


def setting(default: T, parse: Callable[[str], T], *, secret: bool = False) -> T:
    """A field whose variable `parse` reads, raising `ValueError` to say what it must be."""
    return field(default=default, repr=not secret, metadata={"parse": parse})


def count(text: str, least: int = 1) -> int:
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"a whole number, {least} or more")
    return int(text)


def seconds(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?", text) or not 0 < float(text) <= _LONGEST:
        raise ValueError("a number of seconds above 0")
    return float(text)


def switch(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "0", "false", "no"):
        raise ValueError("1 or 0")
    return text.lower() in ("1", "true", "yes")


def _partitions(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MOST_PARTITIONS:
        raise ValueError(f"a whole number from 1 to {_MOST_PARTITIONS}")
    return int(text)


def _key_prefix(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.:-]{1,64}", text):
        raise ValueError("up to 64 letters, digits and characters of _.:-")
    return text


def milliseconds(duration: float) -> int:
    return math.ceil(duration * 1000)


@dataclass(frozen=True)
class Settings:
    """What clients and workers both need."""

    redis_url: str = setting("redis://localhost:6379/0", str, secret=True)
    #: For a URL without one, where the password cannot be percent-encoded into it.
    redis_password: str | None = setting(None, str, secret=True)
    prefix: str = setting("turnwheel", _key_prefix)
    #: How many replicas must confirm a write. By default, all that Redis is seen to have.
    redis_replicas: int | None = setting(None, lambda text: count(text, least=0))
    #: Over how many partitions a cluster's tenants are spread. It is fixed when the store is made.
    partitions: int = setting(1, _partitions)
    catalog: Path | None = setting(None, Path)

    # The fleet's policy. The store keeps it, so these count only where `given` names them.
    turn_retention_seconds: float = setting(7.0 * DAY, seconds)
    session_retention_seconds: float = setting(30.0 * DAY, seconds)
    max_backlog: int = setting(250_000, count)

    #: The names of the settings that someone has set. The others have their defaults.
    given: frozenset[str] = frozenset()

    @classmethod
    def variables(cls) -> list[Field[Any]]:
        return [each for each in fields(cls) if "parse" in each.metadata]

    @classmethod
    def from_environ(cls, environ: Mapping[str, str] = os.environ, **given: Any) -> Self:
        """`given` values win over the environment, unless they are `None`. An empty variable is unset."""
        values = {}
        for each in cls.variables():
            variable = f"TURNWHEEL_{each.name.upper()}"
            value = given.get(each.name)
            text = environ.get(variable, "").strip() if value is None else str(value)
            if text:
                try:
                    values[each.name] = each.metadata["parse"](text)
                except ValueError as error:
                    name = variable if value is None else each.name
                    shown = f", not {text!r:.80}" if each.repr else ""
                    raise ConfigurationError(f"{name} must be {error}{shown}.") from None
        return cls(**values, given=frozenset(values))

    def policy(self, *, replacing: bool) -> dict[str, dict[str, int]]:
        """For the store, where a value only fills a gap, unless it was given and this is `replacing`."""
        policy: dict[str, dict[str, int]] = {"given": {}, "defaults": {}}
        for name, value in self._policy_values().items():
            policy["given" if replacing and name in self.given else "defaults"][
                name.removesuffix("_seconds")
            ] = value
        return policy

    def _policy_values(self) -> dict[str, int]:
        return {
            "turn_retention_seconds": milliseconds(self.turn_retention_seconds),
            "session_retention_seconds": milliseconds(self.session_retention_seconds),
            "max_backlog": self.max_backlog,
        }
