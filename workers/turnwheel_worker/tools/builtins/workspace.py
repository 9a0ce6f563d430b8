"""`Workspace`: a sandboxed shell and file tools, over one directory for each session."""

import asyncio
import os
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from turnwheel.errors import ConfigurationError
from turnwheel_worker.tools.base import Tool, ToolError, ToolSource
from turnwheel_worker.tools.builtins.directories import Directories, default_root
from turnwheel_worker.tools.builtins.environment import Paths, ShellEnvironment, host_paths
from turnwheel_worker.tools.builtins.limits import ShellLimits
from turnwheel_worker.tools.builtins.quota import measure
from turnwheel_worker.tools.builtins.sandbox import Sandbox, SandboxError
from turnwheel_worker.tools.builtins.workspace_tools import WorkspaceTools
from turnwheel_worker.tools.functions.decorator import tool
from turnwheel_worker.tools.options import ToolOptions
from turnwheel_worker.tools.spec import Exposure

# The sandbox's limit should come first: it ends in a result with output, not in an unknown outcome.
_TIMEOUT_MARGIN = 30
_SANDBOX_HELP = (
    "It needs Linux with user namespaces, bubblewrap 0.8 or later, bash, GNU grep and find, and util-linux:"
    " on Debian or Ubuntu, `apt-get install bubblewrap`."
    " In a container, the seccomp and AppArmor profiles must allow user namespaces, and /proc must be"
    " unmasked. To do without it, use Tools.defaults(..., workspace=False)."
)


class Workspace(ToolSource):
    """A session's calls go to the workers that see its files, so any of those that share `root`.

    `read_only` lists host directories that commands see besides the system's programs and libraries.
    They see those in `path` too, which go first in the shell's PATH. `env` sets its other variables.
    """

    name = "workspace"
    static = True

    def __init__(
        self,
        root: str | os.PathLike[str] | None = None,
        queue: str | None = None,
        *,
        limits: ShellLimits | None = None,
        read_only: Paths = (),
        path: Paths = (),
        env: Mapping[str, str] | None = None,
        exposure: Exposure | str | None = None,
    ) -> None:
        environment = ShellEnvironment(path, env or {})
        visible = [*host_paths("read_only", read_only), *environment.mounts]
        self.root = Path(default_root() if root is None else root).resolve()
        limits = limits or ShellLimits()
        self._directories = Directories(self.root)
        self._sandbox = Sandbox(limits, visible, [self._directories.sessions, self._directories.links])
        functions = WorkspaceTools(self._directories, self._sandbox, limits, environment)
        writing = ToolOptions(queue=queue, exposure=exposure, timeout=limits.seconds + _TIMEOUT_MARGIN)
        reading = writing | ToolOptions(parallel=True, idempotent=True)
        self._tools: Sequence[Tool] = (
            tool(functions.shell, **writing),
            tool(functions.read_file, **reading),
            tool(functions.write_file, **writing | ToolOptions(idempotent=True)),
            tool(functions.edit_file, **writing),
            tool(functions.list_files, **reading),
            tool(functions.search_files, **reading),
        )
        for each in self._tools:
            each.spec = replace(each.spec, uses_volume=True)

    @property
    def tools(self) -> Sequence[Tool]:
        return self._tools

    async def open(self, changed: Callable[[], None]) -> None:
        await asyncio.to_thread(self._try_sandbox)

    def scopes(self) -> list[str]:
        """The scopes that have a directory."""
        return self._directories.scopes()

    def remove(self, scope: str) -> None:
        """Delete a scope's directory, if it has one. Several workers may do so at once."""
        self._directories.remove(scope)

    def _try_sandbox(self) -> None:
        try:
            self._directories.prepare_parents()
            self.volume = self._directories.volume()
            # The dot keeps it out of `scopes`.
            with tempfile.TemporaryDirectory(prefix=".", dir=self._directories.sessions) as trial:
                directory = Directories(Path(trial)).prepare("trial")
                command = ["bash", "-c", "echo works >file && grep -qP works file"]
                outcome = self._sandbox.run(command, directory, threading.Event())
                measure(directory)
            if outcome.exit_code != 0:
                raise SandboxError(outcome.stopped or outcome.output.strip())
        except ToolError as error:
            raise ConfigurationError(
                f"The workspace's sandbox does not work ({error}). {_SANDBOX_HELP}"
            ) from error
        except OSError as error:
            raise ConfigurationError(
                f"The workspace cannot use {self.root} ({error}). Set TURNWHEEL_WORKSPACE_DIR to a writable"
                " directory."
            ) from error
