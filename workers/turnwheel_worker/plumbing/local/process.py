"""A child process whose output goes to a file."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from turnwheel.errors import TurnwheelError

T = TypeVar("T")

_LOG_TAIL = 4000


def until(condition: Callable[[], T | None], timeout: float = 30, what: str = "a condition") -> T:
    """Wait for `condition` to give something true, and give that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout:g} s for {what}.")
        time.sleep(0.01)
    return value


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_free(port: int) -> bool:
    try:
        # BSD lets a server on one address share its port with a server on all of them.
        for host in ("127.0.0.1", ""):
            with socket.socket() as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((host, port))
    except OSError:
        return False
    return True


def interrupt_on_termination() -> None:
    """Make SIGTERM and SIGHUP unwind like Ctrl-C, so that children are stopped on the way out."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def interrupt(*_: object) -> None:
        # Only once: an impatient second Ctrl-C would cut the unwinding short.
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)


class Child:
    def __init__(
        self,
        command: Sequence[str],
        log: Path,
        environ: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.log = log
        with log.open("wb") as output:
            # In a session of its own, so that Ctrl-C reaches only the parent, which stops children in order.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=environ,
                cwd=cwd,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        self.pid = self._process.pid

    @property
    def output(self) -> str:
        return self.log.read_text(encoding="utf-8", errors="replace")

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def wait_until(self, ready: Callable[[], object], what: str, timeout: float = 60) -> None:
        """Raises `TurnwheelError`, with the end of the log, if the process exits first."""
        try:
            until(lambda: ready() or self.exit_code is not None, timeout, what)
        except BaseException:
            self.kill()
            raise
        if self.exit_code is not None:
            raise TurnwheelError(
                f"Exited while waiting for {what}:\n{self.output[-_LOG_TAIL:]}", code="start_failed"
            )

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def wait(self, timeout: float | None = 30) -> int:
        return self._process.wait(timeout)

    def kill(self) -> None:
        """As `kill -9`."""
        self._process.kill()
        self._process.wait()

    def kill_group(self) -> None:
        """Kill it together with any children that it has."""
        if self.exit_code is None:
            os.killpg(self.pid, signal.SIGKILL)
            self._process.wait()

    def stop(self, timeout: float = 30) -> int:
        """Ask it to stop, and kill it if it has not in time."""
        self.signal(signal.SIGTERM)
        self.signal(signal.SIGCONT)
        try:
            return self.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            return self.wait()
