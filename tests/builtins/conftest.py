import asyncio
import shutil

import pytest

from tests.support.programs import lacking
from turnwheel_worker.builtins import ShellLimits, Workspace
from turnwheel_worker.tools import ToolContext, Tools


class Session:
    """Calls a workspace's tools as the engine does."""

    def __init__(self, workspace, scope):
        self.workspace = workspace
        self.directory = workspace.root / "scopes" / scope
        self.ctx = ToolContext("receipt", "turn", scope=scope)

    def __call__(self, name, **input):
        return Tools([self.workspace]).get(name).invoke(input, self.ctx)

    def shell(self, command):
        return self("shell", command=command)


@pytest.fixture
def bubblewrap():
    if shutil.which("bwrap") is None:
        lacking("bubblewrap")


@pytest.fixture
def session(bubblewrap, tmp_path):
    """A session of a workspace that has not been opened."""
    return Session(Workspace(tmp_path / "root"), "one")


@pytest.fixture
def sandboxed(bubblewrap, tmp_path):
    def open_session(scope="one", read_only=(), path=(), env=None, **limits):
        workspace = Workspace(
            tmp_path / "root", limits=ShellLimits(**limits), read_only=read_only, path=path, env=env
        )
        asyncio.run(workspace.open(lambda: None))
        return Session(workspace, scope)

    return open_session
