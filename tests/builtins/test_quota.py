import pytest

from turnwheel_worker.tools import ToolError
from turnwheel_worker.tools.builtins.limits import MIB, ShellLimits
from turnwheel_worker.tools.builtins.quota import Quota, measure

# Each loop has an end, so that a broken limit fails the test and spares the disk.
LOOP = "for n in $(seq {}); do {}; done; sleep 9"


@pytest.mark.parametrize(
    "command",
    [
        LOOP.format(200, "head -c 1M /dev/zero >$n"),
        LOOP.format(200, "head -c 1M /dev/zero >~/$n"),
        LOOP.format(200, "mkdir -m 300 $n; head -c 1M /dev/zero >$n/file"),
        LOOP.format(200, "exec {fd}>file; rm file; head -c 1M /dev/zero >&$fd"),
        LOOP.format(20_000, ": >$n"),
        LOOP.format(2000, "mkdir $n"),
    ],
)
def test_a_loop_is_stopped_as_it_fills_the_workspace(sandboxed, command):
    result = sandboxed(workspace_bytes=4 * MIB, workspace_files=300).shell(command)
    assert "it filled the workspace" in result["stopped"]


def test_a_full_workspace_can_be_read_and_emptied_but_cannot_grow(sandboxed):
    session = sandboxed(workspace_bytes=MIB)
    result = session.shell("echo kept >note; for name in a b; do head -c 900K /dev/zero >$name; done")
    assert "Delete files" in (result["stopped"] or result["output"])
    before = measure(session.directory.resolve().parent).bytes

    for command in ("head -c 900K /dev/zero >c", "fallocate -l 900K d", "cat a >>note"):
        assert "could write nothing" in session.shell(command)["output"]
    with pytest.raises(ToolError, match="no room"):
        session("write_file", path="note", content="more than it was")
    assert measure(session.directory.resolve().parent).bytes == before
    assert session.shell("cat note")["output"].startswith("kept\n")
    assert sandboxed("other", workspace_bytes=MIB).shell("echo fine >f; cat f")["output"] == "fine\n"

    session.shell("find . -size +4k -delete")
    assert session.shell("echo more >>note; cat note")["output"] == "kept\nmore\n"


def test_room_that_another_session_frees_does_not_hide_a_growth(tmp_path):
    (work := tmp_path / "session" / "work").mkdir(parents=True)
    (others := tmp_path / "others").write_bytes(bytes(8 * MIB))
    quota = Quota(work.parent, ShellLimits(workspace_bytes=MIB))
    others.unlink()
    (work / "file").write_bytes(bytes(2 * MIB))
    assert quota.outgrown_in_the_end()


def test_the_file_tools_stop_at_either_limit(sandboxed):
    session = sandboxed(workspace_bytes=MIB, workspace_files=2)
    for _ in range(2):
        session("write_file", path="a", content="a" * 700_000)
    with pytest.raises(ToolError, match="no room"):
        session("edit_file", path="a", old_text="a", new_text="aa", replace_all=True)
    session("write_file", path="b", content="")
    with pytest.raises(ToolError, match="no room"):
        session("write_file", path="c/d", content="")
    assert session("list_files") == ["a", "b"]


def test_quick_commands_cannot_add_empty_files_without_end(sandboxed):
    session = sandboxed(workspace_files=5)
    session("list_files")
    for number in range(11):
        (session.directory / str(number)).touch()
    for command in ("touch more", "rm 1; touch more", "rm $(touch more)"):
        with pytest.raises(ToolError, match="only a lone `rm`"):
            session.shell(command)
    session.shell("rm -f ./*")
    assert session.shell("touch more; ls")["output"] == "more\n"


def test_hard_links_and_holes_take_no_room(sandboxed):
    session = sandboxed(workspace_bytes=MIB)
    session.shell("head -c 600K /dev/zero >a; ln a b; truncate -s 1M c")
    assert session.shell("echo fits >d; cat d")["output"] == "fits\n"
