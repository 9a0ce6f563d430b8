"""A reply to a browser, for any ASGI server or framework to send."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, MutableMapping
from contextlib import aclosing
from typing import Any, TypeAlias

Scope: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send: TypeAlias = Callable[[MutableMapping[str, Any]], Awaitable[None]]


class ChatStream:
    """Iterate over it for the body, or call it as an ASGI application. Dropping it cancels no turn."""

    def __init__(
        self,
        status: int,
        headers: Mapping[str, str] | None = None,
        chunks: AsyncGenerator[bytes] | None = None,
        farewell: Callable[[str], bytes] | None = None,
    ) -> None:
        self.status = status
        self.headers = {"cache-control": "no-store, no-transform", **(headers or {})}
        self._chunks = chunks
        self._farewell = farewell

    def cut_short(self, code: str) -> bytes | None:
        """What to end the body with if a server must stop early, lest the browser take it as whole.

        `None` means that nothing can say so, and the connection must be broken.
        """
        return self._farewell(code) if self._farewell else None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._chunks:
            async with aclosing(self._chunks):
                async for chunk in self._chunks:
                    if chunk:
                        yield chunk
                    del chunk

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(name.encode(), value.encode()) for name, value in self.headers.items()]
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        tasks = asyncio.ensure_future(self._send_body(send)), asyncio.ensure_future(_hanging_up(receive))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        for task in done:
            task.result()

    async def _send_body(self, send: Send) -> None:
        async for chunk in self:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})


async def _hanging_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
