import subprocess
import sys
import tomllib
from pathlib import PurePath
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement

from tests.support.fleets import ROOT

CLIENT, WORKERS = ROOT / "shared/turnwheel", ROOT / "workers/turnwheel_worker"


@pytest.mark.parametrize(("project", "packages"), [(".", [CLIENT, WORKERS]), ("shared", [CLIENT])])
def test_a_wheel_carries_every_file_of_its_packages(tmp_path, project, packages):
    command = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        ROOT / project,
    ]
    subprocess.run(command, check=True)
    [path] = tmp_path.glob("*.whl")
    with ZipFile(path) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}

    sources = {
        str(file.relative_to(package.parent))
        for package in packages
        for file in package.rglob("[!.]*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert packed == sources
    assert {PurePath(name).suffix for name in packed} >= {".lua", ".json"}
    assert packed >= {f"{package.name}/py.typed" for package in packages}


def test_the_client_has_the_same_version_and_upper_bounds_as_the_whole():
    whole, client = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"] for folder in (".", "shared")
    )

    def upper_bounds(project):
        return {
            (need.name, *(str(bound) for bound in need.specifier if bound.operator != ">="))
            for need in map(Requirement, project["dependencies"])
        }

    assert (client["version"], client["requires-python"]) == (whole["version"], whole["requires-python"])
    assert upper_bounds(client) <= upper_bounds(whole)
