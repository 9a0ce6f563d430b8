"""Replacing text in a file's bytes, so that its encoding and its line endings stay as they are."""

import re

from turnwheel_worker.tools.base import ToolError
from turnwheel_worker.tools.builtins.files import MAX_FILE_BYTES

_BREAK = re.compile(rb"(\r?\n)")
_CARRIAGE_RETURN = re.compile(rb"(\r)")
_TOO_LARGE = f"The edit would make the file larger than {MAX_FILE_BYTES} bytes."


def is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


def require_text(content: bytes, path: str) -> None:
    if b"\0" in content:
        raise ToolError(
            f"{path!r} is not a text file, or is UTF-16. Use the shell, where iconv converts text."
        )


def replace(content: bytes, old_text: str, new_text: str, path: str, *, every: bool) -> tuple[bytes, int]:
    """Gives the new content and the number of replacements."""
    require_text(content, path)
    if not (old_text + new_text).isascii() and not is_utf8(content):
        raise ToolError(
            f"{path!r} is not UTF-8, and does not say what it is, so old_text and new_text must be ASCII."
            " Edit around the other characters, or use the shell, where iconv converts text."
        )
    old, new = old_text.encode(), new_text.encode()
    old_lines, new_lines = _BREAK.split(old)[::2], _BREAK.split(new)[::2]
    breaks = _BREAK if b"\n" in content else _CARRIAGE_RETURN
    # An edit that changes only line endings means to change them.
    converts = old != new and old_lines == new_lines
    if converts or not breaks.search(content) or len(old_lines) == len(new_lines) == 1:
        count = content.count(old)
        _check_count(count, path, every)
        if len(content) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
            raise ToolError(_TOO_LARGE)
        return content.replace(old, new), count
    return _replace_lines(content, old_lines, new_lines, breaks, path, every)


def _replace_lines(
    content: bytes, old: list[bytes], new: list[bytes], breaks: re.Pattern[bytes], path: str, every: bool
) -> tuple[bytes, int]:
    """A line break in the old text matches any of the file's, and the new text gets those that were there."""
    # Searching a copy with one kind of break takes linear time, which a pattern would not.
    plain, wanted = breaks.sub(b"\n", content), b"\n".join(old)
    count = plain.count(wanted)
    _check_count(count, path, every)
    if len(content) + count * (len(b"\n".join(new)) - len(wanted)) > MAX_FILE_BYTES:
        raise ToolError(_TOO_LARGE)
    endings = breaks.findall(content)
    edited, start, line = bytearray(), 0, 0
    for kept in plain.split(wanted)[:-1]:
        kept_breaks = kept.count(b"\n")
        kept_size = len(kept) - kept_breaks + sum(map(len, endings[line : line + kept_breaks]))
        edited += content[start : start + kept_size]
        line += kept_breaks
        replaced = endings[line : line + len(old) - 1]
        # Where a file mixes endings, a line that is written again as it was keeps its own.
        own, usual = dict(zip(old, replaced, strict=False)), endings[min(line, len(endings) - 1)]
        edited += b"".join(text + own.get(text, usual) for text in new[:-1]) + new[-1]
        start += kept_size + sum(map(len, old)) + sum(map(len, replaced))
        line += len(replaced)
    return bytes(edited) + content[start:], count


def _check_count(count: int, path: str, every: bool) -> None:
    if count == 0:
        raise ToolError(f"old_text does not occur in {path!r}. Spaces and tabs must match exactly.")
    if count > 1 and not every:
        raise ToolError(f"old_text occurs {count} times. Include more around it, or set replace_all.")
