"""A worker process that can be made to crash. Run it as a module, with a runtime and a `Crashes` folder."""

import logging
import os
import signal
import sys
from functools import partial
from pathlib import Path

from turnwheel_worker.core.celery_app.native import serve
from turnwheel_worker.loading import load_runtime
from turnwheel_worker.plumbing import logs
from turnwheel_worker.runtime import Runtime
from turnwheel_worker.testing.crashes import Crashes
from turnwheel_worker.testing.fleet import is_the_fleets
from turnwheel_worker.testing.redirecting import redirected
from turnwheel_worker.tools import ToolContext

log = logging.getLogger("turnwheel.testing")


def _die(ctx: ToolContext) -> None:
    log.warning("Crashing, as the test asked.", extra={"receipt_id": ctx.receipt_id})
    os.kill(os.getpid(), signal.SIGKILL)


def _own_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if is_the_fleets(name)}


def _load(target: str, crashes: str, given: dict[str, str]) -> Runtime:
    runtime = load_runtime(target)
    # The module may have loaded a .env file, with real keys, a real Redis or a real webhook in it.
    for name in _own_variables():
        del os.environ[name]
    os.environ.update(given)
    return Crashes(Path(crashes)).armed(redirected(runtime), _die)


def main(target: str, crashes: str) -> int:
    logs.configure("info", "text")
    load = partial(_load, target, crashes, _own_variables())
    app = load().celery
    app.source.loader = load
    return serve(app)


if __name__ == "__main__":
    # Under its real name, by which the processes of isolated calls find `_load`.
    from turnwheel_worker.testing import process_worker

    sys.exit(process_worker.main(*sys.argv[1:]))
