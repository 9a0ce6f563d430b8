"""Servers that a worker refuses, and managed ones that it accepts."""

import pytest

from tests.support.fleets import SHOP, calls_of
from turnwheel import ConfigurationError, TurnwheelError
from turnwheel_worker.plumbing.local.process import free_port, until
from turnwheel_worker.testing import Call, Reply

HIDDEN_CONFIG = ("--rename-command", "CONFIG", "")
EVICTING = ("--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (EVICTING, "noeviction"),
        (EVICTING + HIDDEN_CONFIG, "noeviction"),
        (("--appendonly", "no"), "TURNWHEEL_REDIS_DISPOSABLE=1"),
        (("--cluster-enabled", "yes", "--cluster-port"), "node of a cluster"),
    ],
)
def test_a_worker_refuses_an_unsafe_redis_and_says_what_to_change(fleet_on, own_redis, options, advice):
    bus_port = [str(free_port())] if options[-1] == "--cluster-port" else []
    with pytest.raises(TurnwheelError, match=advice) as refusal:
        fleet_on(own_redis(*options, *bus_port).url).start_worker(SHOP)
    assert "Traceback" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "environ"),
    [
        (("--appendonly", "no"), {"TURNWHEEL_REDIS_DISPOSABLE": "1"}),
        (HIDDEN_CONFIG, {}),
        (
            ("--user", "default", "on", "nopass", "~*", "&*", "+@all", "-@admin", "-@dangerous"),
            {"TURNWHEEL_REDIS_REPLICAS": "0"},
        ),
    ],
)
def test_a_worker_runs_on_a_disposable_or_a_managed_redis(fleet_on, own_redis, options, environ):
    fleet = fleet_on(own_redis(*options).url)
    fleet.start_worker(SHOP, environ=environ)
    assert fleet.submit("Go.", ["ok"]).result(timeout=30).text == "ok"


def test_a_newer_store_format_is_refused_by_workers_and_clients(fleet, raw_redis):
    raw_redis.hset(f"{fleet.prefix}:meta", "format", 3)
    with pytest.raises(TurnwheelError, match="Upgrade turnwheel"):
        fleet.start_worker(SHOP)
    with pytest.raises(ConfigurationError, match="Upgrade turnwheel"):
        fleet.submit("Go.")


def test_the_store_records_its_format(fleet, raw_redis):
    fleet.submit("Go.")
    assert raw_redis.hget(f"{fleet.prefix}:meta", "format") == "2"


def test_what_is_running_when_the_format_moves_on_changes_nothing_more(fleet, raw_redis):
    worker = fleet.start_worker(SHOP)
    calls = [Call("hold_alone", {"key": "k"}), Call("refund", {"key": "a"})]
    turn = fleet.submit("Go.", [Reply(calls=calls), "ok"], session="s")
    fleet.effects.wait_for("start", "k")
    raw_redis.hset(f"{fleet.prefix}:meta", "format", 3)
    before = raw_redis.hgetall(f"{fleet.prefix}:{{0}}:turn:{turn.id}")

    fleet.effects.wait_for("signalled", "k")
    until(lambda: "Upgrade turnwheel" in worker.output)
    for act in (turn.cancel, turn.resume, lambda: calls_of(turn), lambda: fleet.client.delete_session("s")):
        with pytest.raises(ConfigurationError, match="Upgrade turnwheel"):
            act()
    worker.stop()
    assert raw_redis.hgetall(f"{fleet.prefix}:{{0}}:turn:{turn.id}") == before
    assert not fleet.effects.keys("refund")


def test_an_option_that_no_worker_knows_fails_the_turn_by_name(fleet, raw_redis):
    turn = fleet.submit("Go.", ["ok"])
    key = f"{fleet.prefix}:{{0}}:turn:{turn.id}"
    raw_redis.hset(key, "options", raw_redis.hget(key, "options").replace("{", '{"telepathy":true,', 1))
    fleet.start_worker(SHOP)
    assert turn.wait(timeout=30).error.code == "unknown_field"
