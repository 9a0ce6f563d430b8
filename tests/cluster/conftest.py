"""One cluster for the whole folder: three primaries, each with a replica. Tests leave it whole."""

from itertools import count

import pytest

from tests.support.cluster import LocalCluster, slots_of
from tests.support.features import afresh
from tests.support.fleets import SHOP, make_fleet
from turnwheel.settings import Settings
from turnwheel.store.partition import Partitions

PARTITIONS = 3
SLOTS = slots_of(PARTITIONS)


def _tenant_in(number):
    partitions = Partitions(Settings(redis_url="redis+cluster://127.0.0.1"), count=PARTITIONS)
    return next(
        name for name in map("tenant-{}".format, count()) if partitions.number_of_tenant(name) == number
    )


#: One for each partition.
TENANTS = [_tenant_in(number) for number in range(PARTITIONS)]


@pytest.fixture(scope="session")
def cluster(real_redis, tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("cluster"), replicas=1, node_timeout=3) as cluster:
        yield cluster


@pytest.fixture
def fleet(cluster, tmp_path):
    """A fleet with no workers yet."""
    with make_fleet(cluster.url, tmp_path, partitions=PARTITIONS) as fleet:
        yield fleet
        for worker in fleet.workers:
            print(f"--- {worker.pid}\n{worker.output[-6000:]}")


@pytest.fixture(scope="module")
def _shop(cluster, tmp_path_factory):
    with make_fleet(cluster.url, tmp_path_factory.mktemp("shop"), partitions=PARTITIONS) as fleet:
        fleet.start_worker(SHOP)
        yield fleet


@pytest.fixture
def shop(_shop):
    """One running worker, which a module's tests share."""
    with afresh(_shop) as fleet:
        yield fleet
        print(fleet.workers[0].output[-6000:])
