"""Where each scope's files are kept, from their first use until the engine removes them.

    sessions/SCOPE/files    /workspace in the sandbox
    sessions/SCOPE/home     the shell's HOME
    scopes/SCOPE            a link to the files

0.1 kept the files themselves at scopes/SCOPE. One of its workers that wakes after an upgrade knows no
session, and deletes everything there, which must cost only links.
"""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from turnwheel.errors import ConfigurationError
from turnwheel_worker.tools.builtins.bubblewrap import FILES, HOME, hand_over

_SCOPE = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_.-]{0,254}")


def default_root() -> Path:
    if configured := os.environ.get("TURNWHEEL_WORKSPACE_DIR"):
        return Path(configured)
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "turnwheel", "workspace")


class Directories:
    def __init__(self, root: Path) -> None:
        # Directories of our own, so that nothing else on the volume is ever taken for an expired scope.
        self.sessions = root / "sessions"
        self.links = root / "scopes"

    def prepare_parents(self) -> None:
        for parent in (self.sessions, self.links):
            parent.mkdir(0o700, parents=True, exist_ok=True)

    def volume(self) -> str:
        """A name that the first worker to use the root gives it. A link is made whole or not at all."""
        marker = self.sessions / ".volume"
        with suppress(FileExistsError):
            marker.symlink_to(os.urandom(8).hex())
        return os.readlink(marker)

    def prepare(self, scope: str) -> Path:
        """Gives the directory that holds the scope's files and its home."""
        session = self._session(scope)
        self.prepare_parents()
        session.mkdir(0o700, exist_ok=True)
        self._link(scope)
        for directory in (session / FILES, session / HOME):
            directory.mkdir(0o700, exist_ok=True)
            directory.chmod(0o700)  # An earlier command may have locked the session out.
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                hand_over(descriptor)
            finally:
                os.close(descriptor)
        return session

    def scopes(self) -> list[str]:
        for scope in _scopes_in(self.links):
            if not (self.links / scope).is_symlink():
                self.prepare(scope)
        return _scopes_in(self.sessions)

    def remove(self, scope: str) -> None:
        session = self._session(scope)
        paths = [self.links / scope, session]
        # A command can leave a tree that is too deep for shutil.rmtree, or that its owner may not enter.
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            result = subprocess.run([*command, *paths], capture_output=True, check=False)
        if session.exists():
            raise OSError(f"Could not remove {session}: {result.stderr[:500].decode(errors='replace')}")

    def _session(self, scope: str) -> Path:
        if not _SCOPE.fullmatch(scope):
            raise ConfigurationError(
                f"A scope is letters, digits, dots, hyphens and underscores, not {scope!r}."
            )
        return self.sessions / scope

    def _link(self, scope: str) -> None:
        link, files = self.links / scope, self.sessions / scope / FILES
        if link.is_symlink():
            return
        # There may be nothing of 0.1's to move, or another worker may just have moved and linked it.
        if not files.exists():
            with suppress(FileNotFoundError, IsADirectoryError):
                link.chmod(0o700)
                link.rename(files)
        with suppress(FileExistsError):
            link.symlink_to(os.path.relpath(files, self.links))


def _scopes_in(parent: Path) -> list[str]:
    try:
        return sorted(filter(_SCOPE.fullmatch, os.listdir(parent)))
    except FileNotFoundError:
        return []
