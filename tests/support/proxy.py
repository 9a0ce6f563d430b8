"""A TCP proxy on loopback that stands between a fleet and its Redis, and misbehaves on request."""

import socket
import threading
from contextlib import suppress


class Flow:
    """One proxied connection."""

    def __init__(self, client, server):
        self.client, self.server = client, server
        self.silent = False
        self.lose_next_reply = False
        #: The first bytes that the client sent, which hold its CLIENT SETNAME.
        self.greeting = b""

    def cut(self):
        for side in (self.client, self.server):
            with suppress(OSError):
                side.shutdown(socket.SHUT_RDWR)


class Proxy:
    def __init__(self, target_port):
        #: New connections go here, so changing it is a failover behind one address.
        self.target_port = target_port
        self.refusing = False
        #: A function of a request's bytes. When it says so, Redis gets the request and the reply is lost.
        self.loses_reply_to = None
        self.replies_lost = 0
        #: A function that changes a request's bytes on their way to Redis.
        self.rewrite = bytes
        self.bytes_sent = 0
        self._flows = set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        threading.Thread(target=self._accept, daemon=True).start()

    def flows(self, named=""):
        return [flow for flow in list(self._flows) if named.encode() in flow.greeting]

    def cut(self, named=""):
        """Close the open connections, or those whose client name contains `named`."""
        for flow in self.flows(named):
            flow.cut()

    def silence(self, named=""):
        """Leave the open connections half-open: nothing passes, and neither side hears the other close."""
        for flow in self.flows(named):
            flow.silent = True

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError):
            if self.refusing:
                return
            with socket.create_connection(("127.0.0.1", self.target_port)) as server:
                for side in (client, server):
                    side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                flow = Flow(client, server)
                self._flows.add(flow)
                replies = threading.Thread(target=self._pass_replies, args=(flow,), daemon=True)
                replies.start()
                self._pass_requests(flow)
                replies.join()
                self._flows.discard(flow)

    def _pass_requests(self, flow):
        with suppress(OSError):
            while data := flow.client.recv(65536):
                if len(flow.greeting) < 256:
                    flow.greeting += data[:256]
                if flow.silent:
                    continue
                if (loses := self.loses_reply_to) and loses(data):
                    flow.lose_next_reply = True
                self.bytes_sent += len(data)
                flow.server.sendall(self.rewrite(data))
        if not flow.silent:
            flow.cut()

    def _pass_replies(self, flow):
        with suppress(OSError):
            while data := flow.server.recv(65536):
                if flow.lose_next_reply:
                    self.replies_lost += 1
                    break
                if not flow.silent:
                    flow.client.sendall(data)
        if not flow.silent:
            flow.cut()
