"""An endpoint for webhooks, which notes every request and answers as its test says."""

import base64
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from turnwheel_worker.plumbing.local.process import until

SECRET, NEXT_SECRET = (f"whsec_{base64.b64encode(byte * 32).decode()}" for byte in (b"\xfb", b"\xff"))


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def data(self):
        return json.loads(self.body)["data"]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Received(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        respond = self.server.respond
        self.server.requests.append(request)
        status, *headers = respond(request)
        self.send_response(status)
        for header in {"Content-Length": "0", **dict(headers)}.items():
            self.send_header(*header)
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """`respond(request)` gives a status and then any headers, as pairs."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []
        self.respond = lambda _: [204]
        self.released = threading.Event()
        self.environ = {
            "TURNWHEEL_WEBHOOK_URL": f"http://127.0.0.1:{self.server_port}/hook?key=s3cret",
            "TURNWHEEL_WEBHOOK_SECRET": SECRET,
            "TURNWHEEL_WEBHOOK_RETRY_SECONDS": "0.05,0.05",
        }
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def hang(self, _):
        self.released.wait()
        return [204]

    def answer_in_order(self, *answers):
        """The last one answers all further requests."""
        first = len(self.requests)
        self.respond = lambda _: answers[min(len(self.requests) - first, len(answers)) - 1]

    def wait_for(self, count):
        until(lambda: len(self.requests) >= count, what=f"{count} deliveries")
        return self.requests[:count]

    def handle_error(self, *_):
        """Workers hang up on purpose."""

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()
