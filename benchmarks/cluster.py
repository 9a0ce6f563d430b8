"""How a cluster's primaries share the work, and what one worker costs them."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import ExitStack

import redis

from benchmarks import workload
from benchmarks.compare import Options, Row
from benchmarks.contenders import READY
from benchmarks.rig import Meter, Rig
from benchmarks.workload import Plan
from tests.support.cluster import LocalCluster
from turnwheel import AsyncClient
from turnwheel_worker import Runtime, Tools, tool
from turnwheel_worker.plumbing.local.redis import LocalRedis

_PARTITIONS = 12
_TENANTS = 600
_AT_ONCE = 48
_IDLE_SECONDS = 5
_MODEL = "openai/gpt-4.1"

runtime = Runtime(tools=Tools([tool(workload.fetch, parallel=True)]))


def _cpu_seconds(nodes: list[redis.Redis]) -> list[float]:
    return [(info := node.info("cpu"))["used_cpu_user"] + info["used_cpu_sys"] for node in nodes]


def _scripts_run(nodes: list[redis.Redis]) -> int:
    stats = [node.info("commandstats") for node in nodes]
    return sum(
        each.get(f"cmdstat_{name}", {}).get("calls", 0) for each in stats for name in ("evalsha", "fcall")
    )


def _connections(nodes: list[redis.Redis]) -> int:
    """Those of the worker, which is all but the client's and our own."""
    names = Counter(each["name"] for node in nodes for each in node.client_list())
    return sum(count for name, count in names.items() if name and "-client" not in name)


async def _run_turns(client: AsyncClient, count: int) -> None:
    numbers = iter(range(count))

    async def user() -> None:
        for number in numbers:
            plan, tenant = Plan(), client.for_tenant(f"tenant-{number % _TENANTS}")
            turn = await tenant.submit(plan.prompt, model=_MODEL, request_id=plan.id)
            assert (await turn.result(timeout=300)).text == plan.answer

    await asyncio.gather(*(user() for _ in range(_AT_ONCE)))


async def _idle(nodes: list[redis.Redis]) -> tuple[float, float]:
    """The CPU seconds that all nodes use in a second, and the scripts that they run."""
    began, cpu, scripts = time.perf_counter(), sum(_cpu_seconds(nodes)), _scripts_run(nodes)
    await asyncio.sleep(_IDLE_SECONDS)
    seconds = time.perf_counter() - began
    return (sum(_cpu_seconds(nodes)) - cpu) / seconds, (_scripts_run(nodes) - scripts) / seconds


async def _measure(primaries: int | None, turns: int) -> Row:
    partitions = _PARTITIONS if primaries else 1
    with Rig() as rig, ExitStack() as stack:
        if primaries:
            store = stack.enter_context(LocalCluster(rig.directory, primaries=primaries, node_timeout=15))
        else:
            store = stack.enter_context(LocalRedis(rig.directory / "redis"))
        nodes = [redis.Redis.from_url(each.url) for each in (store.servers if primaries else [store])]
        unused, _ = await _idle(nodes)
        environ = {"TURNWHEEL_REDIS_URL": store.url, "TURNWHEEL_PARTITIONS": str(partitions)}
        worker = rig.python(
            "-m", "turnwheel_worker", "worker", f"{__name__}:runtime", ready=READY, environ=environ
        )
        async with AsyncClient(store.url, prefix="turnwheel") as client:
            await _run_turns(client, 2 * _AT_ONCE)
            before, meter = _cpu_seconds(nodes), Meter([worker], [])
            await _run_turns(client, turns)
            cost = meter.per(turns)
            each = [
                1000 * (now - then) / turns for now, then in zip(_cpu_seconds(nodes), before, strict=True)
            ]
        idle, scripts = await _idle(nodes)
        return {
            "primaries": primaries or "no cluster",
            "partitions": partitions,
            "busiest_ms": max(each),
            "each_ms": " ".join(f"{milliseconds:.2f}" for milliseconds in each),
            "all_ms": sum(each),
            "worker_ms": cost["workers_ms"],
            "per_second": cost["per_second"],
            "connections": _connections(nodes),
            "idle_scripts_per_second": scripts,
            "idle_ms_per_second": 1000 * (idle - unused),
        }


async def cluster(options: Options) -> AsyncIterator[Row]:
    """Each primary's CPU per turn with 600 tenants, then one worker's connections and idle upkeep."""
    for primaries in (None, 1, 3, 6):
        yield await _measure(primaries, max(options.turns, _TENANTS))
