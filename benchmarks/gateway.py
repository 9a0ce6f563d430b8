"""A gateway in front of a running turnwheel, and a client of it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from benchmarks.rig import Rig
from turnwheel_worker.plumbing.local.process import Child, free_port, is_free

TOKEN = "a-token-for-benchmarks-on-loopback"


@asynccontextmanager
async def gateway(rig: Rig) -> AsyncIterator[tuple[aiohttp.ClientSession, Child]]:
    port = free_port()
    process = rig.python(
        "-m", "turnwheel_worker", "serve", "--port", port, environ={"TURNWHEEL_API_TOKENS": TOKEN}
    )
    process.wait_until(lambda: not is_free(port), "the gateway")
    async with aiohttp.ClientSession(
        f"http://127.0.0.1:{port}",
        headers={"Authorization": f"Bearer {TOKEN}"},
        connector=aiohttp.TCPConnector(limit=0),
        raise_for_status=True,
    ) as http:
        yield http, process
