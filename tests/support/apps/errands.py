"""The shop, on workers that do some errands besides their own."""

import os
import random
import time

from tests.support.apps.shop import runtime
from turnwheel import AdmissionError, NotFoundError
from turnwheel_worker.core.engine.partition_engine import PartitionEngine

celery = runtime.celery


def fail(how):
    raise {
        "missing": NotFoundError("It is not here.", code="turn_not_found"),
        "refused": AdmissionError("invalid_value", "labels.a", "is too long"),
        "bug": KeyError("a secret " + "prompt"),
    }[how]


def stall(marker):
    """The first to run it says who it is, and never returns."""
    if not os.path.exists(marker):
        with open(f"{marker}.new", "w") as file:
            file.write(str(os.getpid()))
        os.rename(f"{marker}.new", marker)
        time.sleep(600)
    return os.getpid()


KINDS = {
    "echo": lambda value: value,
    "noise": lambda size: random.Random(size).randbytes(size),
    "fail": fail,
    "stall": stall,
    **({"special": os.getpid} if os.environ.get("IS_SPECIAL") else {}),
}


def join_with_errands(engine, join=PartitionEngine._join_fleet):
    engine._errands.update(KINDS)
    join(engine)


PartitionEngine._join_fleet = join_with_errands
