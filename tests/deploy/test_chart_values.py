"""What the chart renders and refuses, without a cluster."""

import json
import re

import pytest
import yaml

from tests.deploy.programs import CHART, DEPLOY, RefusedError, container_of, pod_of, run
from tests.deploy.values import (
    AUTOSCALING,
    EVERYTHING,
    FILES,
    MONITORING,
    OWN_SECRETS,
    POLICY,
    RESTRICTED,
    WORKSPACE,
)
from tests.support.fleets import ROOT


def variables_of(workload):
    return {each["name"]: each.get("value") or each["valueFrom"] for each in container_of(workload)["env"]}


@pytest.mark.parametrize("values", [*RESTRICTED.values(), WORKSPACE], ids=[*RESTRICTED, "workspace"])
def test_lint(helm, values):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"workers": {"replicas": 3}}, "workers"),
        ({"pools": {"default": {"replica": 3}}}, "replica"),
        ({"pools": {"Slow_Tools": {}}}, "Slow_Tools"),
        ({"pools": {"default": None}}, "pools is empty"),
        ({"pools": {"default": {"queues": ["tools"]}}}, "No pool serves the queue `model`"),
        ({"pools": {"default": {"queues": ["model", "reports"]}}}, "No pool serves the queue `tools`"),
        ({"pools": {"files": FILES}}, "default serves every queue"),
        ({"pools": {"default": {"queues": ["model", "tools", "files"]}, "files": FILES}}, "queue `files`"),
        ({"pools": {"default": {"queues": ["tools"]}, "files": {"workspace": True}}}, "queue `tools`"),
        (WORKSPACE | {"workspace": {"queue": "tools"}}, "only files has the workspace volume"),
        ({"worker": {"queues": ["model,tools"]}}, "queues"),
        ({"worker": {"toolSlots": 0}}, "toolSlots"),
        ({"worker": {"maxUnavailable": 0}}, "maxUnavailable"),
        ({"worker": {"env": {"TURNWHEEL_GRACE_SECONDS": 900}}}, "TURNWHEEL_GRACE_SECONDS"),
        ({"worker": {"autoscaling": {"minReplicas": 0}}}, "minReplicas"),
        ({"worker": {"autoscaling": {"enabled": True}}}, "prometheusUrl"),
        ({"worker": {"autoscaling": AUTOSCALING}}, "serviceMonitor"),
        ({"worker": {"autoscaling": AUTOSCALING | {"minReplicas": 11}}, "monitoring": MONITORING}, "above"),
        ({"module": "support:runtime"}, "module"),
        ({"redis": {"memory": "2G"}}, "memory"),
        ({"redis": {"external": {"url": "cache:6379"}}}, "url"),
        ({"redis": {"external": {"url": "redis://:secret@cache"}}}, "holds a password"),
        ({"redis": {"external": {"url": "redis://cache", "urlSecret": {"name": "own"}}}}, "not both"),
        ({"redis": {"external": {"url": "redis://cache", "partitions": 6}}}, "needs a cluster"),
        ({"archive": {"external": {"url": "sqlite:///archive.db"}}}, "url"),
        ({"archive": {"external": {"url": "postgresql://me:secret@db"}}}, "archive.external.url holds"),
        ({"webhook": {"url": "https://backend.invalid"}}, "signingSecret"),
        ({"gateway": {"ingress": {"enabled": True}}}, "ingress.host"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_by_name(helm, values, cause):
    with pytest.raises(RefusedError, match=cause):
        helm.render(values)


@pytest.mark.parametrize(
    "values",
    [
        {"worker": {"workspace": True}, "pools": {"more": {}}},
        {"pools": {"default": {"queues": ["model"]}, "files": {"workspace": True}}},
        {
            "pools": {"default": {"queues": ["tools"]}, "files": {"workspace": True}},
            "workspace": {"queue": "files"},
        },
    ],
)
def test_pools_may_share_queues_that_need_no_volume(helm, values):
    assert helm.render(values).one("PersistentVolumeClaim")


def test_no_policy_is_passed_unless_the_operator_set_it(helm):
    assert not any(POLICY & set(variables_of(workload)) for workload in helm.render(WORKSPACE).workloads)


def test_the_documented_values_render(helm):
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/how-to/deployment.md").read_text(), re.S)
    assert examples
    for example in examples:
        assert helm.render(yaml.safe_load(example)).workloads


def test_nothing_is_exposed_by_default(helm):
    chart = helm.render()
    assert not chart.all("Ingress")
    assert {service["spec"].get("type", "ClusterIP") for service in chart.all("Service")} == {"ClusterIP"}
    assert not any(
        word in json.dumps(chart) for word in ("hostPort", "hostNetwork", "externalIPs", "ipBlock")
    )

    for workload in chart.workloads:
        labels = workload["spec"]["template"]["metadata"]["labels"]
        policy = chart.one("NetworkPolicy", labels["app.kubernetes.io/component"])["spec"]
        assert policy["podSelector"]["matchLabels"].items() <= labels.items()
        assert all(rule["from"] for rule in policy.get("ingress", ()))
    assert "ingress" not in chart.one("NetworkPolicy", "flower")["spec"]


def test_every_process_is_told_of_a_cluster_and_its_partitions(helm):
    url = "rediss+cluster://a:6380,b:6380"
    chart = helm.render({"redis": {"external": {"url": url, "partitions": 12}}})
    assert chart.all("Deployment")
    for workload in chart.all("Deployment"):
        [container] = workload["spec"]["template"]["spec"]["containers"]
        variables = {each["name"]: each.get("value") for each in container["env"]}
        assert (variables["TURNWHEEL_REDIS_URL"], variables["TURNWHEEL_PARTITIONS"]) == (url, "12")


@pytest.mark.parametrize("values", [EVERYTHING, WORKSPACE], ids=["everything", "workspace"])
def test_every_pod_is_confined(helm, values):
    for workload in helm.render(values).workloads:
        pod = pod_of(workload)
        assert pod["securityContext"]["runAsNonRoot"]
        assert container_of(workload)["securityContext"]["readOnlyRootFilesystem"]
        assert pod["automountServiceAccountToken"] is pod["enableServiceLinks"] is False


def test_a_pool_overrides_the_worker_values(helm):
    chart = helm.render(EVERYTHING)
    model, tools = chart.one("Deployment", "worker-model"), chart.one("Deployment", "worker-tools")
    assert len(chart.all("Deployment")) == 4
    assert chart.one("ScaledObject")["spec"]["scaleTargetRef"]["name"] == model["metadata"]["name"]
    assert (model["spec"].get("replicas"), tools["spec"]["replicas"]) == (None, 2)
    assert "--queues=tools,reports.v2" in container_of(tools)["args"]
    assert variables_of(tools)["DATABASE_URL"] == "sqlite://"
    assert variables_of(model)["DATABASE_URL"] == EVERYTHING["env"]["DATABASE_URL"]
    assert variables_of(model)["TURNWHEEL_MAX_BACKLOG"] == "1000000"
    for pool, drain in ((model, 300), (tools, 900)):
        assert variables_of(pool)["TURNWHEEL_GRACE_SECONDS"] == str(drain)
        assert pod_of(pool)["terminationGracePeriodSeconds"] > drain + 3
        assert (
            chart.one("PodDisruptionBudget", pool["metadata"]["name"])["spec"]["selector"]
            == pool["spec"]["selector"]
        )


@pytest.mark.parametrize("release", ["agents.v2", "2nd"])
def test_a_release_whose_name_no_service_can_take_is_refused(helm, release):
    with pytest.raises(RefusedError, match="fullnameOverride"):
        helm.render(release=release)
    assert helm.render({"fullnameOverride": "agents"}, release=release).all("Service")


def test_only_workers_get_provider_keys_the_webhook_secret_and_the_archive(helm):
    for workload in helm.render(EVERYTHING).workloads:
        text, is_worker = json.dumps(workload), "-worker-" in workload["metadata"]["name"]
        assert ("provider-keys" in text, "webhook-secret" in text) == (is_worker, is_worker)
        assert ("TURNWHEEL_ARCHIVE_" in text) == is_worker


def test_own_secrets_and_redis_replace_the_charts(helm):
    chart = helm.render(OWN_SECRETS)
    assert not chart.all("Secret", "StatefulSet")
    for workload in chart.workloads:
        sources = [value for value in variables_of(workload).values() if isinstance(value, dict)]
        assert {source["secretKeyRef"]["name"] for source in sources} == {"own"}


def test_the_chart_ships_the_same_rules_as_compose(helm):
    rules = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())
    assert helm.render(EVERYTHING).one("PrometheusRule")["spec"] == rules, (
        "Run: cp deploy/prometheus/rules.yml helm/turnwheel/files/"
    )


