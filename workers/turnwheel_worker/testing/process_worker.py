"""A worker process that can be made to crash. Run it as a module, with a runtime and a `Crashes` folder."""

import logging
import os
import signal
import sys
from pathlib import Path

from turnwheel_worker.core.celery_app.native import serve
from turnwheel_worker.loading import load_runtime
from turnwheel_worker.plumbing import logs
from turnwheel_worker.testing.crashes import Crashes
from turnwheel_worker.testing.fleet import OWN_PREFIXES
from turnwheel_worker.tools import ToolContext

log = logging.getLogger("turnwheel.testing")


def _die(ctx: ToolContext) -> None:
    log.warning("Crashing, as the test asked.", extra={"receipt_id": ctx.receipt_id})
    os.kill(os.getpid(), signal.SIGKILL)


def _own_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(OWN_PREFIXES)}


def main(target: str, crashes: str) -> int:
    logs.configure("info", "text")
    given = _own_variables()
    runtime = load_runtime(target)
    # The module may have loaded a .env file, with real keys, a real Redis or a real webhook in it.
    for name in _own_variables():
        del os.environ[name]
    os.environ.update(given)
    return serve(Crashes(Path(crashes)).armed(runtime, _die).celery)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
