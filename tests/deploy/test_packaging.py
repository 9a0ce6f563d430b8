"""The systemd unit, and what can be checked of the image without building it."""

import re
import subprocess
import sys
import tomllib

import yaml

from tests.deploy.programs import CHART, DEPLOY, find
from tests.support.fleets import ROOT

UNIT = (DEPLOY / "systemd/turnwheel-worker@.service").read_text().replace("/opt/turnwheel/venv", sys.prefix)
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_systemd_accepts_the_unit(tmp_path):
    (tmp_path / "turnwheel-worker@.service").write_text(UNIT)
    command = [find("systemd-analyze"), "verify", tmp_path / "turnwheel-worker@1.service"]
    done = subprocess.run(command, capture_output=True, text=True)
    # An unknown key is only a warning, and other units on this machine may have warnings of their own.
    assert (done.returncode, "turnwheel-worker" in done.stderr) == (0, False), done.stderr


def test_the_units_command_drains_before_systemd_would_kill_it(fleet):
    [command] = re.findall("^ExecStart=(.*)", UNIT, re.M)
    [grace] = re.findall("^Environment=TURNWHEEL_GRACE_SECONDS=(.*)", UNIT, re.M)
    [limit] = re.findall("^TimeoutStopSec=(.*)", UNIT, re.M)
    assert int(limit) > int(grace) + 3

    command = command.replace("${TOOLS_MODULE}", "example_tools").replace(
        "$WORKER_OPTIONS", "--concurrency 2"
    )
    worker = fleet.spawn(*command.split(), cwd=DEPLOY)
    worker.wait_until(lambda: " is ready" in worker.output, "a worker to start")
    assert worker.stop() == 0


def test_the_build_context_has_all_that_the_image_needs():
    kept = set(re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    packages = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    copied = set(re.findall(r"^COPY (\w\S*)", (DEPLOY / "Dockerfile").read_text(), re.M))
    [constraints] = re.findall(r"--constraint /src/(\S+)", (DEPLOY / "Dockerfile").read_text())
    assert {"pyproject.toml", constraints, PROJECT["project"]["readme"], *copied} <= kept
    assert {package.partition("/")[0] for package in packages} <= kept
    assert all((ROOT / path).exists() for path in copied)


def test_the_chart_agrees_with_the_project_and_the_image():
    chart, values = (yaml.safe_load((CHART / name).read_text()) for name in ("Chart.yaml", "values.yaml"))
    assert chart["appVersion"] == PROJECT["project"]["version"]
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    assert "USER {runAsUser}:{runAsGroup}".format(**values["podSecurityContext"]) in dockerfile
    assert '"{module}:{runtime}"'.format(**values) in dockerfile
