"""One directory for each scope, from its first use until the engine removes it."""

import os
import re
import subprocess
from pathlib import Path

from turnwheel.errors import ConfigurationError
from turnwheel_worker.tools.builtins.bubblewrap import hand_over

_SCOPE = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_.-]{0,254}")


def default_root() -> Path:
    if configured := os.environ.get("TURNWHEEL_WORKSPACE_DIR"):
        return Path(configured)
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "turnwheel", "workspace")


class Directories:
    def __init__(self, root: Path) -> None:
        # A directory of our own, so that nothing else on the volume is ever taken for an expired scope.
        self.parent = root / "scopes"

    def path(self, scope: str) -> Path:
        if not _SCOPE.fullmatch(scope):
            raise ConfigurationError(
                f"A scope is letters, digits, dots, hyphens and underscores, not {scope!r}."
            )
        return self.parent / scope

    def prepare(self, scope: str) -> Path:
        directory = self.path(scope)
        self.parent.mkdir(0o700, parents=True, exist_ok=True)
        directory.mkdir(0o700, exist_ok=True)
        directory.chmod(0o700)  # An earlier command may have locked the session out.
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            hand_over(descriptor)
        finally:
            os.close(descriptor)
        return directory

    def scopes(self) -> list[str]:
        try:
            return sorted(filter(_SCOPE.fullmatch, os.listdir(self.parent)))
        except FileNotFoundError:
            return []

    def remove(self, scope: str) -> None:
        directory = self.path(scope)
        # A command can leave a tree that is too deep for shutil.rmtree, or that its owner may not enter.
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            result = subprocess.run([*command, directory], capture_output=True, check=False)
        if directory.exists():
            raise OSError(f"Could not remove {directory}: {result.stderr[:500].decode(errors='replace')}")
