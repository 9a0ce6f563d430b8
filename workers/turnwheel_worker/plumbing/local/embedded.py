"""The stand-in for machines without Redis: fakeredis on loopback, run as `python -m ... PORT`."""

import socket
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from socketserver import BaseRequestHandler
from typing import Any

import redis
from fakeredis import TcpFakeServer
from fakeredis._clients._tcp_server import encode_reply
from fakeredis._helpers import SimpleError
from fakeredis._socket._fakesocket import FakeSocket

_READ_SIZE = 1 << 20


class _Session(FakeSocket):
    """One client's commands. Its replies, and messages from its channels, are queued ready to send."""

    def __init__(self, server: TcpFakeServer, outbox: SimpleQueue[bytes]) -> None:
        super().__init__(server.fake_server, db=0, client_class=redis.Redis)
        self._outbox = outbox

    def put_response(self, msg: Any) -> None:
        self._outbox.put(encode_reply(msg, self._client_info.protocol_version))

    def _decode_error(self, error: SimpleError) -> Any:
        # Sent as it is, so that its code survives; but the protocol allows an error only one line.
        return SimpleError(" ".join(error.value.splitlines()))

    def eval(self, script: bytes, numkeys: int, *keys_and_args: bytes) -> Any:
        # fakeredis would hand Redis 7's `#!lua` line to Lua. As a comment it keeps the line numbers.
        if script.startswith(b"#!"):
            script = b"--" + script
        return super().eval(script, numkeys, *keys_and_args)


class _Handler(BaseRequestHandler):
    """fakeredis's own handler polls, and drops a client whose reply outgrows the socket's buffer."""

    server: TcpFakeServer

    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        outbox: SimpleQueue[bytes] = SimpleQueue()
        session = _Session(self.server, outbox)
        threading.Thread(target=self._send, args=(outbox,), daemon=True).start()
        try:
            with suppress(ConnectionError):
                while data := self.request.recv(_READ_SIZE):
                    session.sendall(data)
        finally:
            # At once, because a closed subscription is how the fleet learns that a worker has died.
            with self.server.fake_server.lock:
                session.kill()
            outbox.put(b"")

    def _send(self, outbox: SimpleQueue[bytes]) -> None:
        with suppress(OSError):
            while reply := outbox.get():
                self.request.sendall(reply)


class _Server(TcpFakeServer):
    request_queue_size = socket.SOMAXCONN


def serve(port: int) -> None:
    server = _Server(("127.0.0.1", port))
    server.RequestHandlerClass = _Handler
    # In Redis's words, so that one check waits for either.
    print("Ready to accept connections", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
