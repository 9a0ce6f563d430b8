import re
import shutil
import subprocess
import sys

import pytest

from tests.support.fleets import ROOT

pytestmark = pytest.mark.timeout(600)

ONE_REFUND = "Refunds in the ledger, a file outside Redis: 1."


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, as a release's is."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True)
    [path] = folder.glob("*.whl")
    return path


def test_the_demo_runs_from_a_git_url_with_the_newest_dependencies(environment, git_url):
    environment.pip("install", git_url)
    assert ONE_REFUND in environment.output_of("turnwheel", "demo")


def test_the_demo_runs_from_a_wheel_also_beside_a_client_of_its_version(environment, wheel, tmp_path):
    environment.pip("install", "--constraint", ROOT / "constraints.txt", wheel)
    assert ONE_REFUND in environment.output_of("turnwheel", "demo")

    environment.pip("install", ROOT / "shared")
    assert ONE_REFUND in environment.output_of("turnwheel", "demo")

    other = shutil.copytree(ROOT / "shared", tmp_path / "other") / "pyproject.toml"
    other.write_text(re.sub(r'(?m)^version = ".*"', 'version = "99.0"', other.read_text()))
    environment.pip("install", other.parent)
    assert "turnwheel-client 99.0 is installed beside" in environment.run("turnwheel", "demo").stderr

    environment.pip("uninstall", "--yes", "turnwheel-client")
    assert "Install turnwheel again" in environment.run("turnwheel", "demo").stderr
