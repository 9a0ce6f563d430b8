"""A Redis that takes connections and never answers, as behind a firewall that drops packets."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from turnwheel import UnavailableError
from turnwheel.settings import Settings
from turnwheel.store.partition import Partition


def test_threads_that_wait_for_a_connection_do_not_each_wait_out_a_timeout():
    with socket.create_server(("127.0.0.1", 0), backlog=128) as server, ThreadPoolExecutor(30) as threads:
        settings = Settings(redis_url=f"redis://127.0.0.1:{server.getsockname()[1]}/0")
        link = Partition(settings).link("crowd", size=1, timeout=0.1)
        pings = [threads.submit(link.command, "PING") for _ in range(30)]
        assert {type(ping.exception()) for ping in pings} == {UnavailableError}

        attempts = 0
        server.setblocking(False)
        with suppress(BlockingIOError):
            while True:
                server.accept()[0].close()
                attempts += 1
    assert 0 < attempts < len(pings)
