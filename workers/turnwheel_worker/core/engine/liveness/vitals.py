"""What a worker shows its witness. It is in shared memory, so reading it takes nothing from the worker."""

import logging
import mmap
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from turnwheel.settings import Settings
from turnwheel_worker.core.engine.liveness import witness

log = logging.getLogger("turnwheel.worker")

_RESTART_PAUSE = 10.0


class Vitals:
    def __init__(self, settings: Settings, worker: str, partitions: int, *, witnessed: bool) -> None:
        # In memory where the system can, since a container may have no directory to write in.
        in_memory = getattr(os, "memfd_create", None)
        self._file = open(in_memory("turnwheel-vitals"), "r+b") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
        self._file.truncate(witness.SIZE)
        self._numbers = memoryview(mmap.mmap(self._file.fileno(), witness.SIZE)).cast("d")
        self._free = list(witness.CALLS)
        self._briefing = pickle.dumps((sys.path, worker, partitions, pickle.dumps(settings)))
        self._witness: subprocess.Popen[bytes] | None = None
        self._start_after = 0.0 if witnessed else float("inf")

    def pulse(self) -> None:
        """Show that the keeper is running, and see that the witness is."""
        self._numbers[witness.PULSE] = now = time.monotonic()
        # Seldom, since asking lets go of the GIL.
        if now >= self._start_after:
            self._start_after = now + _RESTART_PAUSE
            if self._witness is None or self._witness.poll() is not None:
                self._start_witness()

    @contextmanager
    def running(self, thread: threading.Thread, timeout: float) -> Iterator[None]:
        """Around a call, whose code runs on `thread`."""
        try:
            place = self._free.pop()
        except IndexError:
            place = 0  # With thousands of calls on show, one more makes no difference.
        else:
            self._numbers[place + 1] = thread.native_id or 0
            self._numbers[place] = time.monotonic() + timeout
        try:
            yield
        finally:
            if place:
                self._numbers[place] = 0
                self._free.append(place)

    def close(self) -> None:
        self._stop_witness()
        self._file.close()

    def _start_witness(self) -> None:
        self._stop_witness()
        shared = self._file.fileno()
        try:
            self._witness = subprocess.Popen(
                [sys.executable, "-I", witness.__file__, str(os.getpid()), str(shared)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[shared],
            )
            assert self._witness.stdin
            self._witness.stdin.write(self._briefing)
        except OSError as error:
            log.warning("No witness process, so tools that hold the GIL can make this look dead: %s", error)

    def _stop_witness(self) -> None:
        if self._witness:
            with suppress(OSError), self._witness:
                self._witness.kill()
