"""How soon a token, or a cancel, gets from one end to the other."""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator
from dataclasses import replace

from benchmarks.compare import Options, Row, running
from benchmarks.contenders import Setup
from benchmarks.contenders.on_turnwheel import Turnwheel
from benchmarks.gateway import gateway
from benchmarks.rig import ROOT, Rig, memory_mib, percentile
from benchmarks.workload import TOKEN_LENGTH, Plan
from turnwheel_worker import Runtime, Tools, tool
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Fleet, Reply

_STREAM_SECONDS = 10
_PACE = 50
_TOKENS = _STREAM_SECONDS * _PACE
_CANCELS = 100


def _streaming():
    return running(Turnwheel, Setup("anthropic", workers=1, paced=True))


def _stamps(count: int) -> str:
    """The prompt for a response of that many tokens, each of which is the time at which it was sent."""
    plan = Plan(rounds=0, pace=_PACE, stamped=True)
    return replace(plan, tokens=count - math.ceil(len(plan.answer) / TOKEN_LENGTH)).prompt


def _delays(text: str) -> list[float]:
    now = time.time()
    return [1000 * (now - float(stamp)) for stamp in text.split()]


def _summary(streams: list[list[float]], tokens: int) -> Row:
    assert {len(stream) for stream in streams} == {tokens}
    later = [delay for stream in streams for delay in stream[1:]]
    return {
        "first_p95_ms": percentile((stream[0] for stream in streams), 0.95),
        "later_p50_ms": percentile(later, 0.5),
        "later_p95_ms": percentile(later, 0.95),
    }


async def tokens(options: Options) -> AsyncIterator[Row]:
    """From the provider's socket to an `AsyncClient` reader, on one worker, at 50 tokens a second each."""

    async def read(turnwheel: Turnwheel, count: int, after: float = 0) -> list[float]:
        await asyncio.sleep(after)
        turn = await turnwheel.client.submit(_stamps(count), model=turnwheel.model)
        deltas = (event async for event in turn.events(timeout=60) if event.type == "assistant.delta")
        return [delay async for event in deltas for delay in _delays(event.data["text"])]

    async with _streaming() as turnwheel:
        await read(turnwheel, 10)
        yield {"streams": 1, **_summary([await read(turnwheel, 10) for _ in range(40)], 10)}
        # They start over half of their length, so all 200 then run together for as long again.
        starts = (number * _STREAM_SECONDS / 2 / 200 for number in range(200))
        streams = await asyncio.gather(*(read(turnwheel, _TOKENS, after) for after in starts))
        yield {"streams": 200, **_summary(streams, _TOKENS)}


async def readers(options: Options) -> AsyncIterator[Row]:
    """1,000 SSE readers on one gateway, 50 on each of 20 streaming turns. Every one must get every token."""
    async with _streaming() as turnwheel, gateway(turnwheel.rig) as (http, process):
        turnwheel.workers[0].stop()
        turns = [await turnwheel.client.submit(_stamps(_TOKENS), model=turnwheel.model) for _ in range(20)]
        responses = [await http.get(f"/v1/turns/{turn.id}/events") for turn in turns for _ in range(50)]

        async def read(response) -> list[float]:
            events = (json.loads(line[5:]) async for line in response.content if line.startswith(b"data:"))
            return [delay async for data in events if "attempt" in data for delay in _delays(data["text"])]

        reading = asyncio.gather(*map(read, responses))
        await asyncio.to_thread(turnwheel.add_worker)
        streams = await reading
        yield {"readers": len(streams), **_summary(streams, _TOKENS), "gateway_mib": memory_mib([process])}


@tool
async def linger() -> None:
    try:
        print("Lingering.", flush=True)
        await asyncio.Future()
    finally:
        print("Cancelled at", time.time(), flush=True)


runtime = Runtime(tools=Tools([linger]))


async def cancel(options: Options) -> AsyncIterator[Row]:
    """From calling `cancel()` until the async tool is cancelled, or the provider sees its stream close."""

    def in_tool(fleet: Fleet, count: int) -> float:
        worker, turn = fleet.workers[0], fleet.submit("Go.", [Reply(calls=[Call("linger")])])
        until(lambda: worker.output.count("Lingering.") > count)
        began = time.time()
        turn.cancel()
        until(lambda: worker.output.count("Cancelled at") > count)
        return float(worker.output.rpartition("Cancelled at")[2].split()[0]) - began

    def in_stream(fleet: Fleet, count: int) -> float:
        fleet.model.requests.clear()
        turn = fleet.submit("Go.", [Reply(["a", "b"], pace=60)])
        next(event for event in turn.events() if event.type == "assistant.delta")
        began = time.time()
        turn.cancel()
        assert fleet.model.requests[0].closed.wait(10)
        return time.time() - began

    with Rig() as rig, LocalRedis(rig.directory) as server, Fleet(server.url, rig.directory) as fleet:
        fleet.start_worker(f"{__name__}:runtime", cwd=ROOT)
        for name, measure in {"an async tool": in_tool, "a model stream": in_stream}.items():
            times = [1000 * measure(fleet, count) for count in range(_CANCELS)]
            yield {"cancelling": name, "p50_ms": percentile(times, 0.5), "max_ms": max(times)}
