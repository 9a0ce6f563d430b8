"""The alerts, the dashboard and the docs, against a real Prometheus that scrapes a live worker."""

import json
import re
import subprocess

import pytest
import yaml

from tests.support.fleets import ROOT, make_fleet
from tests.support.monitoring import Watched, get_if_listening, http
from tests.support.programs import program
from turnwheel_worker.plumbing.local.process import free_port, until
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Failure, Reply

RULES = ROOT / "deploy/prometheus/rules.yml"
RULE_TESTS = RULES.with_name("rules.test.yml")
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
PANELS = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
QUERIES = [
    *(alert["expr"] for alert in ALERTS),
    *(target["expr"] for panel in PANELS for target in panel.get("targets", ())),
]


def metrics_in(text):
    return set(re.findall(r"\bturnwheel_\w+", text))


def promtool(*arguments, text=None):
    done = subprocess.run([program("promtool"), *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def worked(real_redis, tmp_path_factory):
    """A worker that has done a little of everything, and its first scrape from before it had."""
    directory = tmp_path_factory.mktemp("prometheus")
    with (
        LocalRedis(directory / "redis", options=["--maxmemory", "100mb"]) as redis,
        make_fleet(redis.url, directory) as fleet,
    ):
        fleet.environ["TURNWHEEL_ARCHIVE_URL"] = f"sqlite:///{directory}/archive.db"
        worker = Watched(fleet)
        fresh = worker.scrape()
        calls = [Call("echo", {"value": 1})]
        answers = iter([Failure("rate_limit", retry_after=0.01), Reply("Hm.", calls), "ok"])
        fleet.submit("Go.", lambda request: next(answers)).result(timeout=30)
        yield fleet, worker, fresh


def test_promtool_passes_the_metrics(worked):
    promtool("check", "metrics", text=worked[1].scrape().text)


def test_promtool_passes_a_unit_test_of_every_alert():
    promtool("test", "rules", str(RULE_TESTS))
    cases = [
        case for test in yaml.safe_load(RULE_TESTS.read_text())["tests"] for case in test["alert_rule_test"]
    ]
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == {alert["alert"] for alert in ALERTS}


def test_every_alert_has_a_runbook_entry():
    entries = re.findall(r"^### (\w+)$", (ROOT / "docs/how-to/runbook.md").read_text(), re.MULTILINE)
    assert entries == [alert["alert"] for alert in ALERTS]
    for alert in ALERTS:
        assert alert["annotations"]["runbook"] == f"docs/how-to/runbook.md#{alert['alert'].lower()}"


def test_what_alerts_watch_exists_before_any_work(worked):
    fresh = worked[2]
    assert metrics_in(RULES.read_text()) <= {sample.name for sample in fresh.all}
    assert (
        fresh("calls_total", tool="refund", outcome="unknown") == fresh("turns_total", status="failed") == 0
    )
    assert fresh("provider_errors_total", provider="xai", code="provider_authentication") == 0


def test_the_docs_list_every_metric_and_no_other(worked):
    exported = set(re.findall(r"^# TYPE (?!turnwheel_process_)(\w+)", worked[1].scrape().text, re.MULTILINE))
    assert (
        set(re.findall(r"^\| `(turnwheel_\w+)`", (ROOT / "docs/how-to/monitoring.md").read_text(), re.M))
        == exported
    )


def test_prometheus_scrapes_a_worker_and_every_query_names_what_exists(worked):
    fleet, worker, _ = worked
    config, address = fleet.directory / "prometheus.yml", f"127.0.0.1:{free_port()}"
    job = {"job_name": "turnwheel", "static_configs": [{"targets": [f"127.0.0.1:{worker.port}"]}]}
    settings = {"global": {"scrape_interval": "1s"}, "rule_files": [str(RULES)], "scrape_configs": [job]}
    config.write_text(json.dumps(settings))
    prometheus = fleet.spawn(
        program("prometheus"),
        f"--config.file={config}",
        f"--storage.tsdb.path={fleet.directory / 'tsdb'}",
        f"--web.listen-address={address}",
    )
    prometheus.wait_until(
        lambda: (reply := get_if_listening(f"http://{address}/-/ready")) and reply.is_success, "Prometheus"
    )

    def query(expression):
        reply = http.get(f"http://{address}/api/v1/query", params={"query": expression})
        return reply.raise_for_status().json()["data"]["result"]

    until(lambda: query('turnwheel_turns_total{status="completed"} == 1 and on (instance) up == 1'))
    for expression in QUERIES:
        query(re.sub(r"\$__\w+", "1m", expression).replace("$namespace", ".*"))
        found = [series["metric"] for name in metrics_in(expression) for series in query(name)]
        assert {series["__name__"] for series in found} == metrics_in(expression) != set()
        grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", expression)))
        labels = {*grouped, *re.findall(r'(\w+)(?:=~?|!=)"', expression)} - {"namespace"}
        assert labels <= {label for series in found for label in series}, expression
