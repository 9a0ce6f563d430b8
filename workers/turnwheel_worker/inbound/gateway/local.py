"""The console alone, on this machine, for `turnwheel dev` and the demo."""

import secrets
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from turnwheel_worker.inbound.gateway.access import Holder, Role
from turnwheel_worker.inbound.gateway.backend import Backend
from turnwheel_worker.inbound.gateway.console import ROOT
from turnwheel_worker.inbound.gateway.console.app import create_console
from turnwheel_worker.inbound.gateway.memory import BoundMemory
from turnwheel_worker.inbound.gateway.server import Server, listen
from turnwheel_worker.inbound.gateway.settings import GatewaySettings
from turnwheel_worker.plumbing.local.process import is_free


@contextmanager
def local_console(environ: Mapping[str, str], port: int) -> Iterator[str]:
    """Serves it on a thread, at `port` if that is free. Gives a link that signs in with every right."""
    token = secrets.token_urlsafe(24)
    others = {name: value for name, value in environ.items() if not name.endswith("_TOKENS")}
    settings = GatewaySettings.from_environ(others, api_tokens=token)
    backend = Backend(settings)
    app = create_console(settings, {token: Holder(tuple(Role), None)}, backend, BoundMemory(), is_local=True)
    server = Server(app, backend, access_log=False)
    with listen("127.0.0.1", port if is_free(port) else 0) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], name="turnwheel-console", daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}{ROOT}/sign-in?token={token}"
        finally:
            server.should_exit = True
            thread.join()
