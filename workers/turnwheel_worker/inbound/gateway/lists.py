"""Replies that hold a list of any length. Each part is read only when the one before it has been written."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Self, TypeVar

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from turnwheel.errors import NotFoundError, UnavailableError
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel_worker.inbound.gateway.backend import Read
from turnwheel_worker.inbound.gateway.memory import ReplyDropped

P = TypeVar("P")


class ListReply(Response, Generic[P]):
    """A JSON object with `fields`, and with the list under `name`.

    `fetch` takes a position in the list. It gives some items, and the next position or `None`.
    """

    media_type = "application/json"

    def __init__(
        self, read: Read, fetch: Callable[[P], tuple[Sequence[Any], P | None]], name: str, fields: JsonObject
    ) -> None:
        self.status_code, self.background = 200, None
        self.init_headers({"Cache-Control": "no-store"})
        self._read = read
        self._fetch = fetch
        self._lead = dumps({**fields, name: []}).removesuffix(b"]}")
        self._comma = b""
        self._part = b""
        self._next: P | None = None

    async def starting_at(self, position: P) -> Self:
        """Read the first part, while an error can still have a status."""
        await self._read(self._load, position)
        return self

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        while self._next is not None:
            await send({"type": "http.response.body", "body": self._part, "more_body": True})
            self._part = b""
            if await Request(scope, receive).is_disconnected():
                return
            try:
                await self._read(self._load, self._next)
            except (NotFoundError, UnavailableError):
                raise ReplyDropped from None
        await send({"type": "http.response.body", "body": self._part})

    def _load(self, position: P) -> None:
        items, self._next = self._fetch(position)
        end = b"]}" if self._next is None else b""
        self._part = b"".join(
            (self._lead, self._comma if items else b"", memoryview(dumps(items))[1:-1], end)
        )
        self._lead, self._comma = b"", b"," if items else self._comma
