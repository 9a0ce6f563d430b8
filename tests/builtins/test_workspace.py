import asyncio
import os
import subprocess

import pytest

from turnwheel.errors import ConfigurationError
from turnwheel_worker.builtins import ShellLimits, Workspace
from turnwheel_worker.tools import Tools


def test_the_default_tools_touch_no_disk_until_opened(monkeypatch, tmp_path):
    monkeypatch.setenv("TURNWHEEL_WORKSPACE_DIR", str(tmp_path / "root"))
    names = [spec.name for spec in Tools.defaults().specs]
    assert names == ["shell", "read_file", "write_file", "edit_file", "list_files", "search_files"]
    assert (Workspace().root, Workspace().scopes(), list(tmp_path.iterdir())) == (tmp_path / "root", [], [])


def test_the_default_root_is_in_the_users_data_directory(monkeypatch, tmp_path):
    monkeypatch.delenv("TURNWHEEL_WORKSPACE_DIR", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert Workspace().root == tmp_path / "turnwheel/workspace"


def test_every_tool_uses_the_groups_queue(tmp_path):
    assert Tools([Workspace(tmp_path, "files")]).queues == {"files": None}


def test_opening_without_bubblewrap_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigurationError, match="apt-get install bubblewrap"):
        asyncio.run(Workspace(tmp_path).open(lambda: None))


def test_opening_reports_why_the_sandbox_failed(sandboxed, tmp_path):
    with pytest.raises(ConfigurationError, match=r"bwrap: .*absent"):
        sandboxed(read_only=[tmp_path / "absent"])


def test_opening_reports_an_unusable_root(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigurationError, match="TURNWHEEL_WORKSPACE_DIR"):
        asyncio.run(Workspace(tmp_path / "file").open(lambda: None))


@pytest.mark.parametrize("limit", [{"seconds": 0}, {"processes": -1}, {"memory_bytes": "1G"}])
def test_senseless_limits_are_refused(limit):
    with pytest.raises(ConfigurationError, match="ShellLimits"):
        ShellLimits(**limit)


@pytest.mark.parametrize(
    "option", [{"path": "/opt"}, {"env": {"PATH": "/opt"}}, {"env": {"A=B": ""}}, {"env": {"A": 1}}]
)
def test_a_senseless_environment_is_refused(option):
    with pytest.raises(ConfigurationError, match="Workspace: "):
        Workspace(**option)


def test_files_of_0_1_move_out_of_its_workers_reach(sandboxed, tmp_path):
    old = tmp_path / "root/scopes"
    for scope in ("used", "idle"):
        (old / scope).mkdir(parents=True)
        (old / scope / "note").write_text(scope)
    used = sandboxed("used")
    assert not (old / "used").is_symlink(), "Old workers may still run as a new one starts."
    assert used("read_file", path="note") == "used"
    assert used.workspace.scopes() == ["idle", "used"]

    subprocess.run(["rm", "-rf", *old.iterdir()], check=True)
    assert [sandboxed(scope).shell("cat note")["output"] for scope in ("used", "idle")] == ["used", "idle"]
    assert (old / "idle/note").read_text() == "idle"


def test_removing_a_scope_takes_all_that_it_left_and_nothing_else(sandboxed):
    kept, expired = sandboxed("kept"), sandboxed("expired")
    workspace = kept.workspace
    (workspace.root / "lost+found").mkdir()
    kept("write_file", path="file", content="kept")
    command = f"ln -s {kept.directory} link && mkdir -p $(printf 'd/%.0s' $(seq 1500)) && chmod 0 d/d d ."
    assert expired.shell(command)["exit_code"] == 0
    assert workspace.scopes() == ["expired", "kept"]
    assert os.stat(kept.directory.parent).st_mode & 0o777 == 0o700
    for _ in range(2):
        workspace.remove("expired")
    assert (workspace.scopes(), kept("read_file", path="file")) == (["kept"], "kept")


@pytest.mark.parametrize("scope", ["", "..", "a/b"])
def test_a_scope_cannot_name_another_directory(tmp_path, scope):
    with pytest.raises(ConfigurationError, match="scope"):
        Workspace(tmp_path).remove(scope)
