"""The HTTP server behind `--metrics-port`: /metrics, /healthz and /readyz."""

import logging
import socket
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import generate_latest

from turnwheel.errors import ConfigurationError
from turnwheel.plumbing.forks import reset_after_fork
from turnwheel_worker.inbound.monitoring.exporter import Exporter
from turnwheel_worker.inbound.monitoring.health import Health, Phase

log = logging.getLogger("turnwheel.monitoring")

_TEXT = "text/plain; charset=utf-8"
_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
#: The phases in which each probe passes.
_PROBES = {"/healthz": set(Phase) - {Phase.STALLED}, "/readyz": {Phase.READY}}


class MonitoringServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, health: Health) -> None:
        self.health = health
        self.exporter = Exporter(health)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise ConfigurationError(
                f"Cannot serve metrics on {host} port {port}: {error.strerror}. "
                "Choose another --metrics-port or --metrics-host."
            ) from error
        reset_after_fork(self)

    def start(self) -> None:
        """Serve until the process exits, so that probes are answered all through a drain."""
        threading.Thread(target=self.serve_forever, name="turnwheel-monitoring", daemon=True).start()

    def after_fork(self) -> None:
        # A tool's child that outlived the worker would keep the port from its successor.
        self.socket.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            log.exception("A request to the metrics port failed.")


class _Handler(BaseHTTPRequestHandler):
    server: MonitoringServer
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._reply(HTTPStatus.OK, generate_latest(self.server.exporter), _EXPOSITION)
        elif path in _PROBES:
            phase, problems = self.server.health.check()
            status = HTTPStatus.OK if phase in _PROBES[path] else HTTPStatus.SERVICE_UNAVAILABLE
            self._reply(status, "\n".join([phase, *problems, ""]).encode())
        else:
            self._reply(HTTPStatus.NOT_FOUND, b"The paths are /metrics, /healthz and /readyz.\n")

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Probes and scrapes would fill the log."""

    def _reply(self, status: HTTPStatus, body: bytes, content_type: str = _TEXT) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
