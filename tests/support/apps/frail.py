"""The shop, with a start that waits for the gate `start`, and tools that break their own worker."""

import threading
from contextlib import contextmanager

from tests.support.apps import shop
from turnwheel_worker import Runtime, Tools, tool
from turnwheel_worker.core.celery_app.lanes import Lane
from turnwheel_worker.core.engine.keeper import Keeper
from turnwheel_worker.inbound.monitoring import health
from turnwheel_worker.plumbing.local.process import until

health.STALL_SECONDS = 1.0


def _hang(*args, **kwargs):
    threading.Event().wait()


@tool
def sabotage(fault: str) -> None:
    owner, method, replacement = {
        "lane dies": (Lane, "_room", None),
        "lane hangs": (Lane, "_room", _hang),
        "keeper hangs": (Keeper, "_beat", _hang),
    }[fault]
    setattr(owner, method, replacement)


@contextmanager
def lifespan():
    until(lambda: shop.effects.is_open("start"))
    yield


runtime = Runtime(tools=Tools([*shop.TOOLS, sabotage]), lifespan=lifespan)
