"""The reads that may bring much. A server that counts its memory makes them its own way."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import Protocol

from turnwheel.blocks import DocumentBlock, ImageBlock
from turnwheel.client.awaitable import AsyncClient, AsyncTurn
from turnwheel.errors import NotFoundError, WaitTimeoutError
from turnwheel.events import Event
from turnwheel.media import media_block
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.report import Receipt, StoredMedia

_ENTRIES_PER_READ = 100


class Feed(Protocol):
    """A turn's events, from the first."""

    async def next(self, timeout: float) -> list[Event]:
        """Some events, or none once the turn has ended. Raises `WaitTimeoutError`, and can go on after it."""


class _Events:
    def __init__(self, turn: AsyncTurn) -> None:
        self._turn = turn
        self._cursor: str | None = None
        self._readers: dict[float, AsyncIterator[Event]] = {}

    async def next(self, timeout: float) -> list[Event]:
        if timeout not in self._readers:
            self._readers = {timeout: self._turn.events(self._cursor, timeout=timeout)}
        try:
            event = await anext(self._readers[timeout], None)
        except WaitTimeoutError:
            self._readers = {}
            raise
        if event is None:
            return []
        self._cursor = event.cursor
        return [event]


class Source:
    #: How long a stream may be silent. Proxies close one that seems idle.
    keepalive_seconds = 15.0

    def __init__(self, client: AsyncClient) -> None:
        self.client = client

    def events(self, turn: AsyncTurn) -> Feed:
        return _Events(turn)

    async def waiting(self, turn: AsyncTurn, ids: Collection[str]) -> list[Receipt]:
        """Those of these calls that are waiting. They may be the turn's sub-agents'."""
        found = []
        for id in ids:
            with suppress(NotFoundError):
                if (receipt := await turn.receipt(id)).status == "waiting":
                    found.append(receipt)
        return found

    async def entries(self, session: str, start: int) -> list[JsonObject]:
        """Some of the transcript, or nothing at its end."""
        return await self.client.transcript(session, start=start, limit=_ENTRIES_PER_READ)

    async def media(self, session: str, digest: str) -> StoredMedia:
        return await self.client.media(session, digest)

    async def block_for(self, file: bytes) -> ImageBlock | DocumentBlock:
        """A phone's photo is converted or scaled down if it must be."""
        return await asyncio.to_thread(media_block, file)
