"""Bounding what one session keeps on the volume.

The kernel offers no quota to a worker without privileges, so the directory is measured: before every write
and command, and again while a command runs.
"""

import os
import re
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from turnwheel_worker.tools.base import ToolError
from turnwheel_worker.tools.builtins.bubblewrap import is_root
from turnwheel_worker.tools.builtins.limits import ShellLimits

_BLOCK_BYTES = 512
_LONGEST_TRUST = 0.25
#: While a command runs, measuring takes about one part in this many of the time.
_REST_FACTOR = 10
# In a user namespace, the worker can enter those of its own directories that a command has locked.
_PAST_LOCKS = ("bwrap", "--unshare-user", "--cap-add", "CAP_DAC_READ_SEARCH", "--ro-bind", "/", "/")
_PLAIN_REMOVAL = re.compile(r"\s*rm [^\n;&|<>`$()]+\s*")


class Usage(NamedTuple):
    bytes: int
    files: int

    def exceeds(self, other: "Usage") -> bool:
        return self.bytes > other.bytes or self.files > other.files

    def __str__(self) -> str:
        return f"{self.bytes} bytes in {self.files} files"


def measure(session: Path) -> Usage:
    """With `find`, which takes trees of any depth, and does not wait for the GIL after every file."""
    command = ["find", str(session), "-mindepth", "2", "-ignore_readdir_race", "-printf", r"%i %b\n"]
    found = subprocess.run([*(() if is_root() else _PAST_LOCKS), *command], capture_output=True, check=False)
    lines = found.stdout.splitlines()
    # It also fails for a directory that is removed as it looks.
    if found.returncode and not lines and b"No such file" not in found.stderr:
        raise ToolError("The workspace's size cannot be measured, so nothing may be written to it.")
    # The names of one file have one line, so its blocks count once.
    return Usage(_BLOCK_BYTES * sum(int(line.partition(b" ")[2]) for line in set(lines)), len(lines))


class Quota:
    """One session's room, during one call."""

    def __init__(self, session: Path, limits: ShellLimits) -> None:
        self._session = session
        self._limit = Usage(limits.workspace_bytes, limits.workspace_files)
        self._measure(())
        #: Whether it was past its limit as the call began. A command may then run, but not add to it.
        self.full = self._used.exceeds(self._limit)
        self._allowed = Usage(*map(max, self._limit, self._used))

    @property
    def advice(self) -> str:
        return f"It holds {self._used}, and the limit is {self._limit}. Delete files with `rm` to make room"

    def require_room(self, more: Usage) -> None:
        if more.exceeds(self._room):
            raise ToolError(f"The workspace has no room for this. {self.advice}.")

    def admit(self, command: str) -> None:
        """Every command can add some empty files before it is stopped, so at some point none may run."""
        if self._used.files > 2 * self._limit.files and not _PLAIN_REMOVAL.fullmatch(command):
            raise ToolError(f"The workspace is so full that only a lone `rm` can run. {self.advice}.")

    def outgrown(self, open_files: Iterable[os.stat_result]) -> bool:
        """Cheap enough to ask often. `open_files` is read only when a measurement is due."""
        rested = time.monotonic() - self._measured_at
        due = rested > max(_LONGEST_TRUST, _REST_FACTOR * self._measuring_seconds)
        # The volume's own count is free, but other sessions move it too, so it is only a reason to look.
        grown = Usage(*(now - then for now, then in zip(self._volume_used(), self._volume_then, strict=True)))
        if due or grown.exceeds(self._room):
            self._measure(open_files)
        return self._used.exceeds(self._allowed)

    def outgrown_in_the_end(self) -> bool:
        """Any change of the volume's count is a reason to look, since what others free can hide a growth."""
        if self._volume_used() != self._volume_then:
            self._measure(())
        return self._used.exceeds(self._allowed)

    @property
    def _room(self) -> Usage:
        return Usage(self._allowed.bytes - self._used.bytes, self._allowed.files - self._used.files)

    def _measure(self, open_files: Iterable[os.stat_result]) -> None:
        began, self._volume_then = time.monotonic(), self._volume_used()
        named, device = measure(self._session), self._session.stat().st_dev
        # A deleted file keeps its room until it is closed.
        deleted = {
            file.st_ino: file.st_blocks for file in open_files if not file.st_nlink and file.st_dev == device
        }
        self._used = Usage(named.bytes + _BLOCK_BYTES * sum(deleted.values()), named.files + len(deleted))
        self._measured_at = time.monotonic()
        self._measuring_seconds = self._measured_at - began

    def _volume_used(self) -> Usage:
        volume = os.statvfs(self._session)
        return Usage((volume.f_blocks - volume.f_bfree) * volume.f_frsize, volume.f_files - volume.f_ffree)
