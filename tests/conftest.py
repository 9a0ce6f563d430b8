import gc
import os
import shutil

import pytest
import redis

from tests.support.cluster import LocalCluster, slots_of
from tests.support.features import afresh
from tests.support.fleets import PARTITIONS, SHOP, make_fleet
from tests.support.programs import lacking
from tests.support.released import install_released
from turnwheel_worker.plumbing.local.redis import LocalRedis, find_server

# The tests start hundreds of processes. Where images set this, each would compile the whole package anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# A folder with the `redis-server` to test on, in place of the one on PATH.
if folder := os.environ.get("TEST_REDIS_BIN"):
    if not shutil.which("redis-server", path=folder):
        raise pytest.UsageError(f"TEST_REDIS_BIN is {folder}, which has no redis-server.")
    os.environ["PATH"] = os.path.abspath(folder) + os.pathsep + os.environ["PATH"]


# Collecting the tests makes millions of objects that last for the whole run.
gc.set_threshold(200_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A module whose tests share a fleet or a server runs in one process, so that it is started once."""
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs.values()
        if any(each[-1].scope == "module" for each in fixtures) and not item.get_closest_marker(
            "xdist_group"
        ):
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))
    gc.freeze()
    gc.set_threshold(5000)


@pytest.fixture(scope="session")
def real_redis():
    """Skips tests that need a real server where there is none. In CI that is a failure."""
    if not find_server():
        lacking("redis-server or valkey-server on PATH")


@pytest.fixture(scope="session")
def redis_server(real_redis, tmp_path_factory):
    """One server for all tests that do it no harm. Each fleet has its own key prefix."""
    directory = tmp_path_factory.mktemp("redis")
    # A busy machine must not make the nodes give each other up.
    with LocalCluster(directory, node_timeout=30) if PARTITIONS else LocalRedis(directory) as server:
        yield server


@pytest.fixture(scope="session")
def raw_redis(redis_server):
    """To the server that holds the operator's own turns."""
    server = redis_server.primary_of(*slots_of(1)) if PARTITIONS else redis_server
    with redis.Redis.from_url(server.url, decode_responses=True) as connection:
        yield connection


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The folder with the `python` and the `turnwheel` of 0.1.0."""
    return install_released(tmp_path_factory.mktemp("released"))


@pytest.fixture
def fleet(redis_server, tmp_path):
    """A fleet with no workers yet."""
    with make_fleet(redis_server.url, tmp_path) as fleet:
        yield fleet
        for worker in fleet.workers:
            print(f"--- {worker.pid}\n{worker.output[-6000:]}")


@pytest.fixture(scope="session")
def _shop(redis_server, tmp_path_factory):
    with make_fleet(redis_server.url, tmp_path_factory.mktemp("shop")) as fleet:
        fleet.start_workers(SHOP, 2)
        yield fleet


@pytest.fixture
def shop(_shop):
    """Two running workers with the tools of `tests.support.apps.shop`. Tests share them, so kill neither."""
    with afresh(_shop) as fleet:
        yield fleet
