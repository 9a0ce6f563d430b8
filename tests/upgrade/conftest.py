import pytest

from tests.upgrade.deployment import Deployment

pytest.register_assert_rewrite("tests.upgrade.history")


@pytest.fixture
def deployment(released, redis_server, tmp_path):
    with Deployment(released, redis_server.url, tmp_path) as deployment:
        yield deployment
        for process in deployment.fleet.workers:
            print(f"--- {process.pid}\n{process.output[-4000:]}")
