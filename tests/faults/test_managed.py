"""Servers that imitate what managed services forbid."""

import signal

import pytest

from tests.support.fleets import SHOP, calls_of
from tests.support.proxy import Proxy
from tests.support.sentinel import ask
from turnwheel import ConfigurationError, OverloadedError, TurnwheelError, UnavailableError
from turnwheel.settings import Settings
from turnwheel.store.partition import Partition
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.store.overview import Overview
from turnwheel_worker.store.safety import check_server
from turnwheel_worker.testing import Call, Reply

RENAMED_INFO = ("--rename-command", "INFO", "OFNI", "--repl-diskless-sync-delay", "0")
NO_CLIENT = ("--rename-command", "CLIENT", "")
NO_CONFIG = ("--rename-command", "CONFIG", "")


@pytest.fixture
def service(own_redis):
    """A server whose scripts may not call INFO. Its clients may, through the proxy."""
    with Proxy(own_redis(*RENAMED_INFO, *NO_CLIENT).port) as proxy:
        proxy.rewrite = lambda request: request.replace(b"$4\r\nINFO\r\n", b"$4\r\nOFNI\r\n")
        yield proxy


def link_to(url, prefix="turnwheel"):
    return Partition(Settings(redis_url=url, prefix=prefix)).link("test")


@pytest.mark.parametrize("clients_may_ask", [True, False])
def test_without_info_in_scripts_no_tool_starts_until_the_replica_has_its_receipt(
    fleet_on, own_redis, service, clients_may_ask
):
    replica = own_redis("--replicaof", "127.0.0.1", str(service.target_port))
    until(lambda: "state=online" in ask(service.target_port, "OFNI"))
    fleet = fleet_on(service.url)
    if not clients_may_ask:
        service.rewrite = bytes
        fleet.environ["TURNWHEEL_REDIS_REPLICAS"] = "1"
    fleet.start_worker(SHOP, "--queues", "model")
    turn = fleet.submit("Go.", [Reply(calls=[Call("refund", {"key": "a"})]), "ok"])
    until(lambda: calls_of(turn))
    replica.process.signal(signal.SIGSTOP)
    fleet.start_worker(SHOP, "--queues", "tools")
    until(lambda: calls_of(turn)[0].status == "running")

    with pytest.raises(UnavailableError) as refusal:
        fleet.submit("Refused.")
    assert refusal.value.code == "replica_unavailable"
    assert not fleet.effects.rows()
    replica.process.signal(signal.SIGCONT)
    turn.result(timeout=30)
    assert fleet.effects.keys("refund") == ["a"]


def test_without_info_in_scripts_memory_is_still_watched(fleet_on, service):
    fleet = fleet_on(service.url)
    fleet.submit("Go.")
    ask(service.target_port, "SET", "ballast", "x" * 20_000_000)
    overview = Overview(link_to(service.url, fleet.prefix))
    ask(service.target_port, "CONFIG", "SET", "maxmemory", int(overview.snapshot().memory_bytes / 0.9))
    assert 0.85 < overview.snapshot().memory_ratio < 1
    with pytest.raises(OverloadedError, match="near its memory limit"):
        fleet.submit("Refused.")


def test_replicas_that_cannot_be_counted_are_not_taken_for_none(fleet_on, own_redis):
    fleet = fleet_on(own_redis(*RENAMED_INFO).url)
    with pytest.raises(ConfigurationError, match="TURNWHEEL_REDIS_REPLICAS"):
        fleet.submit("Go.")
    with pytest.raises(TurnwheelError, match="TURNWHEEL_REDIS_REPLICAS"):
        fleet.start_worker(SHOP)


@pytest.mark.parametrize(
    ("options", "hidden"),
    [
        (NO_CLIENT, []),
        (NO_CONFIG, ["appendfsync"]),
        (NO_CONFIG + RENAMED_INFO, ["appendfsync", "maxmemory-policy", "how full"]),
    ],
)
def test_each_setting_that_cannot_be_seen_is_a_warning(own_redis, options, hidden):
    warnings = check_server(link_to(own_redis(*options).url), disposable=False, replicas=0)
    assert len(warnings) == len(hidden)
    assert all(setting in warning for setting, warning in zip(hidden, warnings, strict=True))
