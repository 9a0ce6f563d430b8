"""What `docker-compose config` gives, which needs no container engine."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.deploy.machine import ODD_PASSWORD, check_flower, check_redis, run_a_turn
from tests.deploy.programs import DEPLOY, RefusedError, find, run
from tests.deploy.values import POLICY
from tests.support.monitoring import http
from turnwheel_worker.plumbing.local.process import until

SECRETS = {
    "REDIS_PASSWORD": ODD_PASSWORD,
    "ARCHIVE_PASSWORD": f"{ODD_PASSWORD}!",
    "TURNWHEEL_API_TOKENS": "a-token-for-this-test-and-nothing-else",
    "FLOWER_PASSWORD": "for Flower",
    "GRAFANA_PASSWORD": "for Grafana",
}


def compose(home, variables, *overrides):
    """The services, once `variables` are added to the example .env file."""
    lines = (f"{name}='{value}'\n" for name, value in variables.items())
    (home / "env").write_text((DEPLOY / ".env.example").read_text() + "".join(lines))
    files = (f"--file={DEPLOY / name}" for name in ("compose.yaml", *overrides))
    no_engine = {"DOCKER_HOST": f"unix://{home}/none"}
    text = run(
        "docker-compose", *files, "--env-file=env", "config", "--format=json", home=home, environ=no_engine
    )
    # The output is itself a Compose file, in which a dollar sign is doubled.
    return json.loads(text.replace("$$", "$"))["services"]


def published(service):
    [port] = service["ports"]
    return port["target"]


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(tmp_path, name):
    with pytest.raises(RefusedError, match=f"{name}.*set it in .env"):
        compose(tmp_path, {key: value for key, value in SECRETS.items() if key != name})


def test_services_are_confined_and_published_on_loopback_only(tmp_path):
    services = compose(tmp_path, SECRETS | {"OPENAI_API_KEY": "the-key"}, "compose.workspace.yaml")
    assert set(services) == {"redis", "archive", "worker", "gateway", "flower", "prometheus", "grafana"}
    for name, service in services.items():
        assert (service["read_only"], service["cap_drop"]) == (True, ["ALL"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert all(
            Path(each["source"]).exists() for each in service.get("volumes", ()) if each["type"] == "bind"
        )
        assert ("the-key" in json.dumps(service)) == (name == "worker")
    # Either would stop `--scale`.
    assert not {"ports", "container_name"} & set(services["worker"])


def test_workers_get_only_the_policy_that_the_operator_set(tmp_path):
    environment = compose(tmp_path, SECRETS | {"TURNWHEEL_MAX_BACKLOG": "7"})["worker"]["environment"]
    assert {name: environment[name] for name in POLICY} == dict.fromkeys(POLICY) | {
        "TURNWHEEL_MAX_BACKLOG": "7"
    }


@pytest.mark.parametrize("url", ["postgresql://me@db.invalid/agents", ""])
def test_the_archive_may_be_elsewhere_or_nowhere(tmp_path, url):
    services = compose(tmp_path, SECRETS | {"TURNWHEEL_ARCHIVE_URL": url, "ARCHIVE_REPLICAS": "0"})
    assert services["archive"]["deploy"]["replicas"] == 0
    assert services["worker"]["environment"]["TURNWHEEL_ARCHIVE_URL"] == url


def test_a_turn_runs_through_the_services(machine, model, tmp_path):
    services = compose(tmp_path, SECRETS | model.environ | {"TURNWHEEL_ARCHIVE_AFTER_SECONDS": "0.1"})
    started = []

    def start(name, port, mounts=None):
        service = services[name]
        environ = {key: value for key, value in service["environment"].items() if value is not None}
        container = machine.services[f"{name}:{port}"] = machine.start(
            service["command"], environ, port, mounts
        )
        started.append((container, service["healthcheck"]["test"][1:]))
        return container

    redis = start(
        "redis", published(services["redis"]), {services["redis"]["volumes"][0]["target"]: machine.volume()}
    )
    start("archive", int(services["archive"]["expose"][0]))
    metrics_port = int(services["worker"]["expose"][0])
    workers = [start("worker", metrics_port) for _ in range(services["worker"]["deploy"]["replicas"])]
    gateway, flower = (start(name, published(services[name])) for name in ("gateway", "flower"))
    prometheus = start_prometheus(machine, services["prometheus"], workers, metrics_port)
    for container, check in started:
        container.process.wait_until(partial(container.succeeds, check), "its health check")

    check_redis(redis, ODD_PASSWORD, memory_limit=int(services["redis"]["mem_limit"]))
    run_a_turn(gateway, SECRETS["TURNWHEEL_API_TOKENS"], model)
    until(machine.count_archived_turns, what="the turn to be archived")
    check_flower(flower, SECRETS["FLOWER_PASSWORD"], workers=2)

    def ask(path, **query):
        return http.get(prometheus.url(f"/api/v1/{path}"), params=query).raise_for_status().json()["data"]

    prometheus.process.wait_until(lambda: prometheus.answers("/-/ready"), "Prometheus")
    until(lambda: ask("query", query='sum(turnwheel_turns_total{status="completed"}) == 1')["result"])
    assert ask("rules")["groups"]

    assert [worker.process.stop() for worker in workers] == [0, 0]
    assert not any(container.succeeds(check) for container, check in started if container in workers)


def start_prometheus(machine, service, workers, metrics_port):
    """With the workers' addresses in place of Docker's DNS."""
    settings, data = service["volumes"]
    copy = shutil.copytree(settings["source"], machine.volume(), dirs_exist_ok=True)
    run("promtool", "check", "config", "prometheus.yml", home=copy)
    config = yaml.safe_load((copy / "prometheus.yml").read_text())
    [job] = config["scrape_configs"]
    [discovery] = job.pop("dns_sd_configs")
    assert (discovery["names"], discovery["port"]) == (["worker"], metrics_port)
    job["static_configs"] = [{"targets": [f"127.0.0.1:{worker.port}" for worker in workers]}]
    job["scrape_interval"] = "1s"
    (copy / "prometheus.yml").write_text(yaml.safe_dump(config))
    mounts = {settings["target"]: copy, data["target"]: machine.volume()}
    return machine.start([find("prometheus"), *service["command"]], {}, published(service), mounts)
