"""The two servers of chats, in front of one worker. Both serve the same paths, for the tenant `ours`."""

import sys
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.fleets import make_fleet
from tests.support.gateways import Gateway, bearer
from turnwheel_worker.plumbing.local.process import free_port, is_free

DESK = "tests.support.apps.chats:runtime"


@dataclass(frozen=True)
class Server:
    url: str
    #: The headers of someone who may send messages, of someone who may approve, and of another tenant's.
    user: dict
    approver: dict
    stranger: dict


@contextmanager
def chat_servers(redis_server, tmp_path_factory):
    with make_fleet(redis_server.url, tmp_path_factory.mktemp("chats")) as fleet:
        port = free_port()
        backend = fleet.spawn(sys.executable, "-m", "tests.support.chat_backend", str(port))
        with Gateway(fleet, environ={"TURNWHEEL_KEEPALIVE_SECONDS": "0.2"}) as gateway:
            fleet.start_worker(DESK)
            backend.wait_until(lambda: not is_free(port), "the backend to start")
            tokens = map(bearer, ("ours-api==", "ours-approver", "theirs-approver"))
            users = ({"x-user": name} for name in ("manager@ours", "manager@ours", "manager@theirs"))
            fleet.servers = {
                "gateway": Server(gateway.url, *tokens),
                "backend": Server(f"http://127.0.0.1:{port}", *users),
            }
            yield fleet
            assert "Traceback" not in gateway.process.output + backend.output
