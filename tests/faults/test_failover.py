"""Replicated Redis whose primary is lost."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support.fleets import SHOP, calls_of
from tests.support.proxy import Proxy
from tests.support.sentinel import Replicated, ask
from turnwheel import UnavailableError
from turnwheel.store.keys import Keys
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply


def script(request):
    key = request.prompt
    steps = [
        [Call("refund", {"key": f"{key} before"}), Call("hold", {"key": "k"})],
        [Call("refund", {"key": key})],
    ]
    return Reply(calls=steps[request.step]) if request.step < 2 else "ok"


def survive(fleet, fail_over):
    fleet.model.script = script
    fleet.start_workers(SHOP, 2)
    turns = [fleet.submit(f"held {number}") for number in range(4)]
    fleet.effects.wait_for("start", count=4)
    turns += [fleet.submit(f"fresh {number}") for number in range(12)]
    with ThreadPoolExecutor(1) as threads:
        reader = turns[0].events(timeout=60)
        seen = [next(reader)]
        rest = threads.submit(list, reader)
        fail_over()
        fleet.effects.open("k")
        assert seen + rest.result() == list(turns[0].events(timeout=60))

    assert {turn.result(timeout=90).text for turn in turns} == {"ok"}
    assert {receipt.status for turn in turns for receipt in calls_of(turn)} == {"completed"}
    refunds = fleet.effects.keys("refund")
    assert len(refunds) == len(set(refunds)) == 2 * len(fleet.effects.rows("start")) == 2 * len(turns)


def test_sentinel_failover_loses_nothing_and_repeats_nothing(fleet_on, tmp_path):
    with Replicated(tmp_path) as servers:
        survive(fleet_on(servers.url), servers.fail_over)


def test_failover_behind_one_address_loses_nothing_and_repeats_nothing(fleet_on, tmp_path):
    with Replicated(tmp_path, sentinels=0) as group, Proxy(group.servers[0].port) as proxy:

        def fail_over():
            primary, *replicas = group.servers
            primary.process.kill()
            replicas.sort(key=lambda each: ask(each.port, "INFO", "replication")["slave_repl_offset"])
            ask(replicas[-1].port, "REPLICAOF", "NO", "ONE")
            proxy.target_port = replicas[-1].port
            group.follow(replicas[-1], replicas[:-1])

        survive(fleet_on(proxy.url), fail_over)


def test_a_planned_switch_that_leaves_connections_open_on_the_old_primary(fleet_on, tmp_path):
    with Replicated(tmp_path, replicas=1, sentinels=0) as group, Proxy(group.servers[0].port) as proxy:

        def switch():
            primary, replica = group.servers
            ask(primary.port, "FAILOVER", "TO", "127.0.0.1", replica.port)
            until(lambda: ask(replica.port, "ROLE")[0] == "master")
            proxy.target_port = replica.port

        survive(fleet_on(proxy.url), switch)


def test_heartbeats_leave_an_old_primary_that_still_takes_writes(fleet_on, tmp_path):
    with Replicated(tmp_path, sentinels=0) as group, Proxy(group.servers[0].port) as proxy:
        fleet = fleet_on(proxy.url)
        old, promoted, replica = group.servers

        def switch():
            ask(promoted.port, "REPLICAOF", "NO", "ONE")
            proxy.target_port = promoted.port
            group.follow(promoted, [replica])
            now = int(ask(promoted.port, "TIME")[0] + 1) * 1000
            workers = Keys.under(fleet.prefix, 0).workers
            until(lambda: ask(promoted.port, "ZCOUNT", workers, now, "+inf") == 2, what="heartbeats to move")
            ask(old.port, "REPLICAOF", "127.0.0.1", promoted.port)

        survive(fleet, switch)


def test_while_no_replica_answers_no_tool_starts_and_submit_refuses(fleet_on, tmp_path):
    with Replicated(tmp_path, replicas=1, sentinels=0) as group:
        primary, replica = group.servers
        fleet = fleet_on(primary.url)
        fleet.start_worker(SHOP, "--queues", "model")
        turn = fleet.submit("Go.", [Reply(calls=[Call("refund", {"key": "a"})]), "ok"])
        until(lambda: calls_of(turn))
        replica.process.signal(signal.SIGSTOP)
        fleet.start_worker(SHOP, "--queues", "tools")
        until(lambda: calls_of(turn)[0].status == "running")

        with pytest.raises(UnavailableError) as refusal:
            fleet.submit("Refused.", request_id="refused")
        assert (refusal.value.code, refusal.value.retryable) == ("replica_unavailable", True)
        assert ask(primary.port, "EXISTS", f"{fleet.prefix}:{{0}}:request:0::refused") == 0
        assert not fleet.effects.rows()

        replica.process.signal(signal.SIGCONT)
        turn.result(timeout=30)
        assert fleet.effects.keys("refund") == ["a"]


def test_a_promoted_replica_is_never_missing_a_write_that_another_confirmed(fleet_on, tmp_path):
    with Replicated(tmp_path, sentinels=0) as group:
        primary, promoted, _ = group.servers
        fleet = fleet_on(primary.url)
        fleet.start_worker(SHOP)
        fleet.submit("Go.", ["ok"]).result(timeout=30)
        ask(promoted.port, "REPLICAOF", "NO", "ONE")
        with pytest.raises(UnavailableError):
            fleet.submit("The old primary does not know yet.")

        def admitted():
            with suppress(UnavailableError):
                return fleet.submit("The replica was only lost.")

        assert until(admitted).result(timeout=30)
