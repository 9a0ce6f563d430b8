"""The outside programs that `scripts/install-test-tools` installs."""

import json
import os
import subprocess

import yaml

from tests.support.fleets import ROOT
from tests.support.postgres import find_program
from tests.support.programs import program

CHART = ROOT / "helm/turnwheel"
DEPLOY = ROOT / "deploy"


def find(name):
    pinned = ROOT / ".tools/bin" / name
    return str(pinned) if pinned.exists() else program(name)


def find_postgres():
    return find_program("initdb") or program("initdb")


class RefusedError(Exception):
    pass


def run(name, *arguments, home, environ=None, input=None):
    """Runs with none of the caller's clusters, container engines or keys."""
    environ = {"PATH": os.environ["PATH"], "HOME": str(home), **(environ or {})}
    command = [find(name), *map(str, arguments)]
    done = subprocess.run(command, env=environ, cwd=home, input=input, capture_output=True, text=True)
    if done.returncode:
        raise RefusedError(done.stdout + done.stderr)
    return done.stdout


class Manifests(list):
    @classmethod
    def parse(cls, text):
        return cls(filter(None, yaml.safe_load_all(text)))

    def all(self, *kinds):
        return [each for each in self if each["kind"] in kinds]

    def one(self, kind, ending=""):
        [found] = [each for each in self.all(kind) if each["metadata"]["name"].endswith(ending)]
        return found

    @property
    def workloads(self):
        return self.all("Deployment", "StatefulSet")


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def container_of(workload):
    [container] = pod_of(workload)["containers"]
    return container


class Helm:
    def __init__(self, home, kubeconfig=os.devnull):
        self._home = home
        self._environ = {"KUBECONFIG": str(kubeconfig)}

    def __call__(self, *arguments, values=None):
        if values is not None:
            arguments += ("--values", "-")
        return run("helm", *arguments, home=self._home, environ=self._environ, input=json.dumps(values))

    def render(self, values=None, release="turnwheel"):
        return Manifests.parse(self("template", release, CHART, "--namespace", "agents", values=values))
