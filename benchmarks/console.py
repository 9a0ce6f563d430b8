"""How long the console takes to open a turn with 2,000 calls. It needs Chromium on PATH."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from statistics import median

from playwright.sync_api import Page

from benchmarks.compare import Options, Row
from benchmarks.rig import ROOT
from tests.support.archives import fleet_with_archive
from tests.support.browsers import WIDE, chromium, sign_in
from tests.support.gateways import API_TOKEN, Gateway
from turnwheel_worker import Runtime, Tools, tool
from turnwheel_worker.plumbing.local.redis import LocalRedis
from turnwheel_worker.testing import Call, Reply

_CALLS = 2_000
_OPENINGS = 7
_CELL = f"await Promise.all(Array.from({{length: {_CALLS // 2}}}, (_, id) => tools.lookup_order({{id}})))"
# By the browser's clock, from the start of the navigation until a frame with the whole page has been drawn.
_TIMES = """async () => {
  await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
  return [performance.getEntriesByType('navigation')[0].responseStart, performance.now()];
}"""


@tool(parallel=True)
def lookup_order(id: int) -> dict[str, object]:
    return {"id": id, "item": "Stoneware teapot", "paid": 49.0, "history": ["packed", "shipped"] * 10}


runtime = Runtime(Tools([lookup_order]))


def _responses(count: int) -> list[Reply]:
    each = _CALLS // count
    batches = (range(first, first + each) for first in range(0, _CALLS, each))
    return [Reply("The next few.", [Call("lookup_order", {"id": id}) for id in ids]) for ids in batches]


def _measure() -> Iterator[Row]:
    shapes = {
        "40 responses of 50": _responses(40),
        "200 responses of 10": _responses(200),
        "2 cells of 1,000": [Reply(calls=[Call("exec", {"code": _CELL})])] * 2,
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalRedis(Path(scratch)) as server,
        fleet_with_archive(server.url, Path(scratch), f"sqlite:///{scratch}/archive.db") as fleet,
        Gateway(fleet) as gateway,
        chromium() as browser,
    ):
        fleet.start_worker(f"{__name__}:runtime", cwd=ROOT)
        page = browser.new_page(base_url=gateway.url, viewport=WIDE)
        sign_in(page, API_TOKEN)
        for shape, script in shapes.items():
            page.goto("about:blank")
            limits = {"max_iterations": 300, "max_tool_calls": _CALLS + 2}
            turn = fleet.submit("Check every order.", [*script, "All are fine."], limits=limits)
            turn.result(timeout=600)
            yield {"calls": shape, "from": "Redis", **_open(page, turn.id)}
            fleet.archive.settle()
            yield {"calls": shape, "from": "SQLite", **_open(page, turn.id)}


def _open(page: Page, turn_id: str) -> Row:
    times = []
    for _ in range(_OPENINGS):
        page.goto(f"/console/turns/{turn_id}")
        times.append(page.evaluate(_TIMES))
    assert page.locator(".row", has_text="lookup_order").count() == _CALLS
    server, whole = zip(*times, strict=True)
    return {"server_p50_ms": median(server), "open_p50_ms": median(whole), "open_max_ms": max(whole)}


async def console(options: Options) -> AsyncIterator[Row]:
    """From following a link to a turn with 2,000 calls until Chromium has drawn its page."""
    for row in await asyncio.to_thread(list, _measure()):
        yield row
