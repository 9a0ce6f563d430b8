"""The one index that all of the archive's listings read.

A term is something that a filter can ask for, such as a tenant or a label. A facet is a list of the turns,
or the unknown calls, that have one term. Each entry carries a Bloom filter of all its turn's terms. So
however many terms a filter has, it reads the index of one facet in order, and touches little else.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.store.archive.rows import text

#: The term that everything has.
ANY = ""
#: What a facet lists, if not the turns with some status.
UNKNOWN_CALLS = "unknown calls"
SIGNATURE = ("bits_1", "bits_2", "bits_3", "bits_4")

_WORDS = {
    "tenant": "tenant",
    "agent": "agent",
    "model": "model",
    "stop_reason": "reason",
    "error_code": "reason",
    "reason": "reason",
    "session_scope": "session",
}


def terms_of(described: Mapping[Any, Any]) -> set[str]:
    """Of a turn's row, or of a filter."""
    labels = (f"label {len(name)} {name}{value}" for name, value in (described.get("labels") or {}).items())
    others = (f"{word} {described[name]}" for name, word in _WORDS.items() if described.get(name))
    return {text(term) for term in (*labels, *others)}


def facet(partition: int, listed: str, order: str, term: str) -> int:
    """`listed` is a status, or `UNKNOWN_CALLS`. `order` is as in lua/lib/listings.lua."""
    return _digest(f"{partition} {listed} {order} {term}")


def signature(terms: Iterable[str]) -> dict[str, int]:
    """Each term sets one bit in each column."""
    columns = dict.fromkeys(SIGNATURE, 0)
    for digest in map(_digest, terms):
        for name in SIGNATURE:
            digest, bit = divmod(digest, 63)
            columns[name] |= 1 << bit
    return columns


class Entries:
    """The rows for one turn."""

    def __init__(self, turn: JsonObject) -> None:
        self._turn = turn
        self._terms = terms_of(turn)
        self._shared = {"turn_id": turn["id"], "ended_place": turn["ended_place"], **signature(self._terms)}

    def of_turn(self, place: int, session_place: int) -> Iterator[JsonObject]:
        status, session = self._turn["status"], terms_of({"session_scope": self._turn["session_scope"]})
        yield from self._rows(status, "place", {ANY, *self._terms} - session, place)
        yield from self._rows(status, "ended_place", [ANY], self._turn["ended_place"])
        if session_place:
            yield from self._rows(status, "session_place", session, session_place)

    def of_unknown_call(self, suffix: str, place: int) -> Iterator[JsonObject]:
        terms = self._terms - terms_of(
            {name: self._turn[name] for name in ("model", "stop_reason", "error_code")}
        )
        return self._rows(UNKNOWN_CALLS, "place", [ANY, *terms], place, suffix)

    def _rows(
        self, listed: str, order: str, terms: Iterable[str], place: int, suffix: str = ""
    ) -> Iterator[JsonObject]:
        for term in terms:
            number = facet(self._turn["partition_number"], listed, order, term)
            yield {"facet": number, "place": place, "suffix": suffix, **self._shared}


@lru_cache(1024)
def _digest(words: str) -> int:
    return int.from_bytes(hashlib.blake2b(words.encode(), digest_size=8).digest(), signed=True)
