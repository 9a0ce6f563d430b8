"""The chart against a real API server."""

import pytest

from tests.deploy.cluster import start_cluster
from tests.deploy.programs import pod_of
from tests.deploy.values import EVERYTHING, RESTRICTED, WORKSPACE
from turnwheel_worker.plumbing.local.process import until

pytestmark = [pytest.mark.xdist_group("kubernetes"), pytest.mark.timeout(300)]


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def stored_templates(cluster, namespace):
    return {
        workload["metadata"]["name"]: workload["spec"]["template"]
        for plural in ("deployments", "statefulsets")
        for workload in cluster.get(f"/apis/apps/v1/namespaces/{namespace}/{plural}")["items"]
    }


def test_it_installs_and_upgrades_through_every_set_of_values_as_restricted_pods(cluster):
    namespace = cluster.namespace("restricted")
    for values in [*RESTRICTED.values(), {}]:
        workloads = cluster.deploy(namespace, values).workloads
        assert set(stored_templates(cluster, namespace)) == {each["metadata"]["name"] for each in workloads}
        for workload in workloads:
            response = cluster.try_pod(namespace, workload)
            assert response.status_code == 201, response.text


def test_an_upgrade_keeps_generated_secrets_and_restarts_nothing(cluster):
    namespace = cluster.namespace("restricted")

    def secrets():
        return cluster.get(f"/api/v1/namespaces/{namespace}/secrets/turnwheel")["data"]

    cluster.deploy(namespace, {})
    generated, templates = secrets(), stored_templates(cluster, namespace)
    assert len(set(generated.values())) == 4

    cluster.deploy(namespace, {"flower": {"enabled": False}})
    cluster.deploy(namespace, {"worker": {"replicas": 5}})
    assert (secrets(), stored_templates(cluster, namespace)) == (generated, templates)

    cluster.helm("uninstall", "turnwheel", "--namespace", namespace)
    cluster.deploy(namespace, {})
    assert secrets() == generated


def test_the_longest_names_fit(cluster):
    values = EVERYTHING | {"pools": {"fifteen-letters": {}}}
    chart = cluster.deploy(cluster.namespace("restricted"), values, release="r" * 53)
    name = chart.one("ScaledObject", "fifteen-letters")["metadata"]["name"]
    assert len(f"keda-hpa-{name}") <= 63


def test_only_a_workspace_pool_needs_more_than_the_restricted_level(cluster):
    namespace = cluster.namespace("restricted")
    chart = cluster.deploy(namespace, WORKSPACE)
    files = chart.one("Deployment", "worker-files")
    assert [each for each in chart.workloads if cluster.try_pod(namespace, each).is_error] == [files]

    labels = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}}}
    merge = {"Content-Type": "application/merge-patch+json"}
    cluster.api.patch(f"/api/v1/namespaces/{namespace}", json=labels, headers=merge).raise_for_status()
    # The admission plugin learns of the label a moment later.
    admitted = until(lambda: (response := cluster.try_pod(namespace, files)).is_success and response.json())
    # A server that lacked these features would drop their fields without a word.
    assert admitted["spec"]["hostUsers"] is False
    assert admitted["spec"]["containers"][0]["securityContext"]["procMount"] == "Unmasked"
    claim = pod_of(files)["volumes"][-1]["persistentVolumeClaim"]["claimName"]
    stored = cluster.get(f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}")
    assert stored["spec"]["accessModes"] == ["ReadWriteMany"]
