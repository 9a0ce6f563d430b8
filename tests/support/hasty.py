"""Running the tools of `tests.support.apps.hasty`."""

import psutil

from tests.support.fleets import calls_of
from turnwheel_worker.testing import Call, Reply

PLAIN = "tests.support.apps.hasty:plain"
HOOKED = "tests.support.apps.hasty:runtime"


def ask(fleet, name, **input):
    """Submit a turn that makes one call. Several may run at once."""
    scripts = vars(fleet).setdefault("scripts", {})
    scripts[prompt := f"Task {len(scripts)}."] = [Reply(calls=[Call(name, input)]), "ok"]
    return fleet.submit(prompt, lambda request: scripts[request.prompt][request.step], metadata={"a": 1})


def outcome(turn):
    """The receipt of its only call."""
    assert turn.result(timeout=60).text == "ok"
    [call] = calls_of(turn)
    return call


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
