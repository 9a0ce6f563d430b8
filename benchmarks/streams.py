"""Turns whose responses arrive as providers send them: over TLS, and one token to a chunk."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from benchmarks.compare import Options, Row, running
from benchmarks.contenders import Contender, Setup, find
from benchmarks.contenders.on_turnwheel import Turnwheel
from benchmarks.rig import cpu_seconds, memory_mib
from benchmarks.workload import Plan

_SETUP = Setup(workers=1, paced=True)
#: 3 responses of 300 tokens at 50 a second, and 8 calls with 2 KB results.
TURN = partial(Plan, padded=True, tokens=300, pace=50)
_ONE_ROUND = partial(TURN, rounds=1)
#: Each has the share of `--turns` that runs, which is small where a peer would otherwise fall far behind.
_VARIETY = {
    "100 tokens at 20 a second": (_SETUP, partial(_ONE_ROUND, tokens=100, pace=20), 1),
    "1,000 tokens at 200 a second": (_SETUP, partial(_ONE_ROUND, tokens=1000, pace=200), 1 / 2),
    "Anthropic": (replace(_SETUP, provider="anthropic"), _ONE_ROUND, 1),
    "Google": (replace(_SETUP, provider="google"), _ONE_ROUND, 1),
    "xAI": (replace(_SETUP, provider="xai"), _ONE_ROUND, 1),
    "Chat Completions": (replace(_SETUP, provider="chat"), _ONE_ROUND, 1),
    "2,000 tokens of reasoning at 200 a second": (
        replace(_SETUP, provider="anthropic"),
        partial(TURN, rounds=0, reasoning_tokens=2000, pace=200),
        1 / 2,
    ),
    "50 KB of arguments at 500 tokens a second": (
        _SETUP,
        partial(_ONE_ROUND, width=1, argument_tokens=6250, pace=500),
        1 / 6,
    ),
}
#: Turns start one by one over this time, so that their steps do not fall together.
_SPREAD_SECONDS = 3
_SLOTS = 512


@asynccontextmanager
async def _warmed(name: str, setup: Setup, plan: Callable[[], Plan], turns: int) -> AsyncIterator[Contender]:
    async with running(find(name), setup) as contender:
        await warm(contender, plan, turns)
        yield contender


async def warm(contender: Contender, plan: Callable[..., Plan], turns: int) -> None:
    """Connections are open by then, as they are in a fleet that has been running for a while."""
    brief = {"rounds": 1, "tokens": 5, "reasoning_tokens": 0, "argument_tokens": 0, "delay": 0.5}
    await asyncio.gather(*(contender.run(plan(**brief, pace=1000)) for _ in range(turns)))


async def _run_all(contender: Contender, plan: Callable[[], Plan], turns: int) -> None:
    async with asyncio.timeout(300), asyncio.TaskGroup() as group:
        for _ in range(turns):
            group.create_task(contender.run(plan()))
            await asyncio.sleep(_SPREAD_SECONDS / turns)


async def cost(contender: Contender, plan: Callable[[], Plan], turns: int) -> dict[str, float]:
    meter = contender.meter()
    await _run_all(contender, plan, turns)
    figures = meter.per(turns)
    figures["run_s"] = turns / figures.pop("per_second")
    return figures


def _redis_kb(contender: Contender) -> list[float]:
    """What its keys take in memory, and the length of its log."""
    if not isinstance(contender, Turnwheel):
        return []
    redis = contender.redis
    # A rewrite would shrink the log while it is being measured.
    redis.config_set("auto-aof-rewrite-percentage", 0)
    kept = sum(redis.memory_usage(key, samples=0) or 0 for key in redis.scan_iter(count=1000))
    return [kept / 1000, redis.info("persistence")["aof_current_size"] / 1000]


async def streams(options: Options) -> AsyncIterator[Row]:
    """CPU per turn of 3 responses of 300 tokens at 50 a second and 8 calls, and what it leaves in Redis."""
    for reader in (None, "client", "gateway"):
        setup = replace(_SETUP, reader=reader)
        for name in (name for name in options.contenders if find(name).runs(setup)):
            async with _warmed(name, setup, TURN, options.turns) as contender:
                before = _redis_kb(contender)
                figures = await cost(contender, TURN, options.turns)
                grown = [now - then for now, then in zip(_redis_kb(contender), before, strict=True)]
            kept, logged = [size / options.turns for size in grown] or ("", "")
            yield {
                "reader": reader or "none",
                "contender": name,
                **figures,
                "kept_kb": kept,
                "log_kb": logged,
            }


async def variety(options: Options) -> AsyncIterator[Row]:
    """CPU per turn at other paces and lengths, and in the other dialects, with nobody reading."""
    for shape, (setup, plan, share) in _VARIETY.items():
        turns = max(round(options.turns * share), 1)
        for name in (name for name in options.contenders if name != "sdk" and find(name).runs(setup)):
            async with _warmed(name, setup, plan, turns) as contender:
                yield {"shape": shape, "contender": name, **await cost(contender, plan, turns)}


async def slots(options: Options) -> AsyncIterator[Row]:
    """One worker with every model slot streaming at 50 tokens a second, and nobody reading."""
    seconds = 12
    async with _warmed("turnwheel", _SETUP, TURN, _SLOTS) as turnwheel:
        turns = asyncio.create_task(_run_all(turnwheel, TURN, _SLOTS))
        await asyncio.sleep(_SPREAD_SECONDS + 1)
        before = cpu_seconds(turnwheel.workers)
        await asyncio.sleep(seconds)
        used, memory = cpu_seconds(turnwheel.workers) - before, memory_mib(turnwheel.workers)
        await turns
    yield {"streams": _SLOTS, "worker_cores": used / seconds, "worker_mib": memory}
