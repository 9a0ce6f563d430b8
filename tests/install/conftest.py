"""Real installs into empty environments. They need the network, so `make test` leaves them out."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.fleets import ROOT


@dataclass
class Environment:
    directory: Path

    def pip(self, *arguments):
        python = self.directory / "bin/python"
        subprocess.run([sys.executable, "-m", "pip", "--python", python, "--quiet", *arguments], check=True)

    def run(self, program, *arguments, environ=None):
        """Away from the clone, so that only what was installed can be imported."""
        environ = {"PATH": os.environ["PATH"], "HOME": str(self.directory), **(environ or {})}
        command = [self.directory / "bin" / program, *arguments]
        return subprocess.run(command, env=environ, cwd=self.directory, capture_output=True, text=True)

    def output_of(self, program, *arguments, environ=None):
        done = self.run(program, *arguments, environ=environ)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def environment(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    return Environment(tmp_path / "venv")


@pytest.fixture(scope="session")
def git_url():
    """It names the last commit, so changes that are not committed are left out."""
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    return f"git+{ROOT.as_uri()}@{commit}"
