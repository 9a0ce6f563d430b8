"""What bounds a fleet: a worker's fixed costs, and scaling by adding workers."""

import asyncio
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from statistics import median

from benchmarks.compare import Options, Row, keep_busy, running
from benchmarks.contenders import Setup
from benchmarks.contenders.on_turnwheel import Turnwheel
from benchmarks.rig import cpu_seconds, memory_mib
from benchmarks.workload import Plan

_IMPORT = "import time; began = time.perf_counter(); import turnwheel; print(time.perf_counter() - began)"
_IDLE_SECONDS = 20


def _seconds(action) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


async def startup(options: Options) -> AsyncIterator[Row]:
    """Importing the client, starting a worker, and leaving it idle after some work."""
    imports = [float(subprocess.check_output([sys.executable, "-c", _IMPORT])) for _ in range(7)]
    async with running(Turnwheel, Setup(workers=0)) as turnwheel:
        starts = [_seconds(turnwheel.add_worker) for _ in range(5)]
        for worker in turnwheel.workers[1:]:
            worker.stop()
        await keep_busy(turnwheel, Plan, 16, 2)
        before = cpu_seconds(turnwheel.workers)
        await asyncio.sleep(_IDLE_SECONDS)
        yield {
            "import_s": median(imports),
            "worker_ready_s": median(starts),
            "idle_percent_of_core": 100 * (cpu_seconds(turnwheel.workers) - before) / _IDLE_SECONDS,
            "worker_mib": memory_mib(turnwheel.workers),
        }


class _EightSlots(Turnwheel):
    worker_options = ("--concurrency", "8")


async def workers(options: Options) -> AsyncIterator[Row]:
    """Turns a second when slow tools fill every slot: 0.5 s a call, 8 slots a worker."""
    alone = 0.0
    for count in (1, 2, 4):
        async with running(_EightSlots, Setup(tool="fetch_slowly", workers=count)) as turnwheel:
            meter = turnwheel.meter()
            plans = [Plan(rounds=1, tool="fetch_slowly") for _ in range(64 * count)]
            await asyncio.gather(*map(turnwheel.run, plans))
            rate = meter.per(len(plans))["per_second"]
        alone = alone or rate
        yield {"workers": count, "per_second": rate, "times_one_worker": rate / alone}
