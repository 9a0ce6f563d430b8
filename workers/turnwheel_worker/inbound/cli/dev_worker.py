"""The worker that `turnwheel dev` runs, in a process that can be replaced when the code changes."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from typing import Any

from turnwheel.catalog.names import KEY_VARIABLES
from turnwheel_worker.inbound.cli.common import print_note


class DevWorkers:
    """The newest worker, and older ones that are finishing their tools."""

    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments
        self._processes: list[subprocess.Popen[bytes]] = []
        # Nothing is written to it. It closes when this process dies, however that happens.
        self._lifeline, self._held_open = os.pipe()

    @property
    def exit_code(self) -> int | None:
        """The newest worker's, once it has ended."""
        return self._processes[-1].poll()

    def start(self, environ: Mapping[str, str]) -> None:
        self._signal_newest()
        command = [sys.executable, "-P", "-m", __name__, str(self._lifeline), *self._arguments]
        # In a session of its own, so that it gets Ctrl-C once, from us.
        newest = subprocess.Popen(command, env=environ, pass_fds=[self._lifeline], start_new_session=True)
        self._processes = [*(process for process in self._processes if process.poll() is None), newest]

    def stop(self) -> None:
        """Let running tools finish. Another signal to this process cuts that short."""

        def hurry(*_: object) -> None:
            for process in self._processes:
                process.send_signal(signal.SIGQUIT)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, hurry)
        self._signal_newest()
        for process in self._processes:
            process.wait()

    def _signal_newest(self) -> None:
        for process in self._processes[-1:]:
            process.terminate()


def _run(lifeline: str, *arguments: str) -> None:
    from celery import signals

    from turnwheel_worker.inbound.cli import main

    def die_with_dev() -> None:
        os.read(int(lifeline), 1)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=die_with_dev, name="turnwheel-dev", daemon=True).start()
    signals.worker_ready.connect(_say_if_keyless)
    main(["worker", *arguments], prog_name="turnwheel")


def _say_if_keyless(sender: Any, **_: object) -> None:
    if not sender.app.engine.providers:
        print_note(
            "No provider has a key, so no turn can run. Put one of these in .env: "
            + ", ".join(KEY_VARIABLES.values())
            + ". Or declare a Provider for a local server."
        )


if __name__ == "__main__":
    _run(*sys.argv[1:])
