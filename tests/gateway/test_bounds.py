"""The gateway's bounds, made small enough to reach."""

import asyncio
from contextlib import asynccontextmanager

import pytest
import uvicorn
from fastapi import Response

from turnwheel.errors import UnavailableError
from turnwheel_worker.inbound.gateway import budget, memory
from turnwheel_worker.inbound.gateway.budget import MIB, Budget, Share
from turnwheel_worker.inbound.gateway.connections import Connections

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def sized_reply(scope, receive, send):
    """`/N` is a reply of N MiB, and `/wait` is never answered."""
    if scope["path"] == "/wait":
        while (await receive())["type"] != "http.disconnect":
            pass
    size = scope["path"][1:]
    await Response(b"x" * (int(size) * MIB if size.isdigit() else 0))(scope, receive, send)


@asynccontextmanager
async def serving(connections):
    """Gives a function that sends the start of a request, and gives the reply's reader."""
    app = memory.BoundMemory().around(sized_reply)
    config = uvicorn.Config(app, port=0, http=connections.protocol, lifespan="off", log_config=None)
    config.load()
    server, writers = uvicorn.Server(config), []
    server.lifespan = config.lifespan_class(config)
    await server.startup()

    async def send(path, end="\r\n"):
        reader, writer = await asyncio.open_connection(*server.servers[0].sockets[0].getsockname())
        writer.write(f"GET {path} HTTP/1.1\r\nHost: gateway\r\nConnection: close\r\n{end}".encode())
        writers.append(writer)
        return reader

    try:
        yield send
    finally:
        for writer in writers:
            writer.transport.abort()
        await server.shutdown()


async def status_of(reader):
    return int((await reader.readline()).split()[1])


async def test_large_shares_wait_in_order_and_small_ones_pass_them():
    room = Budget(16 * MIB)
    first, second, third, small = (Share(room) for _ in range(4))
    await first.reserve(10 * MIB)
    waits = [asyncio.create_task(second.reserve(100 * MIB)), asyncio.create_task(third.reserve(2 * MIB))]
    await asyncio.sleep(0)
    await small.reserve(MIB)
    assert (second.size, third.size, room.used) == (0, 0, 11 * MIB)

    first.release()
    small.release()
    await waits[0]
    assert (second.size, third.size) == (14 * MIB, 0)
    second.release()
    await waits[1]
    assert room.used == 2 * MIB


async def test_a_share_that_gives_up_does_not_hold_up_the_next(monkeypatch):
    room = Budget(16 * MIB)
    await Share(room).reserve(10 * MIB)
    monkeypatch.setattr(budget, "_LONGEST_WAIT", 0.01)
    hopeless = asyncio.create_task(Share(room).reserve(10 * MIB))
    await asyncio.sleep(0)
    monkeypatch.undo()
    await Share(room).reserve(2 * MIB)
    with pytest.raises(UnavailableError) as raised:
        await hopeless
    assert (raised.value.code, room.used) == ("gateway_busy", 12 * MIB)


async def test_a_stalled_reader_is_cut_off_only_once_its_room_is_wanted(monkeypatch):
    monkeypatch.setattr(memory, "_WORK_BYTES", 40 * MIB)
    monkeypatch.setattr(budget, "_HEAD_START", 0.05)
    async with serving(Connections()) as send:
        slow = await send("/30")
        assert await status_of(slow) == 200
        await asyncio.sleep(0.4)
        assert (await slow.read()).endswith(b"x" * 30 * MIB)

        stalled = await send("/30")
        assert await status_of(stalled) == 200
        assert await status_of(await send("/30")) == 503
        while await status_of(await send("/30")) == 503:
            await asyncio.sleep(0.05)
        assert len(await stalled.read()) < 30 * MIB


async def test_past_the_most_requests_only_probes_are_served(monkeypatch):
    monkeypatch.setattr(memory, "MOST_REQUESTS", 2)
    async with serving(Connections()) as send:
        await send("/wait")
        assert await status_of(await send("/0")) == 200
        await send("/wait")
        assert await status_of(await send("/0")) == 503
        assert await status_of(await send("/healthz")) == 200


async def test_connections_that_never_finish_a_request_make_way():
    async with serving(Connections(200 * 1024)) as send:
        unfinished = [await send("/0", end="Padding: " + "x" * 15_000) for _ in range(7)]
        waiting = await send("/wait")
        await asyncio.sleep(1.1)
        for _ in range(3):
            await send("/wait")
        assert await status_of(await send("/healthz")) == 200
        assert sum(reader.at_eof() for reader in unfinished) >= 6
        assert not waiting.at_eof()
