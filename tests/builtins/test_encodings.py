"""Files as other systems save them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnwheel_worker.tools import ToolError
from turnwheel_worker.tools.builtins.editing import replace

MENU = "price list\ncafé 3\nté 2\n"


def save(session, name, content):
    session("list_files")
    (session.directory / name).write_bytes(content)


@pytest.mark.parametrize(
    ("before", "old_text", "new_text", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\nb\n", "a\r\n", "x\r\ny\r\n", b"x\ny\nb\n"),
        (b"a\rb\r", "a\nb", "x\ny", b"x\ry\r"),
        (b"a\nb\r\nc\nd\r\n", "a\nb\nc", "a\nx\nb\nc", b"a\nx\nb\r\nc\nd\r\n"),
        (b"a\r\nb\r\n", "a\r\nb\r\n", "a\nb\n", b"a\nb\n"),
        (b"a", "a", "a\r\nb", b"a\r\nb"),
        (b"\xef\xbb\xbfa\r\n", "a", "\xe9\nb", b"\xef\xbb\xbf\xc3\xa9\r\nb\r\n"),
        (b"caf\xe9 3\r\n", " 3\n", " 4\n", b"caf\xe9 4\r\n"),
    ],
)
def test_an_edit_keeps_the_files_endings_and_encoding(session, before, old_text, new_text, after):
    save(session, "f", before)
    session("edit_file", path="f", old_text=old_text, new_text=new_text)
    assert (session.directory / "f").read_bytes() == after


TEXT = st.text("ab\né", max_size=8)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(TEXT, min_size=2, max_size=4), TEXT.filter(bool), TEXT, st.sampled_from(["\n", "\r\n", "\r"]))
def test_an_edit_is_the_same_whatever_the_endings(parts, old, new, ending):
    text = old.join(parts) + "\n"
    edited, count = replace(text.replace("\n", ending).encode(), old, new, "f", every=True)
    assert (edited.decode(), count) == (text.replace(old, new).replace("\n", ending), text.count(old))


@pytest.mark.parametrize(
    ("encoding", "old_text", "new_text", "reason"),
    [
        ("latin-1", "price", "prix spécial", "not UTF-8"),
        ("latin-1", "café", "tea", "not UTF-8"),
        ("latin-1", "caf\ufffd", "tea", "not UTF-8"),
        ("utf-16", "3", "30", "UTF-16"),
    ],
)
def test_an_edit_that_would_mix_encodings_is_refused(session, encoding, old_text, new_text, reason):
    save(session, "f", MENU.encode(encoding))
    with pytest.raises(ToolError, match=reason):
        session("edit_file", path="f", old_text=old_text, new_text=new_text)
    assert (session.directory / "f").read_bytes() == MENU.encode(encoding)


def test_reading_says_when_characters_are_lost(session):
    save(session, "f", MENU.encode("latin-1"))
    warning, *lines = session("read_file", path="f").splitlines()
    assert "not UTF-8" in warning
    assert lines == ["price list", "caf\ufffd 3", "t\ufffd 2"]


@pytest.mark.parametrize(
    ("pattern", "lines"),
    [("^price", [1]), (r"\d$", [2, 3]), ("caf. 3", [2]), ("^(café|té)", [2, 3]), ("東", [])],
)
def test_a_search_finds_the_same_lines_in_every_encoding(sandboxed, pattern, lines):
    session = sandboxed()
    contents = {name: MENU.encode(name) for name in ("utf-8", "utf-8-sig", "latin-1", "utf-16")}
    contents |= {"crlf": MENU.replace("\n", "\r\n").encode(), "stray": MENU.encode() + b"\xff\n"}
    for name, content in (contents | {"binary": b"\0" + MENU.encode(), "empty": b""}).items():
        save(session, name, content)
    output = session("search_files", pattern=pattern)
    found = [tuple(line.split(":")[:2]) for line in output.splitlines() if not line.startswith("[")]
    assert sorted(found) == sorted((name, str(line)) for name in contents for line in lines)
    assert ("read as Windows-1252: latin-1 stray" in output) != pattern.isascii()


def test_searching_one_binary_file_says_so(sandboxed):
    session = sandboxed()
    save(session, "f", b"\0price")
    with pytest.raises(ToolError, match="not a text file"):
        session("search_files", pattern="price", path="f")
