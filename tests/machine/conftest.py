import pytest

from turnwheel_worker.plumbing.local.redis import LocalRedis


@pytest.fixture(scope="module")
def url(real_redis, tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("machine"), options=("--appendonly", "no")) as server:
        yield server.url
