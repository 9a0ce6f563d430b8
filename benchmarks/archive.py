"""A fleet with an archive in PostgreSQL: what it costs, and how many turns it lets through a small Redis."""

import asyncio
import json
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from statistics import median
from typing import Any

import psycopg

from benchmarks import streams
from benchmarks.compare import Options, Row, median_of, running
from benchmarks.contenders import Setup
from benchmarks.contenders.on_turnwheel import Turnwheel
from benchmarks.contenders.postgres import start_postgres
from benchmarks.rig import Rig, cpu_seconds, percentile
from benchmarks.workload import PADDING, Plan, checksum
from turnwheel import AsyncTurn, OverloadedError
from turnwheel_worker.store.overview import Overview

_MIB = 2**20
_THROUGH = 100_000
_AT_ONCE = 64
_SAMPLE = 200
_SESSIONS = 20
_DATABASE_SIZE = "SELECT pg_database_size(current_database())"


class Archived(Turnwheel):
    """PostgreSQL counts as one of its servers."""

    async def start(self) -> None:
        self.postgres = start_postgres(self.rig)
        self.servers.append(self.postgres)
        url = self.rig.environ["TURNWHEEL_ARCHIVE_URL"] = self.rig.environ["BENCH_POSTGRES"]
        await super().start()
        self.sql = psycopg.connect(url, autocommit=True).execute

    def number(self, query: str) -> float:
        return float(self.sql(query).fetchone()[0])

    async def settle(self) -> None:
        """Wait until nothing that has ended is left in Redis."""
        overview = Overview(self.client._core.link)
        async with asyncio.timeout(900):
            while overview.snapshot().archive.backlog:
                await asyncio.sleep(0.1)

    async def finish(self, plan: Plan, tenant: str | None = None, **options: Any) -> AsyncTurn:
        client = self.client.for_tenant(tenant) if tenant else self.client
        turn = await client.submit(plan.prompt, **{"model": self.model, "request_id": plan.id, **options})
        await turn.wait(timeout=300)
        return turn


@asynccontextmanager
async def archived(setup: Setup, after: float | None) -> AsyncIterator[Archived]:
    rig = Rig(paced=setup.paced)
    rig.environ |= {"TURNWHEEL_ARCHIVE_AFTER_SECONDS": str(after)} if after else {}
    async with running(Archived, setup, rig) as fleet:
        yield fleet


async def run_together(jobs: Iterable[Callable[[], Awaitable[object]]], at_once: int = _AT_ONCE) -> None:
    remaining = iter(jobs)

    async def user() -> None:
        for job in remaining:
            await job()

    await asyncio.gather(*(user() for _ in range(at_once)))


async def through(options: Options) -> AsyncIterator[Row]:
    """100,000 turns of the size of `streams`, unpaced, through a Redis of 256 MiB with default settings."""
    count, refused, peak = round(_THROUGH * options.scale), 0, 0
    sampled, sample = set(random.sample(range(count), min(_SAMPLE, count))), []

    async def one(number: int) -> None:
        nonlocal refused, peak
        try:
            turn = await fleet.finish(plan := streams.TURN())
        except OverloadedError:
            refused += 1
            return
        if number in sampled:
            sample.append((turn.id, plan))
        if number % 100 == 0:
            peak = max(peak, fleet.redis.info("memory")["used_memory"])

    async with archived(Setup(), after=None) as fleet:
        # A smaller run gets a smaller Redis, or it would never be short of memory.
        fleet.redis.config_set("maxmemory", limit := round(max(256 * options.scale, 32) * _MIB))
        in_redis, in_postgres = _kept_bytes(fleet), fleet.number(_DATABASE_SIZE)
        meter = fleet.meter()
        await run_together(partial(one, number) for number in range(count))
        cost = meter.per(count)
        # The last turns would stay for 5 minutes, now that there is room for them.
        fleet.rig.environ["TURNWHEEL_ARCHIVE_AFTER_SECONDS"] = "1"
        fleet.add_worker()
        await fleet.settle()
        for id, plan in sample:
            await _check_whole(await fleet.client.turn(id), plan)
        yield {
            "turns": count,
            "refused": refused,
            "completed": int(fleet.number("SELECT count(*) FROM turnwheel_turns WHERE status = 'completed'")),
            "read_back": len(sample),
            **{name: cost[name] for name in ("per_second", "cpu_ms")},
            "redis_mib": limit // _MIB,
            "peak_mib": peak / _MIB,
            "left_in_redis_bytes": (_kept_bytes(fleet) - in_redis) / count,
            "in_postgres_kb": (fleet.number(_DATABASE_SIZE) - in_postgres) / count / 1000,
        }


