"""Runs a command in a sandbox, and watches it until the last of its processes is gone."""

import os
import re
import select
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from turnwheel.plumbing.jsontext import loads
from turnwheel_worker.tools.base import ToolError
from turnwheel_worker.tools.builtins import bubblewrap
from turnwheel_worker.tools.builtins.limits import MIB, ShellLimits
from turnwheel_worker.tools.builtins.quota import Quota

_POLL_MILLISECONDS = 10
_MEMORY_INTERVAL = 0.05
# Output past `ShellLimits.output_bytes` is thrown away, but reading it still costs the worker.
_MAX_OUTPUT_READ = 64 * MIB
_RESIDENT_KIB = re.compile(rb"^Rss(?:Anon|Shmem):\s+(\d+)", re.MULTILINE)


class SandboxError(ToolError):
    """The sandbox could not be built, so the command did not run."""


@dataclass(frozen=True)
class CommandResult:
    #: Standard output and standard error, interleaved.
    output: str
    #: `None` if the command was stopped.
    exit_code: int | None
    #: Why it was stopped.
    stopped: str | None


class Sandbox:
    def __init__(self, limits: ShellLimits, read_only: Sequence[Path], private: Sequence[Path]) -> None:
        self._limits = limits
        self._read_only = read_only
        self._private = private

    @cached_property
    def _mounts(self) -> list[str]:
        # Not before first use, when the import path is complete and the private directories exist.
        return bubblewrap.system_mounts(self._read_only, self._private)

    def run(
        self, command: Sequence[str], session: Path, interrupt: threading.Event, quota: Quota | None = None
    ) -> CommandResult:
        """A command that may write to the session's directories needs its `quota`."""
        largest_file = self._limits.file_bytes
        if quota:
            largest_file = 0 if quota.full else min(largest_file, self._limits.workspace_bytes)
        # The sandbox dies with the thread that started it, so that thread stays until the end.
        process, first_pid = self._start(command, session, largest_file)
        output = _Output(self._limits.output_bytes)
        with process:
            try:
                stopped = self._watch(process, first_pid, output, interrupt, quota)
            finally:
                _kill(process, first_pid)
        if stopped:
            return CommandResult(output.text, None, stopped)
        return CommandResult(output.text, process.returncode, None)

    def _start(
        self, command: Sequence[str], session: Path, largest_file: int
    ) -> tuple[subprocess.Popen[bytes], int]:
        if (executable := shutil.which("bwrap")) is None:
            raise SandboxError("bwrap is not on PATH")
        info_reader, info_writer = os.pipe()
        with open(info_reader, "rb") as info:
            with open(info_writer, "wb"), bubblewrap.name_files() as files:
                arguments = bubblewrap.command_line(
                    command,
                    session,
                    self._mounts,
                    self._limits,
                    largest_file=largest_file,
                    files=files,
                    info_fd=info_writer,
                )
                process = subprocess.Popen(
                    [executable, *arguments],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=[info_writer, *files.values()],
                    env={},
                    # Ctrl-C at the worker's terminal starts a graceful stop, which commands should get too.
                    start_new_session=True,
                )
            report = info.read()
        assert process.stdin
        assert process.stdout
        first_pid = loads(report)["child-pid"] if report else 0
        problem = b""
        if first_pid and bubblewrap.is_root():
            try:
                bubblewrap.map_users(first_pid)
                bubblewrap.hand_over(process.stdout.fileno())  # Or /dev/stdout could not be opened.
            except OSError as error:
                problem = f"root cannot become user {bubblewrap.NOBODY}: {error}. ".encode()
        process.stdin.close()
        if (first_byte := process.stdout.read(1)) != bubblewrap.READY:
            with process:
                raise SandboxError(
                    (problem + first_byte + process.stdout.read()).decode(errors="replace").strip()
                )
        return process, first_pid

    def _watch(
        self,
        process: subprocess.Popen[bytes],
        first_pid: int,
        output: "_Output",
        interrupt: threading.Event,
        quota: Quota | None,
    ) -> str | None:
        """Collect output until the command ends, or say why it must be stopped."""
        assert process.stdout
        poller = select.poll()
        poller.register(process.stdout, select.POLLIN)
        started = checked = time.monotonic()
        while not interrupt.is_set():
            if poller.poll(_POLL_MILLISECONDS):
                # bubblewrap holds the pipe too, so a command cannot end the watch by closing it.
                if not (data := process.stdout.read(MIB)):
                    process.wait()
                    return None
                output.add(data)
            now = time.monotonic()
            if now - started > self._limits.seconds:
                return f"it ran for more than {self._limits.seconds:g} seconds"
            if output.size > _MAX_OUTPUT_READ:
                return f"it printed more than {_MAX_OUTPUT_READ} bytes"
            if quota and quota.outgrown(_open_files(first_pid)):
                return f"it filled the workspace. {quota.advice}"
            if now - checked >= _MEMORY_INTERVAL:
                checked = now
                if _memory_in_use(first_pid) > self._limits.memory_bytes:
                    return f"it used more than {self._limits.memory_bytes} bytes of memory"
        return "the call was cancelled"


def _kill(process: subprocess.Popen[bytes], first_pid: int) -> None:
    """A namespace dies with its first process, and bubblewrap exits only after that."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.kill(first_pid, signal.SIGKILL)


def _memory_in_use(first_pid: int) -> int:
    """Add up the sandbox's processes, since the kernel's limit applies to each alone."""
    total = 0
    for process in _processes(first_pid):
        with suppress(OSError), open(f"{process}/status", "rb") as status:
            total += sum(map(int, _RESIDENT_KIB.findall(status.read())))
    return total * 1024


def _open_files(first_pid: int) -> Iterator[os.stat_result]:
    for process in _processes(first_pid):
        for descriptor in _numbered(f"{process}/fd"):
            with suppress(OSError):
                yield os.stat(descriptor)


def _processes(first_pid: int) -> list[str]:
    """Their directories in /proc. Any of them may exit at any moment."""
    return _numbered(f"/proc/{first_pid}/root/proc")


def _numbered(directory: str) -> list[str]:
    try:
        return [f"{directory}/{name}" for name in os.listdir(directory) if name.isdecimal()]
    except OSError:
        return []


class _Output:
    """The start and the end of a stream."""

    def __init__(self, limit: int) -> None:
        self.size = 0
        self._half = limit // 2
        self._start = self._end = b""

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = self._half - len(self._start)
        self._start += data[:room]
        self._end = (self._end + data[room:])[-self._half :]

    @property
    def text(self) -> str:
        left_out = self.size - len(self._start) - len(self._end)
        marker = b"\n[%d bytes left out]\n" % left_out if left_out else b""
        return (self._start + marker + self._end).decode(errors="replace")
