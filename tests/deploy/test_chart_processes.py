"""The chart's commands, variables and probes, as local processes."""

from tests.deploy.kubelet import Kubelet, passes
from tests.deploy.machine import ODD_PASSWORD, check_flower, check_redis, run_a_turn
from tests.deploy.programs import container_of
from tests.support.monitoring import http
from turnwheel_worker.plumbing.local.process import until

VALUES = {
    "catalog": {"anthropic/in-house": {"like": "anthropic/claude-sonnet-5"}},
    "redis": {"passwordSecret": {"name": "own"}, "memory": "512Mi"},
    "env": {"TURNWHEEL_ARCHIVE_AFTER_SECONDS": 0.1},
    "pools": {
        "default": {"queues": ["model"], "envFrom": [{"secretRef": {"name": "provider-keys"}}]},
        "tools": {"queues": ["tools"]},
    },
}


def test_a_turn_runs_through_the_rendered_pods(helm, machine, model):
    secrets = {"own": {"redis-password": ODD_PASSWORD}, "provider-keys": model.environ}
    kubelet = Kubelet(machine, helm.render(VALUES), secrets)
    generated = kubelet.secrets["turnwheel"]

    redis = kubelet.start("StatefulSet", "redis")
    kubelet.start("StatefulSet", "archive")
    workers = [kubelet.start("Deployment", f"worker-{pool}") for pool in VALUES["pools"]]
    gateway, flower = kubelet.start("Deployment", "gateway"), kubelet.start("Deployment", "flower")
    kubelet.wait_until_ready()

    check_redis(redis, ODD_PASSWORD, memory_limit=512 * 2**20)
    run_a_turn(gateway, generated["api-tokens"], model, "anthropic/in-house")
    until(machine.count_archived_turns, what="the turn to be archived")
    check_flower(flower, generated["flower-password"], workers=2)
    assert all(worker.answers("/metrics") for worker in workers)
    assert [worker.process.stop() for worker in workers] == [0, 0]


def test_a_rolling_update_from_0_1_upgrades_the_store(helm, machine, model, released):
    values = {"worker": {"envFrom": [{"secretRef": {"name": "provider-keys"}}]}}
    kubelet = Kubelet(machine, helm.render(values), {"provider-keys": model.environ})
    token = kubelet.secrets["turnwheel"]["api-tokens"]
    kubelet.start("StatefulSet", "redis")
    kubelet.start("StatefulSet", "archive")

    def start_pods(programs):
        machine.programs = programs
        pods = [kubelet.start("Deployment", name) for name in ("worker-default", "gateway")]
        kubelet.wait_until_ready()
        return pods

    current = machine.programs
    old_pods = start_pods(released)
    before = run_a_turn(old_pods[1], token, model)

    # Kubernetes stops the old pods only once the new ones are ready.
    _, gateway = start_pods(current)

    def read_report():
        return http.get(
            gateway.url(f"/v1/turns/{before['id']}"), headers={"Authorization": f"Bearer {token}"}
        )

    assert (read_report().status_code, read_report().json()["code"]) == (503, "store_upgrading")
    assert [pod.process.stop() for pod in old_pods] == [0, 0]
    until(lambda: read_report().is_success, what="the upgrade")
    assert read_report().json().items() >= before.items()
    run_a_turn(gateway, token, model)


def test_a_worker_whose_import_hangs_fails_its_startup_probe(helm, machine):
    (machine.home / "hangs.py").write_text("import time\nprint('importing', flush=True)\ntime.sleep(600)\n")
    nowhere = {"redis": {"external": {"url": "redis://127.0.0.1:1"}}, "archive": {"enabled": False}}
    chart = helm.render({"module": "hangs", **nowhere})
    worker = Kubelet(machine, chart, {}).start("Deployment", "worker-default")
    worker.process.wait_until(lambda: "importing" in worker.process.output, "the import to begin")
    spec = container_of(chart.one("Deployment", "worker-default"))
    assert passes(worker, spec, spec["livenessProbe"])
    assert not passes(worker, spec, spec["startupProbe"])
