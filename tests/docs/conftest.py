import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.mcp_servers import VOUCHER


@pytest.fixture
def turnwheel_redis_url(redis_server):
    return redis_server.url


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A reader's empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.fixture
def service():
    """Stands in for the reader's own backends."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            server.requests.append(self)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(VOUCHER).encode() if self.path == "/sign" else self.path.encode())

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
