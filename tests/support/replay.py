"""A loopback HTTP server that gives prepared replies, in order, to whatever is posted to it."""

import json
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "test-key-0123456789"


@dataclass(frozen=True)
class Reply:
    #: With `None`, not even the headers are sent.
    body: bytes | None
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "text/event-stream"})
    #: The size of the HTTP chunks, each of which the client receives on its own.
    chunk_size: int | None = None
    #: After the body: "end" it properly, "hang" until the client leaves, or "cut" the connection.
    then: str = "end"


@dataclass(frozen=True)
class Received:
    path: str
    headers: dict
    body: dict
    #: Requests with the same port came over the same connection.
    client_port: int
    raw: bytes = field(repr=False)


class ReplayServer(ThreadingHTTPServer):
    """Use it in a `with` block. `environ` points all four providers at it."""

    daemon_threads = False
    request_queue_size = 128

    def __init__(self, replies=(), tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies = deque(replies)
        self.requests = []
        #: Set once a reply has begun to hang.
        self.hanging = threading.Event()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.environ = {
            **{f"{name}_API_KEY": KEY for name in ("ANTHROPIC", "OPENAI", "XAI", "GEMINI")},
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "XAI_BASE_URL": f"{self.url}/v1",
        }
        self._tls = tls
        self._connections = []
        self._thread = threading.Thread(target=self.serve_forever, args=(0.005,))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self._thread.join()
        self.close_connections()
        self.server_close()

    def close_connections(self):
        for connection in self._connections:
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def get_request(self):
        connection, address = super().get_request()
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        self._connections.append(connection)
        return connection, address


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # Clients leave in mid-reply on purpose.
            super().handle()

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(
            Received(self.path, headers, json.loads(raw), self.client_address[1], raw)
        )
        try:
            reply = self.server.replies.popleft()
        except IndexError:
            reply = Reply(b'{"error": {"message": "the replay server has no reply left"}}', status=400)
        if reply.body is not None:
            self._send(reply)
        if reply.then == "hang":
            self.server.hanging.set()
            self.rfile.read()
        self.close_connection = reply.then != "end"

    def _send(self, reply):
        self.send_response(reply.status)
        for name, value in {**reply.headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        size = reply.chunk_size or len(reply.body) or 1
        chunks = [reply.body[start : start + size] for start in range(0, len(reply.body), size)]
        if reply.then == "end":
            chunks.append(b"")
        self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks))

    def log_message(self, *_):
        pass


def sse(events):
    """Events as a stream, each named after its `type` if it has one."""
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ).encode()


def anthropic_events(message):
    """The stream in which the Messages API would have sent a whole message."""
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        opening, deltas = dict(block), []
        for name in ("text", "thinking", "signature"):
            if name in block:
                opening[name] = ""
                deltas.append({"type": f"{name}_delta", name: block[name]})
        if "input" in block:
            opening["input"] = {}
            arguments = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            deltas.append({"type": "input_json_delta", "partial_json": arguments})
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"]},
        "usage": message["usage"],
    }
    yield {"type": "message_stop"}


def responses_events(response):
    """The stream in which the Responses API would have sent a whole response."""
    yield {"type": "response.created", "response": {**response, "status": "in_progress", "output": []}}
    for index, item in enumerate(response["output"]):
        for part in (item.get("summary") or []) + (item.get("content") or []):
            kind = "reasoning_summary_text" if part["type"] == "summary_text" else part["type"]
            yield {"type": f"response.{kind}.delta", "delta": part.get("text", part.get("refusal"))}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}
