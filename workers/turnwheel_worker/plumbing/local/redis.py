"""A Redis server of our own, on loopback."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from turnwheel.errors import ConfigurationError
from turnwheel_worker.plumbing.local.process import Child, free_port

FALLBACK_NOTICE = (
    "Neither redis-server nor valkey-server is on PATH, so this uses an embedded stand-in, which keeps "
    "nothing once it stops. For a real server: `apt install redis-server`, `dnf install valkey` or "
    "`brew install redis`."
)


def find_server() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


class LocalRedis:
    """Keeps its append-only file in `directory`. `options` are more arguments for the server."""

    #: Whether its data outlives it.
    durable = True

    def __init__(self, directory: Path, *, port: int | None = None, options: Sequence[str] = ()) -> None:
        self.directory = directory
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._options = options
        self.process: Child | None = None

    @property
    def environ(self) -> dict[str, str]:
        """The variables that point clients and workers at this server."""
        return {"TURNWHEEL_REDIS_URL": self.url} | (
            {} if self.durable else {"TURNWHEEL_REDIS_DISPOSABLE": "1"}
        )

    def start(self, *, pass_fds: Sequence[int] = ()) -> Self:
        """Also starts it again, on the same port and data, after `stop` or a kill."""
        if self.process and self.process.exit_code is None:
            return self
        command = self._command()
        self.directory.mkdir(parents=True, exist_ok=True)
        process = self.process = Child(command, self.directory / "redis.log", pass_fds=pass_fds)
        process.wait_until(lambda: "Ready to accept connections" in process.output, "Redis to start")
        return self

    def stop(self) -> None:
        if self.process:
            self.process.stop()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _command(self) -> list[str]:
        server = find_server()
        if server is None:
            raise ConfigurationError("Neither redis-server nor valkey-server is on PATH.")
        return [
            *(server, "--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(self.directory)),
            *("--save", "", "--appendonly", "yes", "--appendfsync", "always", *self._options),
        ]


class EmbeddedRedis(LocalRedis):
    """fakeredis in a process of its own. Only its log goes in `directory`."""

    durable = False

    def _command(self) -> list[str]:
        return [sys.executable, "-P", "-m", "turnwheel_worker.plumbing.local.embedded", str(self.port)]


def choose_redis(directory: Path, *, port: int | None = None) -> LocalRedis:
    """A real server if one is on PATH, or else the embedded stand-in. It is not yet started."""
    return (LocalRedis if find_server() else EmbeddedRedis)(directory, port=port)


def start_redis(directory: Path) -> LocalRedis:
    """Start the best server that this machine has. Stop it with `stop`, or use it in a `with`."""
    return choose_redis(directory).start()
