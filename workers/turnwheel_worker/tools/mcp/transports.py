"""The SDK's two transports, set up for a long-lived worker."""

import logging
import os
import shutil
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from turnwheel.errors import ConfigurationError
from turnwheel_worker.tools.mcp import guard
from turnwheel_worker.tools.mcp.endpoints import Endpoint, HttpEndpoint, StdioEndpoint

_OVERSIZED = f"it sent a message of more than {guard.MAX_MESSAGE_BYTES // 2**20} MiB"
_CONNECT_SECONDS = 10
# Below the 5 s after which uvicorn and Node drop an idle connection: a call sent into that race is lost.
_KEEPALIVE_SECONDS = 2

#: Called when no more can be read, with the reason if one is known.
OnEnded: TypeAlias = Callable[[str | None], None]


@dataclass
class Delivery:
    """What the SDK does not tell of a request: the status of its POST, once there is one."""

    status: int | None = None
    in_session: bool = False


#: The SDK makes each POST in a copy of its sender's context.
delivery: ContextVar[Delivery | None] = ContextVar("delivery", default=None)


@asynccontextmanager
async def transport(endpoint: Endpoint, read_timeout: float, ended: OnEnded) -> AsyncIterator[Any]:
    """Give the pair of streams that the SDK's client takes."""
    opening = _stdio(endpoint) if isinstance(endpoint, StdioEndpoint) else _http(endpoint, read_timeout)
    async with opening as (reader, writer):
        yield _WatchedReader(reader, ended), writer


def never_connected(error: BaseException | None) -> bool:
    return isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)


def _stdio(endpoint: StdioEndpoint) -> AbstractAsyncContextManager[Any]:
    program = endpoint.command[0]
    located = os.path.join(endpoint.cwd or "", program) if os.sep in program else program
    if shutil.which(located, path=endpoint.env.get("PATH")) is None:
        raise ConfigurationError(f"the command {program!r} was not found, or is not executable")
    guarded = StdioServerParameters(
        command=sys.executable,
        args=["-I", "-S", guard.__file__, str(os.getpid()), *endpoint.command],
        env=endpoint.env,
        cwd=endpoint.cwd,
    )
    # Celery replaces `sys.stderr` with an object that a process cannot inherit.
    return stdio_client(guarded, errlog=sys.__stderr__ or sys.stderr)


@asynccontextmanager
async def _http(endpoint: HttpEndpoint, read_timeout: float) -> AsyncIterator[Any]:
    # Below WARNING these log URLs, session ids and whole messages, payment credentials included.
    for chatty in map(logging.getLogger, ("httpx2", "mcp.client.streamable_http")):
        chatty.setLevel(chatty.level or logging.WARNING)
    async with (
        httpx2.AsyncClient(
            headers=endpoint.headers(),
            timeout=httpx2.Timeout(read_timeout, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(
                max_connections=None, max_keepalive_connections=20, keepalive_expiry=_KEEPALIVE_SECONDS
            ),
            event_hooks={"response": [_note_status, _bound_body]},
        ) as client,
        streamable_http_client(
            endpoint.url,
            http_client=client,
            max_sse_event_size=guard.MAX_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


async def _note_status(response: httpx2.Response) -> None:
    if response.request.method == "POST" and (current := delivery.get()) is not None:
        current.status = response.status_code
        current.in_session = MCP_SESSION_ID in response.request.headers


async def _bound_body(response: httpx2.Response) -> None:
    """The SDK bounds an event, but reads any other body whole. Count it after decompression."""
    parts = response.aiter_bytes

    async def bounded(chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
        size = 0
        async with aclosing(parts(chunk_size)) as unbounded:
            async for part in unbounded:
                if (size := size + len(part)) > guard.MAX_MESSAGE_BYTES:
                    raise httpx2.StreamError(_OVERSIZED)
                yield part

    if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        response.aiter_bytes = bounded  # type: ignore[method-assign]


class _WatchedReader:
    """A read stream that reports its end, which the SDK reveals only to a request that is waiting."""

    def __init__(self, reader: Any, ended: OnEnded) -> None:
        self._reader = reader
        self._ended = ended

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        item = await anext(self._reader)
        if not isinstance(item, Exception) and getattr(item.message, "method", None) == guard.OVERSIZED:
            self._ended(_OVERSIZED)
            raise StopAsyncIteration
        return item

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._ended(None)
        await self._reader.aclose()
