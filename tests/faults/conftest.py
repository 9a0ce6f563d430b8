import pytest

from tests.support.fleets import make_fleet
from tests.support.proxy import Proxy
from turnwheel_worker.plumbing.local.redis import LocalRedis


@pytest.fixture
def fleet_on(real_redis, tmp_path):
    """Makes fleets on a Redis of the test's choosing."""
    fleets = []

    def make(url):
        fleets.append(make_fleet(url, tmp_path))
        return fleets[-1]

    yield make
    for fleet in fleets:
        fleet.close()
        for worker in fleet.workers:
            print(f"--- {worker.pid}\n{worker.output[-6000:]}")


@pytest.fixture
def own_redis(real_redis, tmp_path):
    """Starts servers that the test may harm."""
    servers = []

    def start(*options):
        servers.append(LocalRedis(tmp_path / f"redis-{len(servers)}", options=options))
        return servers[-1].start()

    yield start
    for server in servers:
        server.process.kill()


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as proxy:
        yield proxy
