"""The worker's ends of its fork server and of each child."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from turnwheel.plumbing.forks import reset_after_fork
from turnwheel_worker.core.engine.isolation import forkserver
from turnwheel_worker.core.engine.isolation.source import Source

_EXIT_SECONDS = 1.0


class Child:
    def __init__(self, connection: socket.socket, leash: socket.socket) -> None:
        self._socket = connection
        self._connection = Connection(os.dup(connection.fileno()))
        self._leash = leash
        #: Known once it is ready for calls.
        self.pid: int | None = None
        self.idle_since = 0.0
        reset_after_fork(self)

    def send(self, message: object) -> None:
        with suppress(OSError):  # The next `receive` finds that it has gone.
            self._connection.send(message)

    def receive(self, timeout: float | None = None) -> Any:
        """None if it has gone, or has said nothing in time."""
        # The leash too, since a process that it started may keep the connection open.
        if self._connection in wait([self._connection, self._leash], timeout):
            with suppress(EOFError, OSError):
                return self._connection.recv()
        return None

    def has_gone(self, timeout: float = 0) -> bool:
        return bool(wait([self._leash], timeout))

    def dismiss(self) -> None:
        """Have it leave the lifespan and exit. Whoever waits in `receive` wakes."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def kill(self) -> None:
        """Returns at once."""
        with suppress(OSError):
            self._leash.shutdown(socket.SHUT_WR)
        self.dismiss()

    def bury(self) -> str:
        """Kill it if need be, and say how it ended."""
        self.kill()
        report = b""
        if self.pid and self.has_gone(_EXIT_SECONDS):
            with suppress(OSError):
                report = self._leash.recv(16)
            if not report:  # The fork server has died, and left it an orphan.
                forkserver.kill_families([self.pid])
        self.after_fork()
        if not report:
            return "cause unknown"
        code = int(report)
        return f"exit code {code}" if code >= 0 else f"signal {-code}, {signal.strsignal(-code)}"

    def after_fork(self) -> None:
        for each in (self._connection, self._socket, self._leash):
            each.close()


class Server:
    """Starts when it is made. Requests wait in its socket until it has loaded the code."""

    def __init__(self, source: Source) -> None:
        self._control, theirs = _blocking_pair()
        reset_after_fork(self)
        self._wait: Callable[[], object]
        with theirs:
            if loader := source.find_loader():
                # A new interpreter shares no connection or lock with the worker.
                process = subprocess.Popen(
                    forkserver.COMMAND,
                    stdin=theirs.fileno(),
                    env=forkserver.environment(loader),
                    start_new_session=True,
                )
                self._pid, self._wait = process.pid, process.wait
            else:
                sys.stdout.flush()
                self._pid = os.fork()
                if self._pid == 0:
                    forkserver.run_and_exit(lambda: forkserver.ForkServer(lambda: source.code, theirs).run())
                self._wait = lambda: os.waitpid(self._pid, 0)

    def has_gone(self, timeout: float = 0) -> bool:
        return bool(wait([self._control], timeout))

    def fork(self) -> Child:
        (connection, its_connection), (leash, its_leash) = _blocking_pair(), _blocking_pair()
        with its_connection, its_leash, suppress(ConnectionError):  # The child is then found to have gone.
            socket.send_fds(self._control, [b"+"], [its_connection.fileno(), its_leash.fileno()])
        return Child(connection, leash)

    def close(self) -> None:
        """Its children die with it."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)
        self.has_gone(_EXIT_SECONDS)
        with suppress(OSError):
            os.kill(self._pid, signal.SIGKILL)  # It may still be importing.
            self._wait()
        self._control.close()

    def after_fork(self) -> None:
        # A copy would keep the server, and so its children, alive after the worker.
        self._control.close()


def _blocking_pair() -> tuple[socket.socket, socket.socket]:
    """`Connection` cannot wait on a socket with a default timeout, which Celery sets while it reconnects."""
    pair = socket.socketpair()
    for each in pair:
        each.setblocking(True)
    return pair


def retire(children: list[Child], patience: float) -> None:
    """Let idle children leave their lifespans."""
    deadline = time.monotonic() + patience
    for child in children:
        child.dismiss()
    for child in children:
        child.has_gone(max(deadline - time.monotonic(), 0))
        child.bury()
