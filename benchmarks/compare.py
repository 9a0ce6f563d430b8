"""The measurements that turnwheel and its peers all take. Each yields rows for one table."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median

from benchmarks.contenders import Contender, Setup, find
from benchmarks.rig import Rig, memory_mib, percentile
from benchmarks.workload import Plan

Row = dict[str, object]

SHAPES = {
    "2 rounds of 4 calls": (Setup(), Plan),
    "with task events": (Setup(task_events=True), Plan),
    "8 rounds of 1 call": (Setup(), partial(Plan, rounds=8, width=1)),
    "1 round of 32 calls": (Setup(), partial(Plan, rounds=1, width=32)),
    "sync tools": (Setup(tool="fetch_sync"), partial(Plan, tool="fetch_sync")),
    **{provider: (Setup(provider), Plan) for provider in ("anthropic", "google", "xai")},
}


@dataclass(frozen=True)
class Options:
    contenders: tuple[str, ...]
    shapes: tuple[str, ...]
    seconds: float
    repeats: int
    #: How many turns a streaming measurement runs together.
    turns: int
    #: The share of their full size at which the archive's measurements and `interfaces` run.
    scale: float = 1
    #: The operations that `interfaces` times, if not all.
    only: tuple[str, ...] = ()


@asynccontextmanager
async def running(kind: type[Contender], setup: Setup, rig: Rig | None = None) -> AsyncIterator[Contender]:
    with rig or Rig(paced=setup.paced) as entered:
        contender = kind(entered, setup)
        await contender.start()
        try:
            yield contender
        finally:
            await contender.close()


@asynccontextmanager
async def warmed(name: str, setup: Setup) -> AsyncIterator[Contender]:
    async with running(find(name), setup) as contender:
        await keep_busy(contender, partial(Plan, tool=setup.tool), contender.concurrency, seconds=2)
        yield contender


async def keep_busy(
    contender: Contender, plan: Callable[[], Plan], users: int, seconds: float, pause: float = 0
) -> list[float]:
    """The time of each turn, when every user starts a new one as soon as the last has ended."""
    end, times = time.perf_counter() + seconds, []

    async def user() -> None:
        while (began := time.perf_counter()) < end:
            await contender.run(plan())
            times.append(time.perf_counter() - began)
            await asyncio.sleep(random.random() * pause)

    async with asyncio.timeout(seconds + 120):
        await asyncio.gather(*(user() for _ in range(users)))
    return times


async def median_of(repeats: int, measure: Callable[[], Awaitable[dict[str, float]]]) -> dict[str, float]:
    runs = [await measure() for _ in range(repeats)]
    return {name: median(run[name] for run in runs) for name in runs[0]}


async def short(options: Options) -> AsyncIterator[Row]:
    """CPU per turn when replies are a few chunks long and come at once, with the workers kept busy."""

    async def measure(contender: Contender, plan: Callable[[], Plan]) -> dict[str, float]:
        meter = contender.meter()
        return meter.per(len(await keep_busy(contender, plan, contender.concurrency, options.seconds)))

    for shape in options.shapes:
        setup, plan = SHAPES[shape]
        for name in options.contenders:
            if find(name).runs(setup):
                async with warmed(name, setup) as contender:
                    figures = await median_of(options.repeats, partial(measure, contender, plan))
                yield {"shape": shape, "contender": name, **figures}


async def lone(options: Options) -> AsyncIterator[Row]:
    """One turn at a time. The pauses keep turns from falling into step with a peer's polling."""
    for name in options.contenders:
        async with warmed(name, Setup()) as contender:
            meter = contender.meter()
            times = await keep_busy(contender, Plan, 1, options.seconds * options.repeats, pause=0.02)
            cost = meter.per(len(times))["cpu_ms"]
        latency = {f"p{share}_ms": 1000 * percentile(times, share / 100) for share in (50, 99)}
        yield {"contender": name, "turns": len(times), **latency, "cpu_ms": cost}


async def growth(options: Options) -> AsyncIterator[Row]:
    """CPU per step in turns of 10 and of 100 steps. A step is a response and a call with a 2 KB result."""

    async def measure(contender: Contender) -> dict[str, float]:
        costs = {}
        for steps in (10, 100):
            meter, turns = contender.meter(), 0
            end = time.perf_counter() + options.seconds / 2
            while time.perf_counter() < end:
                await contender.run(Plan(rounds=steps, width=1, padded=True))
                turns += 1
            costs[f"cpu_ms_at_{steps}"] = meter.per(turns * steps)["cpu_ms"]
        return costs

    for name in options.contenders:
        async with warmed(name, Setup()) as contender:
            costs = await median_of(options.repeats, partial(measure, contender))
        yield {"contender": name, **costs, "ratio": costs["cpu_ms_at_100"] / costs["cpu_ms_at_10"]}


async def crowd(options: Options) -> AsyncIterator[Row]:
    """1,000 turns at once on two workers, with 2 s for each response, so 6 s at the very best."""
    for name in options.contenders:
        async with warmed(name, Setup()) as contender:
            began, workers, server = time.perf_counter(), 0.0, 0.0
            turns = [asyncio.create_task(contender.run(Plan(delay=2))) for _ in range(1000)]
            while (await asyncio.wait(turns, timeout=0.5))[1] and time.perf_counter() - began < 120:
                workers = max(workers, memory_mib(contender.workers))
                server = max(server, memory_mib(contender.servers))
            seconds = time.perf_counter() - began
            right = sum(turn.done() and not turn.exception() for turn in turns)
            for turn in turns:
                turn.cancel()
        yield {
            "contender": name,
            "right": right,
            "seconds": seconds,
            "workers_mib": workers,
            "server_mib": server,
        }
