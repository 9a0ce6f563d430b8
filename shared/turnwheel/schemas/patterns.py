"""Regular expressions from schemas, run in linear time or else under a time limit."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

from pydantic_core import SchemaError, SchemaValidator, core_schema

_ASCII_CLASSES = {r"\w": "[[:word:]]", r"\W": "[[:^word:]]", r"\d": "[[:digit:]]", r"\D": "[[:^digit:]]"}
_BACKTRACKING_SECONDS = 0.25
_MAX_UNROLLED_SIZE = 50_000
_TOKEN = re.compile(r"\{(\d+)(?:,\d*)?\}|\[(?:\\.|[^\]\\])*+\]?|\\.|.", re.DOTALL)


# Few, because one compiled pattern can take 10 MB.
@lru_cache(maxsize=64)
def matcher(pattern: str) -> Callable[[str], bool]:
    """Compile a test of whether a pattern occurs in a text. Raises `ValueError` with the engine's reason."""
    try:
        schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
        return SchemaValidator(schema).isinstance_python
    except SchemaError as error:
        reason = str(error).rpartition("error: ")[2].rpartition("Error: ")[2]
    # The engine's `\w` covers all of Unicode, which puts even `\w{1,255}` over its size limit. JSON Schema's
    # `\w` is ASCII, and that fits.
    narrowed = re.sub(r"\\.", lambda escape: _ASCII_CLASSES.get(escape[0], escape[0]), pattern)
    if "size limit" in reason and narrowed != pattern:
        return matcher(narrowed)
    raise ValueError(reason)


@lru_cache(maxsize=64)
def full_matcher(pattern: str) -> Callable[[str], object]:
    """As `matcher`, with the look-around and backreferences that full JSON Schema allows.

    Those need an engine that backtracks, so the test may raise `TimeoutError`.
    """
    with suppress(ValueError):
        return matcher(pattern)
    if _unrolled_size(pattern) > _MAX_UNROLLED_SIZE:
        raise ValueError("it repeats too much; use `minLength` and `maxLength` for long repeats")
    import regex

    try:
        # Unlike `re`, it lets go of the GIL and can be given a time limit.
        return partial(regex.compile(pattern).search, timeout=_BACKTRACKING_SECONDS)
    except regex.error as error:
        raise ValueError(str(error)) from None


def _unrolled_size(pattern: str) -> int:
    """`regex` compiles a copy for each required repeat, so `((a{300}){300}){300}` would take gigabytes."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append(0)
            continue
        if token[1] or token[0] == "+":
            last *= int(token[1] or 1)
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
        groups[-1] += last
        if last > _MAX_UNROLLED_SIZE:
            break
    return sum(groups)
