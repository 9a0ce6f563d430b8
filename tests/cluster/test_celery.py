"""Celery's own worker and tools, whose broker is one partition of several."""

import subprocess

from tests.cluster.conftest import TENANTS
from tests.engine.test_celery import CELERY, TWO_CALLS, start_stock_worker
from tests.monitoring.test_flower import Flower
from tests.support.fleets import calls_of
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply


def test_a_stock_worker_serves_every_partition_and_flower_and_inspect_see_it(fleet):
    flower = Flower(fleet)
    worker = start_stock_worker(fleet, "threads")
    wanted = {"active_queues", "stats", "conf"}
    until(lambda: wanted <= set(next(iter(flower.get("workers?refresh=1").values()), ())))
    assert {queue["name"] for queue in flower.get("queues/length")["active_queues"]} >= {"turns", "tools"}

    for tenant in TENANTS:
        turn = fleet.submit("Go.", TWO_CALLS, tenant=tenant)
        turn.result(timeout=30)
        for receipt in turn.receipts():
            until(lambda: flower.get("tasks").get(receipt.id, {}).get("state") == "SUCCESS")  # noqa: B023

    held = fleet.submit("Go.", [Reply(calls=[Call("hold", {"key": "k"})]), "ok"], tenant=TENANTS[2])
    fleet.effects.wait_for("start", "k")
    [call] = calls_of(held)
    command = [*CELERY, "inspect", "active", "--timeout", "2"]
    assert call.id in subprocess.run(command, env=fleet.environ, capture_output=True, text=True).stdout
    flower.revoke(call.id)
    assert held.result(timeout=30).text == "ok"
    fleet.effects.wait_for("signalled", "k")

    # A cancel's revoke is published by the turn's own partition, on another node than Celery's.
    cancelled = fleet.submit("Go.", [Reply(calls=[Call("hold", {"key": "c"})])], tenant=TENANTS[1])
    fleet.effects.wait_for("start", "c")
    cancelled.cancel()
    worker.wait_until(lambda: f"Terminating {calls_of(cancelled)[0].id}" in worker.output, "the revoke")
