"""The command behind `search_files`. It runs in the sandbox, where a slow pattern can be killed."""

import os
import re
from functools import cache
from importlib.resources import files

from turnwheel_worker.tools.base import ToolError

# So that `$` matches before a carriage return.
_ANY_LINE_ENDING = "(*ANYCRLF)(?m)"
_ANCHOR_AT_START = re.compile(r"^(\(\?[a-z]+\))?\^(?![*+?{])")


def search_command(pattern: str, path: str, glob: str) -> list[str]:
    glob = glob.removeprefix("**/") or "*"
    # grep would take these literally, and find nothing.
    if "/" in glob or "{" in glob:
        raise ToolError("glob matches a file's name, with *, ? and [...] only. Put directories in path.")
    past_byte_order_mark = _ANCHOR_AT_START.sub("\\g<0>\ufeff?", pattern)
    # A character that Windows-1252 lacks becomes a byte that it leaves unused.
    in_bytes = b"".join(character.encode("cp1252", "ignore") or b"\x81" for character in pattern)
    patterns = (_ANY_LINE_ENDING + each for each in (past_byte_order_mark, os.fsdecode(in_bytes)))
    guessed = "" if pattern.isascii() else "guessed"
    return ["bash", "-c", _script(), "search_files", path, glob, *patterns, guessed]


@cache
def _script() -> str:
    return files(__package__).joinpath("search.sh").read_text(encoding="utf-8")
