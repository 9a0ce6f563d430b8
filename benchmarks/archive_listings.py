"""Pages of listings among a million archived turns, which SQL copies from a few real ones."""

import re
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median
from typing import Any

import aiohttp

from benchmarks.archive import Archived, archived, run_together
from benchmarks.compare import Options, Row
from benchmarks.contenders import Setup
from benchmarks.gateway import TOKEN, gateway
from benchmarks.rig import cpu_seconds
from benchmarks.workload import Plan

_TURNS = 1_000_000
_ORIGINALS = 200
#: Within the default retention.
_SPAN = timedelta(days=6)
_PAGE = 50
_TIMES = 9

#: Each is the filters of `client.turns`, and a tenant. Only the rare tenant's turns are not copied.
_FILTERS: dict[str, dict[str, Any]] = {
    "none": {},
    "a status that 5% have": {"status": "incomplete"},
    "a status that none has": {"status": "failed"},
    "one of 20 tenants": {"tenant": "tenant-3"},
    "a tenant and a status that it lacks": {"tenant": "tenant-3", "status": "incomplete"},
    "a label that half have": {"labels": {"parity": "1"}},
    "a label that 3 turns have": {"labels": {"ticket": "rare"}},
    "a tenant and a common label": {"tenant": "tenant-3", "labels": {"parity": "1"}},
    "a tenant and a common label that it lacks": {"tenant": "tenant-3", "labels": {"parity": "0"}},
    "two common labels that none has both of": {"labels": {"parity": "1", "side": "left"}},
    "an agent that none has": {"agent": "nobody"},
    "a session": {"tenant": "rare", "session": "chat"},
    "5 days ago": {"until": timedelta(days=5)},
    "a tenant, 5 days ago": {"tenant": "tenant-3", "until": timedelta(days=5)},
}


async def listings(options: Options) -> AsyncIterator[Row]:
    """The first 50 turns that match, among 1,000,000 in the archive. Each time is a median of 9."""
    async with archived(Setup(workers=1), after=0.1) as fleet, gateway(fleet.rig) as (http, _):
        await _run_originals(fleet)
        _multiply(fleet, round(_TURNS * options.scale) // _ORIGINALS)
        total = int(fleet.number("SELECT count(*) FROM turnwheel_turns"))
        signed_in = await http.post("/console/sign-in", data={"token": TOKEN}, allow_redirects=False)
        http.headers["Cookie"] = signed_in.headers["Set-Cookie"].partition(";")[0]
        ways = {
            "client": partial(_by_client, fleet),
            "http": partial(_by_http, http),
            "console": partial(_by_console, http),
        }
        parts = {"worker_cpu_ms": fleet.workers, "postgres_cpu_ms": [fleet.postgres]}
        for name, filters in _FILTERS.items():
            if "until" in filters:
                filters = filters | {"until": datetime.now(UTC) - filters["until"]}
            figures, counts = {}, []
            before = {part: cpu_seconds(processes) for part, processes in parts.items()}
            for way, read in ways.items():
                if way == "console" and len(filters.get("labels", ())) > 1:  # It searches by one.
                    figures["console_ms"] = ""
                    continue
                times = []
                for _ in range(_TIMES):
                    began = time.perf_counter()
                    counts.append(await read(**filters))
                    times.append(1000 * (time.perf_counter() - began))
                figures[f"{way}_ms"] = median(times)
            for part, processes in parts.items():
                figures[part] = 1000 * (cpu_seconds(processes) - before[part]) / len(counts)
            [found] = set(counts)
            yield {"filter": name, "among": total, "found": found, **figures}


async def _run_originals(fleet: Archived) -> None:
    def ordinary(number: int) -> dict[str, Any]:
        limits = {"max_iterations": 1} if number % 20 == 0 else None
        labels = {"parity": str(number % 2), "side": ("left", "right")[number % 2]}
        return {"tenant": f"tenant-{number % 20}", "labels": labels, "limits": limits}

    rare = {"tenant": "rare", "labels": {"ticket": "rare"}, "session": "chat"}
    requests = [*[rare] * 3, *map(ordinary, range(_ORIGINALS))]
    await run_together(partial(fleet.finish, Plan(tokens=300, pace=1), **each) for each in requests)
    await fleet.settle()


def _multiply(fleet: Archived, copies: int) -> None:
    """Of the rows that listings read. A copy has its own id and times, and its original's report."""
    fleet.sql(
        "CREATE TEMP TABLE originals AS SELECT id AS original FROM turnwheel_turns WHERE tenant <> 'rare'"
    )
    step = _SPAN // timedelta(microseconds=copies)
    changed = {
        **dict.fromkeys(("id", "turn_id"), "'turn_' || left(md5(original || copy), 24)"),
        **{name: f"{name} - copy * {step}" for name in ("place", "ended_place")},
        **{
            name: f"{name} - copy * interval '{step} us'" for name in ("created_at", "started_at", "ended_at")
        },
    }
    for table, id in (("turnwheel_turns", "id"), ("turnwheel_facets", "turn_id")):
        columns = [column.name for column in fleet.sql(f"SELECT * FROM {table} LIMIT 0").description]
        # Oldest first, as they would have been written.
        for copy in range(copies, 0, -100):
            fleet.sql(
                f"INSERT INTO {table} SELECT {', '.join(changed.get(name, name) for name in columns)} "
                f"FROM generate_series({copy}::bigint, {max(copy - 99, 1)}, -1) copy, originals "
                f"JOIN {table} ON {id} = original ORDER BY copy DESC"
            )
    fleet.sql("VACUUM ANALYZE")
    fleet.sql("CHECKPOINT")


async def _by_client(fleet: Archived, tenant: str | None = None, **filters: Any) -> int:
    count = 0
    async for _ in (fleet.client.for_tenant(tenant) if tenant else fleet.client).turns(**filters):
        if (count := count + 1) == _PAGE:
            break
    return count


def _as_query(filters: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    spelt = {"labels": lambda labels: [*map("=".join, labels.items())], "until": datetime.isoformat}
    return {names.get(name, name): spelt.get(name, str)(value) for name, value in filters.items()}


async def _by_http(http: aiohttp.ClientSession, tenant: str | None = None, **filters: Any) -> int:
    count, query = 0, _as_query(filters, {"labels": "label"})
    headers = {"Turnwheel-Tenant": tenant} if tenant else {}
    while count < _PAGE and query.get("after", "") is not None:
        page = await (
            await http.get("/v1/turns", params=query | {"limit": _PAGE - count}, headers=headers)
        ).json()
        count, query = count + len(page["turns"]), query | {"after": page["next"]}
    return count


async def _by_console(http: aiohttp.ClientSession, **filters: Any) -> int:
    page = await http.get("/console", params=_as_query(filters, {"labels": "q", "until": "before"}))
    return len(re.findall(r'<tr id="turn_', await page.text()))
