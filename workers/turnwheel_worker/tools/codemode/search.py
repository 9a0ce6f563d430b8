"""`tool_search`: BM25 over tools' names, descriptions and parameter names."""

import heapq
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.tools.spec import ToolSpec

DEFAULT_LIMIT = 8
MAX_LIMIT = 50
MAX_QUERY_CHARS = 1000

_SATURATION = 1.2
_LENGTH_WEIGHT = 0.75
_NAME_WEIGHT = 3

#: Thai, Lao, kana, Han and Hangul, where spaces do not mark off the words that people search for.
_UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+)")
#: Over a letter for each character's class: an acronym, a word, or digits.
_WORD_SHAPE = re.compile(r"U+(?!l)|U?l+|d+")
_SHAPES = {"Lu": "U", "Lt": "U", "Ll": "l", "Lm": "l", "Lo": "l", "Mn": "l", "Mc": "l", "Nd": "d"}
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLURAL = re.compile(r"(?<=[a-z]{2})(?:(?<=ch|sh|ss|.x)es|(?<![su])s)$")


class ToolIndex:
    """Immutable, so threads may share it."""

    def __init__(self, specs: Iterable[ToolSpec]) -> None:
        self._specs = list(specs)
        self._positions = {spec.name: position for position, spec in enumerate(self._specs)}
        documents = [Counter(_document(spec)) for spec in self._specs]
        mean_length = sum(document.total() for document in documents) / max(len(documents), 1) or 1
        self._postings: dict[str, list[tuple[int, float]]] = {}
        for position, document in enumerate(documents):
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * document.total() / mean_length)
            for term, count in document.items():
                self._postings.setdefault(term, []).append((position, count / (count + damping)))

    def search(self, query: str, limit: int = DEFAULT_LIMIT) -> list[JsonObject]:
        """The definitions that match best, first the tool whose exact name is the query."""
        query = query[:MAX_QUERY_CHARS].strip()
        scores: defaultdict[int, float] = defaultdict(float)
        for term in dict.fromkeys(_terms(query)):
            postings = self._postings.get(term, [])
            # This form stays positive, so a term that most tools share still matches.
            rarity = math.log(1 + (len(self._specs) - len(postings) + 0.5) / (len(postings) + 0.5))
            for position, weight in postings:
                scores[position] += rarity * weight
        if query in self._positions:
            scores[self._positions[query]] = math.inf
        best = heapq.nsmallest(min(int(limit), MAX_LIMIT), scores, key=lambda at: (-scores[at], at))
        return [describe(self._specs[position]) for position in best]


def describe(spec: ToolSpec) -> JsonObject:
    """A tool as search results and `ALL_TOOLS` show it."""
    return {"name": spec.name, "description": spec.description, "parameters": spec.parameters}


def _document(spec: ToolSpec) -> list[str]:
    properties = spec.parameters.get("properties")
    parameters = " ".join(properties) if isinstance(properties, dict) else ""
    return _terms(spec.name) * _NAME_WEIGHT + _terms(f"{spec.description} {parameters}")


def _terms(text: str) -> list[str]:
    chunks = unicodedata.normalize("NFKC", text).split()
    return [term for chunk in chunks for term in _chunk_terms(chunk[:MAX_QUERY_CHARS])]


@lru_cache(maxsize=8192)
def _chunk_terms(chunk: str) -> tuple[str, ...]:
    terms: list[str] = []
    for position, run in enumerate(_UNSPACED.split(chunk)):
        if position % 2:
            terms += [*run, *(run[i : i + 2] for i in range(len(run) - 1))]
        else:
            terms += map(_fold, _words(run))
    return tuple(terms)


def _words(text: str) -> Iterator[str]:
    """`getHTTPStatus` gives its three words and itself, so that `github` finds `GitHub`."""
    shape = "".join(_SHAPES.get(unicodedata.category(character), " ") for character in text)
    for whole in re.finditer(r"\S+", shape):
        parts = [text[part.start() : part.end()] for part in _WORD_SHAPE.finditer(shape, *whole.span())]
        yield from parts
        if len(parts) > 1:
            yield "".join(parts)


def _fold(word: str) -> str:
    """Drop case, accents and English plurals."""
    word = _ACCENTS.sub("", unicodedata.normalize("NFD", word.casefold()))
    return word[:-3] + "y" if len(word) > 4 and word.endswith("ies") else _PLURAL.sub("", word)
