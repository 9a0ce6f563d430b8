"""A real Kubernetes API server on loopback. It has no nodes, so it validates and stores but runs nothing."""

import json
import os
import ssl
from contextlib import ExitStack, contextmanager, suppress

import httpx

from tests.deploy.programs import CHART, Helm, Manifests, find, run
from turnwheel_worker.plumbing.local.process import Child, free_port

CUSTOM_KINDS = [
    ("monitoring.coreos.com", "v1", "ServiceMonitor"),
    ("monitoring.coreos.com", "v1", "PrometheusRule"),
    ("keda.sh", "v1alpha1", "ScaledObject"),
]


class Cluster:
    def __init__(self, api, helm):
        self.api = api
        self.helm = helm

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def namespace(self, level):
        """A new namespace that enforces a Pod Security level."""
        metadata = {"generateName": "test-", "labels": {"pod-security.kubernetes.io/enforce": level}}
        created = self.api.post("/api/v1/namespaces", json={"metadata": metadata})
        return created.raise_for_status().json()["metadata"]["name"]

    def deploy(self, namespace, values, release="turnwheel"):
        arguments = ("upgrade", "--install", release, CHART, "--namespace", namespace, "--output", "json")
        return Manifests.parse(json.loads(self.helm(*arguments, values=values))["manifest"])

    def try_pod(self, namespace, workload):
        """Pod Security judges pods, not their templates, and there is no controller here to make any."""
        template = workload["spec"]["template"]
        claims = [
            {"name": claim["metadata"]["name"], "persistentVolumeClaim": {"claimName": "any"}}
            for claim in workload["spec"].get("volumeClaimTemplates", ())
        ]
        pod = {
            "metadata": template["metadata"] | {"name": "trial"},
            "spec": template["spec"] | {"volumes": template["spec"].get("volumes", []) + claims},
        }
        options = {"dryRun": "All", "fieldValidation": "Strict"}
        return self.api.post(f"/api/v1/namespaces/{namespace}/pods", json=pod, params=options)

    def define(self, group, version, kind):
        plural = f"{kind.lower()}s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        self.api.post(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition
        ).raise_for_status()
        return f"/apis/{group}/{version}/{plural}"


@contextmanager
def start_cluster(directory):
    with ExitStack() as stack:

        def start(name, *arguments):
            child = Child([find(name), *arguments], directory / f"{name}.log", {}, directory)
            stack.callback(child.kill_group)
            return child

        store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        start(
            *("etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            f"--initial-cluster=default={peer}",
        )

        port, token = free_port(), os.urandom(16).hex()
        (directory / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        run(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "certificate.pem"),
            home=directory,
        )
        server = start(
            *("kube-apiserver", f"--etcd-servers={store}", f"--secure-port={port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *("--tls-cert-file=certificate.pem", "--tls-private-key-file=key.pem"),
            *("--token-auth-file=tokens.csv", "--anonymous-auth=false"),
            *("--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem"),
            *("--service-account-issuer=test", "--service-cluster-ip-range=10.96.0.0/16"),
        )

        url, authority = f"https://127.0.0.1:{port}", str(directory / "certificate.pem")
        api = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=authority),
            trust_env=False,
            timeout=30,
        )
        stack.enter_context(api)

        def wait_for(path):
            def answers():
                with suppress(httpx.TransportError):
                    return api.get(path).is_success

            server.wait_until(answers, path, timeout=100)

        wait_for("/readyz")
        cluster = Cluster(api, Helm(directory, _write_kubeconfig(directory, url, authority, token)))
        for kind in CUSTOM_KINDS:
            wait_for(cluster.define(*kind))
        yield cluster


def _write_kubeconfig(directory, url, authority, token):
    config = {
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": authority}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    path = directory / "kubeconfig"
    path.touch(mode=0o600)
    path.write_text(json.dumps(config))
    return path