def test_the_service_monitor_finds_every_pool_and_nothing_else(helm):
    chart = helm.render(EVERYTHING)
    monitor = chart.one("ServiceMonitor")["spec"]
    wanted = monitor["selector"]["matchLabels"].items()
    found = [service for service in chart.all("Service") if wanted <= service["metadata"]["labels"].items()]
    assert [service["metadata"]["labels"].get("turnwheel/pool") for service in found] == ["model", "tools"]
    assert {service["spec"]["ports"][0]["name"] for service in found} == {monitor["endpoints"][0]["port"]}


SLOTS = {"model": 100, "tools": 10, "tools/export": 2}


@pytest.mark.parametrize(
    ("queues", "depths", "busy", "workers_needed"),
    [
        ([], {}, {}, 0),
        ([], {}, {"tools": 10}, 2),
        ([], {"tools": 20, "reports": 10}, {"tools": 10, "model": 100}, 5),
        ([], {"turns": 250, "steps": 50}, {"model": 100}, 5),
        ([], {"tools/export": 8}, {"tools/export": 2}, 6),
        (["model", "tools"], {"tools": 10, "reports": 1000, "turns": 50}, {"tools": 5}, 2),
        (["model", "tools"], {"tools/export": 8}, {}, 4),
    ],
)
def test_keda_scales_on_queued_plus_running_work(helm, tmp_path, queues, depths, busy, workers_needed):
    """Two workers report these figures, and so does a worker of another fleet."""
    chart = helm.render({"worker": {"queues": queues, "autoscaling": AUTOSCALING}, "monitoring": MONITORING})
    service = chart.one("Service", "worker-default")["metadata"]["name"]
    gauges = [
        *(("queue_depth", "queue", queue, depth) for queue, depth in depths.items()),
        *(("slots", "lane", lane, slots) for lane, slots in SLOTS.items()),
        *(("busy_slots", "lane", lane, busy.get(lane, 0)) for lane in SLOTS),
    ]
    series = [
        {
            "series": f'turnwheel_{name}{{{label}="{key}", service="{service}", {target}}}',
            "values": str(value),
        }
        for target in ('namespace="agents", pod="a"', 'namespace="agents", pod="b"', 'namespace="other"')
        for name, label, key, value in gauges
    ]
    [trigger] = chart.one("ScaledObject")["spec"]["triggers"]
    case = {"expr": trigger["metadata"]["query"], "exp_samples": [{"labels": "{}", "value": workers_needed}]}
    suite = {"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [case]}]}
    (tmp_path / "query.yml").write_text(json.dumps(suite))
    assert "SUCCESS" in run("promtool", "test", "rules", "query.yml", home=tmp_path)
