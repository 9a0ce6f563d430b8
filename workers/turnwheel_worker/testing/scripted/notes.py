"""Telling what turnwheel says in the user's role from a turn's input."""

import re

from turnwheel.transcript import prose

_NOTES = (prose.OURS, prose.REVIEW.partition("%s")[0], prose.NO_MORE_SEARCHES)
_FOLDED = prose.FOLDED_CALLS.partition("%s")[0]
_COUNTED = prose.EARLIER_CALLS.partition("%s")[0]


def is_a_note(text: str) -> bool:
    return text.startswith(_NOTES)


def calls_told_of(note: str) -> int:
    """A note that stands for steps has a line for each of their calls, or counts the older ones."""
    if not note.startswith(_FOLDED):
        return 0
    lines = [line for line in note.split("\n") if line.startswith("- ")]
    return sum(
        sum(map(int, re.findall(r" \((\d+)\)", line))) if line.startswith(_COUNTED) else 1 for line in lines
    )
