"""Noticing that a project's code or its `.env` file has been saved."""

import logging
import os
import re
import time
from collections.abc import Iterator
from importlib.util import cache_from_source, find_spec
from pathlib import Path

import watchfiles

from turnwheel.errors import ConfigurationError
from turnwheel_worker.plumbing.local.envfile import ENV_FILE

_TICK_MILLISECONDS = 100
# Hidden folders, installed packages, and what a model writes in its workspace.
_NOT_THE_PROJECTS = re.compile(r"(^|/)(\.[^/]|site-packages/|node_modules/|sessions/[^/]+/(files|home)/)")


def no_changes() -> Iterator[list[Path]]:
    while True:
        yield []
        time.sleep(_TICK_MILLISECONDS / 1000)


def changes(module: str) -> Iterator[list[Path]]:
    """Gives the saved files, or none, several times a second. Watching has begun by the first answer."""
    folders, env_file = _folders(module), str(ENV_FILE.absolute())

    def matters(_: watchfiles.Change, path: str) -> bool:
        inside = (os.path.relpath(path, folder) for folder in folders if Path(path).is_relative_to(folder))
        return path == env_file or (path.endswith(".py") and not all(map(_NOT_THE_PROJECTS.search, inside)))

    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    try:
        for saved in watchfiles.watch(
            *folders,
            watch_filter=matters,
            rust_timeout=_TICK_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            paths = sorted({Path(path) for _, path in saved})
            for path in paths:
                # Python would trust its cache after an edit that kept the file's size and its second.
                Path(cache_from_source(path)).unlink(missing_ok=True)
            yield paths
    except OSError as error:
        raise ConfigurationError(f"Cannot watch for changes ({error}). Add --no-reload.") from None


def _folders(module: str) -> set[Path]:
    """The current directory, and the module's own if that is elsewhere."""
    package = module.partition(".")[0]
    spec = find_spec(package) if package.isidentifier() else None
    origin = spec and spec.has_location and spec.origin
    return {Path.cwd(), *([Path(origin).resolve().parent] if origin else [])}
