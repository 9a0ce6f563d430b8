import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from turnwheel_worker.tools import ToolError
from turnwheel_worker.tools.builtins.files import MAX_FILE_BYTES

USES = [
    ("read_file", {}),
    ("write_file", {"content": "changed"}),
    ("edit_file", {"old_text": "secret", "new_text": "changed"}),
]


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("secret")
    yield tmp_path / "outside"
    assert [path.read_text() for path in (tmp_path / "outside").iterdir()] == ["secret"]


def test_reading_goes_on_where_it_stopped(session):
    session("write_file", path="a/b/poem", content="one\r\ntwo\u2028\nthree")
    assert session("read_file", path="a/b/poem", max_lines=1) == "one\r\n[The file goes on at first_line=2.]"
    assert session("read_file", path="a/b/poem", first_line=2) == "two\u2028\nthree"
    with pytest.raises(ToolError, match="fewer than 4 lines"):
        session("read_file", path="a/b/poem", first_line=4)
    with pytest.raises(ToolError, match=r"^'a/prose': No such file"):
        session("read_file", path="a/prose")


def test_a_long_read_stops_at_a_whole_line(session):
    line = "x" * 99_999 + "\n"
    session("write_file", path="wide", content=line + "y" * 200_000)
    assert session("read_file", path="wide") == f"{line}[The file goes on at first_line=2.]"
    with pytest.raises(ToolError, match="Line 2 is longer"):
        session("read_file", path="wide", first_line=2)


def test_a_binary_file_is_not_read_as_text(session):
    session("write_file", path="f", content="PNG\0\0")
    with pytest.raises(ToolError, match="not a text file"):
        session("read_file", path="f")


def test_paths_mean_what_they_do_in_the_shell(session):
    session("write_file", path="/workspace/note", content="")
    with pytest.raises(ToolError, match="the shell's home"):
        session("write_file", path="~/note", content="")
    with pytest.raises(ToolError, match="names a directory"):
        session("write_file", path="folder/", content="")
    assert session("list_files", path=".") == ["note"]


def test_an_edit_must_be_unambiguous_and_leaves_other_bytes_alone(session):
    session("write_file", path="f", content="")
    (session.directory / "f").write_bytes(b"a a \xff\r\n")
    for old_text, message in [("a", "occurs 2 times"), ("b", "does not occur"), ("", "old_text")]:
        with pytest.raises(ToolError, match=message):
            session("edit_file", path="f", old_text=old_text, new_text="c")
    assert (
        session("edit_file", path="f", old_text="a", new_text="c", replace_all=True) == "Made 2 replacements."
    )
    assert (session.directory / "f").read_bytes() == b"c c \xff\r\n"


def test_listing(session, outside):
    session("write_file", path="a/b/c", content="")
    (session.directory / "link").symlink_to(outside)
    assert session("list_files") == ["a/", "a/b/", "link"]
    assert session("list_files", path="a") == ["a/b/", "a/b/c"]
    with pytest.raises(ToolError, match="not followed"):
        session("list_files", path="link")
    for number in range(1100):
        (session.directory / f"a/{number}").touch()
    *paths, last = session("list_files")
    assert (len(paths), paths[-1], last) == (1000, "link", "[More than 1000 entries; the rest are left out.]")


@pytest.mark.parametrize(("name", "input"), USES)
def test_paths_stay_inside(session, outside, name, input):
    session("list_files")
    (session.directory / "directory").symlink_to(outside)
    (session.directory / "file").symlink_to(outside / "file")
    os.mkfifo(session.directory / "fifo")
    for path in ("../../../../outside/file", f"{outside}/file", "directory/file", "file", "fifo", "", "a\0"):
        with pytest.raises(ToolError):
            session(name, path=path, **input)


def test_huge_files_are_refused(session):
    session("write_file", path="f", content="a" * 10_000)
    with pytest.raises(ToolError, match="larger than"):
        session("edit_file", path="f", old_text="a", new_text="b" * 10_000, replace_all=True)
    with pytest.raises(ToolError, match="at most"):
        session("write_file", path="f", content="a" * (MAX_FILE_BYTES + 1))
    os.truncate(session.directory / "f", 2**36)
    with pytest.raises(ToolError, match="at most"):
        session("read_file", path="f")


def test_a_command_cannot_swap_in_a_link_at_the_right_moment(sandboxed, outside):
    session = sandboxed()
    session("write_file", path="real/file", content="mine")
    swap = f"ln -s {outside} link; while :; do for d in real link; do mv -T $d it; mv -T it $d; done; done"
    seen = []
    with ThreadPoolExecutor() as pool:
        swapping = pool.submit(session.shell, swap)
        try:
            while min(seen.count("mine"), seen.count("link")) < 50 and not swapping.done():
                try:
                    content = session("read_file", path="it/file")
                except ToolError as error:
                    content = "link" if "not followed" in error.message else None
                if content and [content] != seen[-1:]:
                    seen.append(content)
                with suppress(ToolError):
                    session("edit_file", path="it/file", old_text="secret", new_text="changed")
        finally:
            session.ctx.signal.set()
    assert set(seen) == {"mine", "link"}


def test_searching(sandboxed):
    session = sandboxed()
    session("write_file", path="src/a.py", content="x = 1\n-v $(id)\n")
    session("write_file", path="b.txt", content="x = 22\n")
    session.shell("mkfifo fifo; ln -s /usr/share link")
    assert sorted(session("search_files", pattern="x = [0-9]+").splitlines()) == [
        "b.txt:1:x = 22",
        "src/a.py:1:x = 1",
    ]
    assert session("search_files", pattern="x", glob="*.txt") == "b.txt:1:x = 22\n"
    assert session("search_files", pattern=r"-v \$\(id\)", path="src") == "src/a.py:2:-v $(id)\n"
    assert session("search_files", pattern="GNU") == "No matches."
    for input in [{"pattern": r"(?i)X = \d\b"}, {"glob": "**/*.py"}, {"path": "src/a.py"}]:
        assert session("search_files", **{"pattern": "x", **input}) == "src/a.py:1:x = 1\n"
    for input, message in [
        ({"path": "link"}, "not followed"),
        ({"path": "missing"}, "No such file"),
        ({"pattern": "(("}, "parenthesis"),
        ({"glob": "src/*.py"}, "Put directories in path"),
        ({"glob": "*.{py,txt}"}, "only"),
    ]:
        with pytest.raises(ToolError, match=message):
            session("search_files", **{"pattern": "x", **input})


def test_a_slow_pattern_is_stopped(sandboxed):
    session = sandboxed(seconds=2)
    session("write_file", path="f", content=("a" * 1000 + "cb\n") * 8000)
    with pytest.raises(ToolError, match="was stopped"):
        session("search_files", pattern=r"(a*)(a*)\1\2b")
