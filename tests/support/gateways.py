"""`turnwheel serve` as a child process, and reading its event streams."""

import json
import re
import socket
import sys

import httpx

from turnwheel import Event
from turnwheel_worker.testing.fleet import DEFAULT_MODEL

API_TOKEN, NEXT_API_TOKEN, APPROVER_TOKEN = (
    "api-0123456789abcdef",
    "api-fedcba9876543210",
    "yes-0123456789abcdef",
)
TOKENS = {
    "TURNWHEEL_API_TOKENS": f"{API_TOKEN}, {NEXT_API_TOKEN}",
    "TURNWHEEL_APPROVER_TOKENS": APPROVER_TOKEN,
    "TURNWHEEL_TENANT_TOKENS": "ours=ours-api==, theirs=theirs-api==",
    "TURNWHEEL_TENANT_APPROVER_TOKENS": "ours=ours-approver,theirs=theirs-approver",
}
SERVE = (sys.executable, "-m", "turnwheel_worker", "serve")


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Gateway:
    """`api`, `approver` and `stranger` are HTTP clients with each kind of token, and with none."""

    def __init__(self, fleet, *arguments, environ=None):
        self.fleet = fleet
        process = self.process = fleet.spawn(
            *SERVE, "--port", "0", *arguments, environ={**TOKENS, **(environ or {})}
        )
        process.wait_until(lambda: "is ready" in process.output, "the gateway to start")
        self.port = int(re.search(r"http://127\.0\.0\.1:(\d+)", process.output)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.api, self.approver, self.stranger = (
            httpx.Client(base_url=self.url, headers=headers, timeout=30, trust_env=False, verify=False)
            for headers in (bearer(API_TOKEN), bearer(APPROVER_TOKEN), {})
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in (self.api, self.approver, self.stranger):
            client.close()
        self.process.kill()

    def submit(self, script=None, **fields):
        """Give the new turn's path."""
        if script is not None:
            self.fleet.model.script = script
        reply = self.api.post("/v1/turns", json={"input": "Go.", "model": DEFAULT_MODEL, **fields})
        assert reply.status_code == 202, reply.text
        assert reply.headers["location"] == f"/v1/turns/{reply.json()['id']}"
        return reply.headers["location"]

    def ended(self, turn):
        report = self.api.get(turn, params={"wait": 25}).json()
        assert report["ended_at"], report
        return report

    def first_event(self, turn, kind):
        with self.api.stream("GET", f"{turn}/events") as stream:
            return next(event for event in events_in(stream.iter_bytes()) if event.type == kind)

    def send_head(self, request_line, headers, receive_buffer=None):
        """Give a socket on which only a request's head has been sent."""
        connection = socket.socket()
        connection.settimeout(30)
        if receive_buffer:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        connection.connect(("127.0.0.1", self.port))
        lines = [f"{request_line} HTTP/1.1", "Host: gateway", *map(": ".join, headers.items()), "", ""]
        connection.sendall("\r\n".join(lines).encode())
        return connection


def events_in(chunks):
    """Parse a stream as EventSource does: an event counts only once its blank line has come."""
    pending = b""
    for chunk in chunks:
        *frames, pending = (pending + chunk).split(b"\n\n")
        for frame in frames:
            fields = [line.split(": ", 1) for line in frame.decode().splitlines() if not line.startswith(":")]
            if fields:
                assert [name for name, _ in fields] == ["id", "event", "data"]
                yield Event(fields[0][1], fields[1][1], json.loads(fields[2][1]))


def problem_of(response):
    """The status, code and path of an error."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    body = response.json()
    assert body["status"] == response.status_code
    return response.status_code, body["code"], body["path"]
