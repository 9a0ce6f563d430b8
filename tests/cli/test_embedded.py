"""Where the stand-in has to be made to behave like Redis."""

import pytest
import redis

from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.plumbing.local.redis import EmbeddedRedis


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    with (
        EmbeddedRedis(tmp_path_factory.mktemp("embedded")) as server,
        redis.from_url(server.url) as connection,
    ):
        yield connection


def test_a_script_may_declare_flags(connection):
    assert connection.register_script("#!lua flags=allow-oom\nreturn 7")() == 7


def test_a_failed_script_leaves_the_connection_usable(connection):
    with pytest.raises(redis.ResponseError, match="first second"):
        connection.eval(r"error('first\r\nsecond')", 0)
    assert connection.ping()


def test_a_value_larger_than_the_sockets_buffer_comes_back_whole(connection):
    value = bytes(range(256)) * 65536
    connection.set("large", value)
    assert connection.get("large") == value


def test_a_closed_subscription_is_no_longer_counted(connection):
    with connection.pubsub() as subscription:
        subscription.subscribe("presence")
        until(lambda: connection.pubsub_numsub("presence") == [(b"presence", 1)])
    until(lambda: connection.pubsub_numsub("presence") == [(b"presence", 0)])
