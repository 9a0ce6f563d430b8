"""Installing 0.1.0 from the repository's history."""

import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support.fleets import ROOT
from tests.support.programs import lacking

COMMIT = "2701335"


def install_released(folder):
    """Gives the `bin` of its environment, which borrows this one's libraries so that it needs no network."""
    source, environment = folder / "source.tar", folder / "venv"
    try:
        subprocess.run(["git", "archive", "--prefix=source/", "-o", source, COMMIT], cwd=ROOT, check=True)
    except (OSError, subprocess.CalledProcessError):
        lacking(f"git, and commit {COMMIT} in the clone")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [
        environment / "bin/python",
        "-m",
        "pip",
        "install",
        "--quiet",
        "--ignore-installed",
        "--no-compile",
    ]
    subprocess.run([*pip, "--no-deps", "--no-index", "--no-build-isolation", source], check=True)
    return environment / "bin"
