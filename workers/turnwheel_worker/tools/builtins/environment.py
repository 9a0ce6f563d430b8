"""What an operator adds to the shell's environment."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from turnwheel.errors import ConfigurationError
from turnwheel_worker.tools.builtins.bubblewrap import MOUNT_POINT, SYSTEM_PATH

Paths = Iterable[str | os.PathLike[str]]


def host_paths(option: str, given: Paths) -> list[Path]:
    if isinstance(given, str | os.PathLike):
        raise ConfigurationError(f"Workspace: {option} takes a list of paths, not {given!r}.")
    return [Path(path).resolve() for path in given]


class ShellEnvironment:
    def __init__(self, path: Paths, env: Mapping[str, str]) -> None:
        directories = host_paths("path", path)
        for name, value in env.items():
            if (
                not (re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and isinstance(value, str))
                or "\0" in value
            ):
                raise ConfigurationError(f"Workspace: env takes variables' names and text, unlike {name!r}.")
        if "PATH" in env:
            raise ConfigurationError(
                "Workspace: add to PATH with path=[...], which also shows those directories."
            )
        #: The host's directories that commands must see.
        self.mounts = [each for each in directories if not each.is_relative_to(MOUNT_POINT)]
        variables = {**env, "PATH": ":".join([*map(str, directories), SYSTEM_PATH])}
        self._assignments = [f"{name}={value}" for name, value in variables.items()]

    def command(self, script: str) -> list[str]:
        # Set last, since what builds the sandbox has privileges, and must not come from the operator's PATH.
        return ["env", *self._assignments, "bash", "-c", "--", script]
