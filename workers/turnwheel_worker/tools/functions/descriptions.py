"""The words that people put beside a parameter: in its hint, or in the function's docstring."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from typing_extensions import Doc

_GOOGLE_TITLE = re.compile(r"(?i)(?:keyword |other |optional )?(?:args|arguments|kwargs|param(?:eter)?s):")
_GOOGLE_ENTRY = re.compile(r"(?:[-*] )?[`*]*(?P<name>\w+)[`*]*(?: *\(.*?\))? *:(?P<text>.*)")


def description_in(hint: Any) -> str | None:
    """A `Field`'s description, or the text in `Annotated[int, "In cents"]`, even in a union or a list."""
    own = hint.__metadata__ if get_origin(hint) is Annotated else ()
    if described := [note.description for note in own if isinstance(note, FieldInfo) and note.description]:
        return described[-1]
    texts = [note.documentation if isinstance(note, Doc) else note for note in _notes(hint)]
    return " ".join(dict.fromkeys(text.strip() for text in texts if isinstance(text, str))) or None


def _notes(hint: Any) -> Iterator[Any]:
    if get_origin(hint) is Annotated:
        yield from hint.__metadata__
        yield from _notes(hint.__origin__)
    elif get_origin(hint) is not Literal:
        for argument in get_args(hint):
            yield from _notes(argument)


def documented_parameters(docstring: str) -> dict[str, str]:
    """By name, from a Google, NumPy or Sphinx docstring."""
    if "\n" not in docstring and ":" not in docstring:
        return {}
    from docstring_parser import ParseError, numpydoc, rest

    found = _google_entries(docstring)
    for parse in (numpydoc.parse, rest.parse):
        with suppress(ParseError):
            for parameter in parse(docstring).params:
                for name in re.findall(r"\w+", parameter.arg_name):
                    found[name] = found.get(name) or parameter.description or ""
    return {name: " ".join(text.split()) for name, text in found.items()}


def _google_entries(docstring: str) -> dict[str, str]:
    """Read here, since `docstring_parser` gives up a whole section for one bullet or one stray line."""
    found: dict[str, str] = {}
    in_section, margin, name = False, None, None
    for line in filter(str.strip, docstring.splitlines()):
        text, indent = line.strip(), len(line) - len(line.lstrip())
        entry = _GOOGLE_ENTRY.fullmatch(text)
        if _GOOGLE_TITLE.fullmatch(text):
            in_section, margin, name = True, None, None
        elif not in_section:
            continue
        elif margin is not None and indent > margin and name:
            found[name] += f" {text}"
        elif (margin is not None and indent < margin) or (text.endswith(":") and text.istitle()):
            in_section = False
        elif entry:
            margin, name = indent, entry["name"]
            found.setdefault(name, entry["text"])
    return found