def _kept_bytes(fleet: Archived) -> int:
    """What its keys take, with their expiry times."""
    sizes = fleet.redis.pipeline(transaction=False)
    for key in fleet.redis.scan_iter(count=10_000):
        sizes.memory_usage(key, samples=0)
    expiry_times = fleet.redis.memory_stats()["db.0"]["overhead.hashtable.expires"]
    return sum(filter(None, sizes.execute())) + expiry_times


async def _check_whole(turn: AsyncTurn, plan: Plan) -> None:
    events, receipts = [event async for event in turn.events()], await turn.receipts()
    results = [receipt.result for receipt in receipts if receipt.kind == "tool"]
    assert (await turn.report()).text == plan.answer
    assert "".join(event.data["text"] for event in events if event.type == "assistant.delta") == plan.speech
    assert [each["checksum"] for each in results] == [
        checksum(plan.key(n)) for n in range(plan.rounds * plan.width)
    ]
    assert (await turn.request())["input"][0]["text"] == plan.prompt
    sent = json.dumps(await turn.model_request(receipts[-1].id))
    assert "_inexact" not in sent
    assert all(len(each["body"]) == PADDING and each["body"] in sent for each in results)


async def archiving(options: Options) -> AsyncIterator[Row]:
    """CPU per turn without an archive and with one, up to PostgreSQL's checkpoint."""

    async def streamed(fleet: Turnwheel) -> int:
        await streams.cost(fleet, streams.TURN, options.turns)
        return options.turns

    async def unpaced(fleet: Turnwheel) -> int:
        await run_together([lambda: fleet.run(streams.TURN())] * 10 * options.turns)
        return 10 * options.turns

    async def measure(fleet: Turnwheel, run: Callable[[Turnwheel], Awaitable[int]]) -> dict[str, float]:
        postgres = [fleet.postgres] if isinstance(fleet, Archived) else []
        meter, before = fleet.meter(), cpu_seconds(postgres)
        count = await run(fleet)
        if isinstance(fleet, Archived):
            await fleet.settle()
            fleet.sql("CHECKPOINT")
        figures = meter.per(count)
        del figures["per_second"]
        return figures | {"of_which_postgres_ms": 1000 * (cpu_seconds(postgres) - before) / count}

    for run in (streamed, unpaced):
        setup, plain = Setup(workers=1, paced=run is streamed), None
        for starting in (running(Turnwheel, setup), archived(setup, after=1)):
            async with starting as fleet:
                await measure(fleet, run)
                figures = await median_of(options.repeats, partial(measure, fleet, run))
            plain = plain or figures["cpu_ms"]
            added = 100 * (figures["cpu_ms"] / plain - 1)
            yield {
                "replies": run.__name__,
                "archive": isinstance(fleet, Archived),
                **figures,
                "added_%": added,
            }


async def revival(options: Options) -> AsyncIterator[Row]:
    """A turn of one short response, in a session that is in Redis and in one that has been archived."""
    sessions = max(round(_SESSIONS * options.scale), 3)

    async def fill(session: str, length: int) -> None:
        for _ in range(length):
            await fleet.finish(streams.TURN(), session=session)

    async def timed(session: str) -> float:
        began = time.perf_counter()
        turn = await fleet.finish(plan := Plan(rounds=0), session=session)
        took = 1000 * (time.perf_counter() - began)
        assert (await turn.report()).text == plan.answer
        return took

    async with archived(Setup(workers=1), after=2) as fleet:
        for length in (1, 10, 40):
            names, cold, warm = [f"{length}/{number}" for number in range(sessions)], [], []
            await run_together(partial(fill, name, length) for name in names)
            await fleet.settle()
            for name in names:
                cold.append(await timed(name))
                warm.append(await timed(name))
            delays = [each - other for each, other in zip(cold, warm, strict=True)]
            yield {
                "earlier_turns": length,
                "in_redis_ms": median(warm),
                "archived_ms": median(cold),
                "delay_p50_ms": median(delays),
                "delay_p90_ms": percentile(delays, 0.9),
            }
