"""Starting processes for one measurement, and reading what they cost."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from turnwheel_worker.plumbing.local.process import Child

ROOT = Path(__file__).parent.parent

# Nothing else is inherited, so no key, proxy or tracing setting of this machine reaches a contender.
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR")
_QUIET = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "TEMPORAL_VERSION_CHECK_DISABLED": "1",
}


class Rig:
    """A scratch directory, a model, and children that are killed on the way out."""

    def __init__(self, *, paced: bool = False) -> None:
        self._paced = paced
        self._scratch = tempfile.TemporaryDirectory(prefix="turnwheel-bench-")
        self.directory = Path(self._scratch.name)
        self.environ = {name: os.environ[name] for name in _INHERITED if name in os.environ} | _QUIET
        self.children: list[Child] = []

    def __enter__(self) -> Self:
        model = self.python("-m", "benchmarks.model", *[self.directory] * self._paced, ready="}\n")
        self.environ |= json.loads(model.output)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        for child in reversed(self.children):
            if error:
                print(child.output[-1500:], file=sys.stderr)
            for process in family([child])[::-1]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            child.wait()
        self._scratch.cleanup()

    def spawn(self, *command: object, ready: str = "", environ: Mapping[str, str] | None = None) -> Child:
        """With `ready`, wait until the child has printed it."""
        log = self.directory / f"{len(self.children)}.log"
        child = Child([str(part) for part in command], log, self.environ | dict(environ or {}), ROOT)
        self.children.append(child)
        if ready:
            child.wait_until(lambda: ready in child.output, f"{command[:3]} to start")
        return child

    def python(self, *arguments: object, ready: str = "", environ: Mapping[str, str] | None = None) -> Child:
        return self.spawn(sys.executable, *arguments, ready=ready, environ=environ)


def family(children: Iterable[Child]) -> list[psutil.Process]:
    roots = [psutil.Process(child.pid) for child in children if child.exit_code is None]
    return [process for root in roots for process in (root, *root.children(recursive=True))]


def cpu_seconds(children: Iterable[Child]) -> float:
    """User and system time, with that of children that have exited."""
    return sum(_each(children, lambda process: sum(process.cpu_times()[:4])))


def memory_mib(children: Iterable[Child]) -> float:
    """Proportional set size, so that pages shared between processes count once."""
    return sum(_each(children, lambda process: process.memory_full_info().pss)) / 2**20


def _each(children: Iterable[Child], read) -> Iterator[float]:
    for process in family(children):
        with suppress(psutil.NoSuchProcess):
            yield read(process)


class Meter:
    """CPU since it was made. The client is this process."""

    def __init__(self, workers: list[Child], servers: list[Child]) -> None:
        self._workers, self._servers = workers, servers
        self._before = self._now()

    def per(self, count: int) -> dict[str, float]:
        workers, server, client, wall = (
            now - then for now, then in zip(self._now(), self._before, strict=True)
        )
        parts = {"workers_ms": workers, "server_ms": server, "client_ms": client}
        milliseconds = {name: 1000 * seconds / count for name, seconds in parts.items()}
        return {"cpu_ms": sum(milliseconds.values()), **milliseconds, "per_second": count / wall}

    def _now(self) -> tuple[float, ...]:
        return (
            cpu_seconds(self._workers),
            cpu_seconds(self._servers),
            time.process_time(),
            time.perf_counter(),
        )


def percentile(values: Iterable[float], share: float) -> float:
    ordered = sorted(values)
    return ordered[min(int(len(ordered) * share), len(ordered) - 1)]
