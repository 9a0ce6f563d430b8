"""A turn's events as Server-Sent Events."""

from contextlib import suppress

from fastapi.responses import Response
from starlette.types import Receive, Scope, Send

from turnwheel.errors import NotFoundError, UnavailableError, WaitTimeoutError
from turnwheel.events import Event
from turnwheel.plumbing.jsontext import dumps
from turnwheel.plumbing.sse import KEEPALIVE, MEDIA_TYPE, on_one_line
from turnwheel_worker.inbound.gateway.backend import EventBatches
from turnwheel_worker.inbound.gateway.holds import Holds


def frames(events: list[Event]) -> bytes:
    framed = b"".join(
        b"id: %s\nevent: %s\ndata: %s\n\n" % (event.cursor.encode(), event.type.encode(), dumps(event.data))
        for event in events
    )
    return on_one_line(framed)


class EventStream(Response):
    """The next batch is read only when the last has been written, so a slow reader holds no more than one."""

    media_type = MEDIA_TYPE

    def __init__(
        self, first: list[Event] | None, rest: EventBatches, holds: Holds, keepalive_seconds: float
    ) -> None:
        self.status_code, self.background = 200, None
        self.init_headers({"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"})
        self._first = first
        self._rest = rest
        self._holds = holds
        self._keepalive_seconds = keepalive_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        # It is too late for a status. A reader that has not seen `turn.ended` reconnects, and gets one.
        with self._holds.hold(receive), suppress(NotFoundError, UnavailableError):
            chunk, self._first = frames(self._first) if self._first else KEEPALIVE, None
            # A reply to HEAD is whole already, and its caller may send another request.
            while chunk and scope["method"] != "HEAD":
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                del chunk  # It is no longer counted, and the next may be long in coming.
                chunk = await self._next_chunk()
        await send({"type": "http.response.body"})

    async def _next_chunk(self) -> bytes:
        try:
            return frames(await self._rest.next(self._keepalive_seconds))
        except WaitTimeoutError:
            return KEEPALIVE
