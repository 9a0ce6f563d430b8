"""Fair shares: a person beside a batch, tenants beside a larger one, and the cost of many tenants."""

import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from benchmarks.compare import Options, Row
from benchmarks.rig import ROOT, Meter, percentile
from turnwheel import Turn
from turnwheel_worker import Runtime, Tools, tool
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Fleet, Reply

MODEL = "anthropic/claude-sonnet-5"

_BATCH, _PEOPLE, _PACE = 5_000, 40, 1.0
_SLOTS, _PER_MINUTE = 32, 2_400
_SCARCE = {
    "model slots": {"TURNWHEEL_MODEL_SLOTS": str(_SLOTS)},
    "tool slots": {"TURNWHEEL_TOOL_SLOTS": str(_SLOTS)},
    "model's rate": {"TURNWHEEL_RATE_LIMITS": json.dumps({MODEL: {"requests_per_minute": _PER_MINUTE}})},
}


@tool
def work(seconds: float) -> float:
    """Gives the time at which it began."""
    began = time.time()
    time.sleep(seconds)
    return began


runtime = Runtime(tools=Tools([work]))


@contextmanager
def _fleet(environ: dict[str, str]) -> Iterator[tuple[Fleet, LocalRedis]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalRedis(Path(folder) / "redis") as server,
        Fleet(server.url, Path(folder), {"PYTHONPATH": str(ROOT), **environ}) as fleet,
    ):
        yield fleet, server


def _beside_a_batch(scarce: str) -> Row:
    chance, asked_at, batch_done = random.Random(1), {}, []

    def script(request):
        fleet.model.requests.clear()
        is_batch = request.prompt == "batch"
        seconds = chance.uniform(0.4, 1.2) if is_batch else 0
        asked_at.setdefault(request.prompt, time.time())
        if scarce == "tool slots" and not request.step:
            return Reply(calls=[Call("work", {"seconds": seconds})])
        time.sleep(seconds if scarce == "model slots" else 0)
        batch_done.extend([time.time()] * is_batch)
        return "ok"

    def batch_rate(since: float) -> float:
        return sum(at >= since for at in batch_done) / (time.time() - since)

    def wait_of(number: int) -> float:
        began = time.time()
        turn = fleet.submit(f"person {number}")
        turn.result(timeout=60)
        reached = turn.receipts()[1].result if scarce == "tool slots" else asked_at[f"person {number}"]
        time.sleep(max(began + _PACE / 2 - time.time(), 0))
        return (reached - began) * 1000

    with _fleet(_SCARCE[scarce]) as (fleet, _):
        *_, last = (fleet.submit("batch", script, priority="batch") for _ in range(_BATCH))
        fleet.start_worker(f"{__name__}:runtime")
        # Until every first step has been looked at, the worker is busy with that.
        until(lambda: scarce == "model slots" or _has_left_the_queue(last), timeout=120)
        time.sleep(2)
        began = time.time()
        time.sleep(_PEOPLE * _PACE / 2)
        alone, began = batch_rate(began), time.time()
        waits = [wait_of(number) for number in range(_PEOPLE)]
        beside = batch_rate(began)
        gaps = [later - earlier for earlier, later in pairwise(batch_done)]
    return {
        "scarce": scarce,
        "wait_p50_ms": percentile(waits, 0.5),
        "wait_p95_ms": percentile(waits, 0.95),
        "one_to_come_free_p95_ms": percentile(gaps, 0.95) * 1000,
        "batch_per_second": alone,
        "batch_kept_percent": 100 * beside / alone,
    }


def _has_left_the_queue(turn: Turn) -> bool:
    report = turn.report()
    return report.blocked_by == "rate" or report.status != "queued"


async def priority(options: Options) -> AsyncIterator[Row]:
    """An interactive turn's wait beside a batch of 5,000 that takes every slot, or the whole rate."""
    for scarce in _SCARCE:
        yield _beside_a_batch(scarce)


async def tenants(options: Options) -> AsyncIterator[Row]:
    """Shares of one tenant with 10,000 turns and nine with 100, and CPU by the number of tenants."""
    served = []
    with _fleet({"TURNWHEEL_MODEL_SLOTS": "8"}) as (fleet, _):
        fleet.model.script = lambda request: served.append(request.prompt) or Reply("ok", delay=0.05)
        for tenant, count in {"large": 10_000, **{f"small {number}": 100 for number in range(9)}}.items():
            client = fleet.client.for_tenant(tenant)
            for _ in range(count):
                client.submit(tenant, model=MODEL)
        fleet.start_worker(f"{__name__}:runtime")
        until(lambda: len(served) >= 900, timeout=120)
    # Not the first, which had been sent before the others came.
    shares = Counter(served[20:900]).values()
    yield {
        "measure": "turns served of 880, least and most for a tenant",
        "value": f"{min(shares)}, {max(shares)}",
    }

    for count in (1, 10_000):
        with _fleet({"TURNWHEEL_MODEL_SLOTS": "32"}) as (fleet, server):
            fleet.model.script = lambda request: fleet.model.requests.clear() or "ok"
            meter = Meter([], [server.process])
            turns = [
                fleet.client.for_tenant(f"t{n % count}").submit("Go.", model=MODEL) for n in range(10_000)
            ]
            worker = Meter([fleet.start_worker(f"{__name__}:runtime")], [])
            for turn in turns[-200:]:
                turn.result(timeout=300)
            cost = meter.per(len(turns))["server_ms"] + worker.per(len(turns))["workers_ms"]
        yield {"measure": f"CPU-ms per turn, worker and Redis, {count:,} tenants", "value": cost}
