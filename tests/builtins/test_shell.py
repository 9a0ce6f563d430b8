import os
import secrets
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import turnwheel_worker
from turnwheel_worker.tools import ToolError

MIB = 1024 * 1024
WORKER = """
import sys
from turnwheel_worker.builtins import Workspace
from turnwheel_worker.tools import ToolContext
Workspace(sys.argv[1]).tools[0].invoke({"command": input()}, ToolContext("r", "t", scope="one"))
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def sleeper():
    """A command that sleeps under a name of its own, and a count of the processes with that name."""
    name = secrets.token_hex(8)

    def count():
        return sum((p.info["cmdline"] or [""])[0] == name for p in psutil.process_iter(["cmdline"]))

    return f"setsid bash -c 'exec -a {name} sleep 100'", count


def test_output_and_exit_code(sandboxed):
    result = sandboxed().shell(r"pwd; printf 'caf\xc3\xa9 \xff' >/dev/stderr; cat; exit 3")
    assert result == {"output": "/workspace\ncafé \ufffd", "exit_code": 3, "stopped": None}


def test_the_shell_and_the_file_tools_share_their_files(sandboxed):
    session = sandboxed()
    session("write_file", path="a/run.sh", content="echo one")
    session.shell("chmod +x a/run.sh && echo ' two' >>a/run.sh && touch a/new")
    session("edit_file", path="/workspace/a/run.sh", old_text="one", new_text="1")
    assert session.shell("a/run.sh; ls a")["output"] == "1 two\nnew\nrun.sh\n"


def test_there_is_no_network(sandboxed):
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = sandboxed().shell(f"echo hello >/dev/tcp/127.0.0.1/{server.getsockname()[1]}")
        assert "refused" in result["output"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_user_and_the_loopback_have_names_that_are_not_the_hosts(sandboxed):
    command = "whoami; id -gn; wc -l </etc/passwd; getent hosts localhost | head -c 9"
    assert sandboxed().shell(command)["output"] == "sandbox\nsandbox\n1\n127.0.0.1"


def test_the_workers_environment_is_out_of_sight(sandboxed, monkeypatch):
    monkeypatch.setenv("MADE_UP_SECRET", "hunter2")
    output = sandboxed().shell("env; cat /proc/*/environ")["output"]
    assert "HOME=/home/sandbox" in output
    assert "hunter2" not in output


def test_home_lasts_and_is_apart_from_the_files(sandboxed):
    session = sandboxed()
    session.shell("mkdir ~/.cache && echo kept >~/.settings")
    assert session.shell("cat ~/.settings; ls -A")["output"] == "kept\n"
    assert sandboxed("other").shell("ls -A ~")["output"] == ""


def test_the_operator_adds_programs_and_variables(sandboxed, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/greet").write_text('#!/bin/sh\necho "$GREETING"\n')
    (tmp_path / "bin/greet").chmod(0o755)
    session = sandboxed(path=[tmp_path / "bin", "/workspace/bin"], env={"GREETING": "a $b\nc"})
    session.shell("mkdir bin; for name in mine setpriv prlimit sh grep; do ln -s /bin/echo bin/$name; done")
    assert session.shell("greet; mine too")["output"] == "a $b\nc\ntoo\n"
    assert session("search_files", pattern="absent") == "No matches."


def test_other_sessions_and_the_workers_files_are_out_of_sight(sandboxed):
    other = sandboxed("other")
    other.shell("echo private | tee note /tmp/note /dev/shm/note")
    paths = ["note", "../other", "/tmp/note", "/dev/shm/note", other.directory, turnwheel_worker.__file__]
    command = f"for path in /usr/bin /usr/local /etc/shadow {' '.join(map(str, paths))}; do ls -d $path; done"
    assert sandboxed().shell(f"({command}) 2>/dev/null")["output"] == "/usr/bin\n"


def test_code_and_sessions_stay_hidden_inside_a_visible_directory(sandboxed, tmp_path, monkeypatch):
    tmp_path.chmod(0o755)
    for name in ("app", "data"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").touch()
    monkeypatch.syspath_prepend(tmp_path / "app")
    session = sandboxed(read_only=[tmp_path])
    assert session.shell(f"touch mine; cd {tmp_path} && find . -type f")["output"] == "./data/file\n"


def test_a_command_has_no_privileges(sandboxed):
    session = sandboxed()
    assert session.shell("id -u")["output"] != "0\n"
    assert session.shell("grep CapEff /proc/self/status")["output"] == f"CapEff:\t{0:016}\n"
    assert session.shell("unshare --user true")["exit_code"] == 1
    assert session.shell("touch /a /usr/bin/a /dev/a")["output"].count("Read-only file system") == 3


def test_long_output_keeps_its_start_and_end(sandboxed):
    result = sandboxed(output_bytes=8).shell("printf abcd; printf %01000d 0; printf wxyz")
    assert result["output"] == "abcd\n[1000 bytes left out]\nwxyz"


@pytest.mark.parametrize(
    ("limits", "command", "reason"),
    [
        ({}, "yes", "printed more than"),
        ({"seconds": 2}, "exec >&- 2>&-; sleep 100", "more than 2 seconds"),
        (
            {"memory_bytes": 32 * MIB},
            "for _ in 1 2 3 4; do dd if=/dev/zero bs=16M count=1 | sleep 100 & done; wait",
            "bytes of memory",
        ),
    ],
)
def test_a_command_past_a_limit_is_stopped(sandboxed, limits, command, reason):
    result = sandboxed(**limits).shell(command)
    assert result["exit_code"] is None
    assert reason in result["stopped"]


@pytest.mark.parametrize(
    ("limits", "command", "message"),
    [
        ({"memory_bytes": 32 * MIB}, "dd if=/dev/zero of=/dev/null bs=64M count=1", "memory exhausted"),
        ({"file_bytes": MIB}, "head -c 2M /dev/zero >big; stat -c %s big", f"{MIB}\n"),
        ({"file_bytes": MIB}, "for f in a b; do head -c 1M /dev/zero >/tmp/$f; done", "No space left"),
        ({"processes": 8}, "seq 20 | timeout 2 xargs -P 20 -I{} sh -c 'sleep 9 & sleep 9'", "fork"),
    ],
)
def test_the_kernel_refuses_what_is_past_a_limit(sandboxed, limits, command, message):
    assert message in sandboxed(**limits).shell(command)["output"]


@pytest.mark.parametrize("command", ["echo \0", "#" * 100_001])
def test_a_command_that_cannot_be_an_argument_is_refused(session, command):
    with pytest.raises(ToolError, match="at most 100000 bytes"):
        session.shell(command)


def test_background_processes_end_with_the_command(sandboxed, sleeper):
    sleep, count = sleeper
    session = sandboxed()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(session.shell, f"{sleep} & until [ -e done ]; do sleep 0.01; done")
        wait_until(count)
        session("write_file", path="done", content="")
    assert (result.result()["exit_code"], count()) == (0, 0)


def test_cancelling_kills_every_process(sandboxed, sleeper):
    sleep, count = sleeper
    session = sandboxed()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(session.shell, f"trap '' TERM; {sleep} & {sleep} & sleep 100")
        wait_until(lambda: count() == 2)
        session.ctx.signal.set()
    assert (result.result()["stopped"], count()) == ("the call was cancelled", 0)


def test_the_workers_death_kills_every_process(bubblewrap, sleeper, tmp_path):
    sleep, count = sleeper
    with subprocess.Popen([sys.executable, "-c", WORKER, tmp_path], stdin=subprocess.PIPE) as worker:
        try:
            os.write(worker.stdin.fileno(), f"{sleep} & sleep 100\n".encode())
            wait_until(count)
        finally:
            worker.kill()
    wait_until(lambda: count() == 0)
