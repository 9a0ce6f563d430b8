"""Real worker processes, a client and a scripted model, under a key prefix of their own."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from turnwheel import Client, Turn
from turnwheel.submit_options import SubmitInput
from turnwheel_worker.plumbing.local.process import Child
from turnwheel_worker.testing.scripted import Script, ScriptedProvider

DEFAULT_MODEL = "anthropic/claude-sonnet-5"

_OWN = re.compile(
    r"(TURNWHEEL|ANTHROPIC|OPENAI|XAI|(GOOGLE_)?GEMINI|SCRIPTED|OTEL)_|(?i:https?_proxy|all_proxy)$"
)


def is_the_fleets(variable: str) -> bool:
    """Whether only the fleet may set it. An inherited one would lead to a real provider or another fleet."""
    return bool(_OWN.match(variable))


class Fleet:
    """`directory` takes the workers' logs. `environ` is added to every worker's environment."""

    def __init__(self, redis_url: str, directory: Path, environ: Mapping[str, str] | None = None) -> None:
        self.redis_url = redis_url
        self.directory = directory
        self.prefix = f"test-{os.urandom(4).hex()}"
        self.model = ScriptedProvider().start()
        self.workers: list[Child] = []
        self._resources = ExitStack()
        inherited = {name: value for name, value in os.environ.items() if not is_the_fleets(name)}
        #: The variables that lead to this fleet's model and Redis.
        self.addresses = {
            **self.model.environ,
            "TURNWHEEL_REDIS_URL": redis_url,
            "TURNWHEEL_PREFIX": self.prefix,
        }
        #: For any process that should join this fleet.
        self.environ = {
            **inherited,
            **self.addresses,
            "TURNWHEEL_WORKSPACE_DIR": str(directory / "workspace"),
            **(environ or {}),
        }

    @cached_property
    def client(self) -> Client:
        """Made on first use, since it reads its other settings from this process's environment."""
        return self._resources.enter_context(Client(self.redis_url, prefix=self.prefix))

    def spawn(
        self, *command: str, environ: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> Child:
        """Start any command in the fleet's environment. It is stopped with the fleet."""
        log = self.directory / f"{self.prefix}-{len(self.workers)}.log"
        child = Child(command, log, {**self.environ, **(environ or {})}, cwd)
        self.workers.append(child)
        return child

    def start_workers(
        self,
        target: str,
        count: int,
        *arguments: str,
        environ: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> list[Child]:
        """Run `turnwheel worker target arguments...` several times, and wait until each is ready."""
        command = (sys.executable, "-m", "turnwheel_worker", "worker", target, *arguments)
        return self.start_commands(command, count, environ=environ, cwd=cwd)

    def start_commands(
        self,
        command: Sequence[str],
        count: int,
        *,
        environ: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> list[Child]:
        """As `start_workers`, for any command that runs a worker."""
        workers = [self.spawn(*command, environ=environ, cwd=cwd) for _ in range(count)]
        for worker in workers:
            worker.wait_until(lambda worker=worker: " is ready" in worker.output, "a worker to start")  # type: ignore[misc]
        return workers

    def start_worker(
        self, target: str, *arguments: str, environ: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> Child:
        return self.start_workers(target, 1, *arguments, environ=environ, cwd=cwd)[0]

    def submit(
        self, input: SubmitInput, script: Script | None = None, *, tenant: str | None = None, **options: Any
    ) -> Turn:
        """Submit a turn, for a `tenant` if one is named, after giving the model its `script`."""
        if script is not None:
            self.model.script = script
        client = self.client if tenant is None else self.client.for_tenant(tenant)
        return client.submit(input, **{"model": None if options.get("agent") else DEFAULT_MODEL, **options})

    def close(self) -> None:
        self.model.stop()
        for worker in self.workers:
            worker.kill_group()
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
