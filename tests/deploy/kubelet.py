"""Runs a rendered chart's pods as local processes."""

import base64
import re
import socket
from functools import partial

from tests.deploy.programs import container_of, pod_of


class Kubelet:
    """Starts one pod of a workload, and probes it."""

    def __init__(self, machine, chart, secrets):
        self._machine = machine
        self._chart = chart
        self.secrets = secrets | {
            secret["metadata"]["name"]: {
                key: base64.b64decode(text).decode() for key, text in secret["data"].items()
            }
            for secret in chart.all("Secret")
        }
        self._started = []

    def start(self, kind, name):
        workload = self._chart.one(kind, name)
        spec = container_of(workload)
        environ = self._environ(spec)
        command = [_expand(word, environ) for word in spec.get("command", []) + spec["args"]]
        [port] = spec["ports"]
        container = self._machine.start(command, environ, port["containerPort"], self._mounts(workload))

        service = self._chart.one("Service", name)
        [route] = service["spec"]["ports"]
        assert route["targetPort"] == port["name"]
        assert (
            service["spec"]["selector"].items() <= workload["spec"]["template"]["metadata"]["labels"].items()
        )
        self._machine.services[f"{service['metadata']['name']}:{route['port']}"] = container
        self._started.append((container, spec))
        return container

    def wait_until_ready(self):
        for container, spec in self._started:
            for name in ("startupProbe", "readinessProbe", "livenessProbe"):
                if name in spec:
                    container.process.wait_until(partial(passes, container, spec, spec[name]), name)

    def _environ(self, spec):
        environ = {}
        for source in spec.get("envFrom", ()):
            environ |= self.secrets[source["secretRef"]["name"]]
        for variable in spec["env"]:
            if "value" in variable:
                environ[variable["name"]] = _expand(variable["value"], environ)
            else:
                reference = variable["valueFrom"]["secretKeyRef"]
                environ[variable["name"]] = self.secrets[reference["name"]][reference["key"]]
        return environ

    def _mounts(self, workload):
        files = {
            volume["name"]: self._chart.one("ConfigMap", volume["configMap"]["name"])["data"]
            for volume in pod_of(workload).get("volumes", ())
            if "configMap" in volume
        }
        return {
            mount["mountPath"]: self._machine.volume(files.get(mount["name"], ()))
            for mount in container_of(workload)["volumeMounts"]
            if mount["mountPath"] != "/tmp"
        }


def _expand(text, environ):
    return re.sub(r"\$\((\w+)\)", lambda match: environ[match[1]], text)


def passes(container, spec, probe):
    if "exec" in probe:
        return container.succeeds(probe["exec"]["command"])
    assert (probe.get("httpGet") or probe["tcpSocket"])["port"] == spec["ports"][0]["name"]
    if "httpGet" in probe:
        return container.answers(probe["httpGet"]["path"])
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", container.port)) == 0
