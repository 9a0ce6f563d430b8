"""The shop, in a worker that kills itself at the point named by `CRASH_AT`, as in "before claim_calls"."""

import ctypes
import multiprocessing
import os
import signal

from tests.support.apps.shop import TOOLS, effects, hold_deaf
from turnwheel_worker import Runtime, Tools, tool
from turnwheel_worker.core.celery_app.consumer import LaneSlots
from turnwheel_worker.store.work import WorkStore


@tool
def hog(key: str, seconds: int) -> str:
    """Holds the GIL, as a C extension may."""
    effects.note("start", key)
    ctypes.PyDLL(None).sleep(seconds)
    return f"done {key}"


@tool
def hold_in_child(key: str) -> None:
    child = multiprocessing.get_context("fork").Process(target=hold_deaf, args=(key,))
    child.start()
    child.join()


@tool
def terminate_child(key: str) -> int | None:
    child = multiprocessing.get_context("fork").Process(target=hold_deaf, args=(key,))
    child.start()
    effects.wait_for("start", key)
    child.terminate()
    child.join(10)
    return child.exitcode


def crash_at(when, method):
    original = getattr(WorkStore, method)

    def crashing(*args, **kwargs):
        if when == "after":
            original(*args, **kwargs)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(WorkStore, method, crashing)


if point := os.environ.get("CRASH_AT"):
    crash_at(*point.split())
    if "claim" in point:
        # So that the claim is a transition of its own, and not part of the commit before it.
        LaneSlots.reserve = lambda slots, wanted: {}

runtime = Runtime(tools=Tools([*TOOLS, hog, hold_in_child, terminate_child]))
