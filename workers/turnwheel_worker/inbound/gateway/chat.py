"""The library's chats, with the rights of a token and within the gateway's memory."""

from base64 import b64encode
from contextlib import suppress
from http import HTTPStatus

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from turnwheel import AsyncTurn, DocumentBlock, ImageBlock, StoredMedia
from turnwheel.blocks import DocumentSource, ImageSource
from turnwheel.chat import Chat, ChatStream
from turnwheel.chat.source import Feed, Source
from turnwheel.errors import NotFoundError, UnavailableError
from turnwheel.media.formats import media_type_of
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.inbound.gateway.access import ROLE_TO
from turnwheel_worker.inbound.gateway.backend import Backend
from turnwheel_worker.inbound.gateway.budget import MIB, Share, busy
from turnwheel_worker.inbound.gateway.holds import Holds
from turnwheel_worker.inbound.gateway.memory import ReplyDropped, shares_of
from turnwheel_worker.inbound.gateway.problems import HttpError

#: A page of a transcript, parsed.
_PAGE_BYTES = 4 * MIB
# In base64, and again in its chunk.
_COPIES_OF_FILE = 3


class _CountedSource(Source):
    """It never waits for room while it holds some: whoever is ahead in the line may be waiting for that."""

    def __init__(self, request: Request, backend: Backend) -> None:
        super().__init__(backend.client)
        self.keepalive_seconds = request.app.state.settings.keepalive_seconds
        self._request = request
        self._backend = backend
        self._work, self._ahead = shares_of(request).work, shares_of(request).ahead
        #: What stays in memory from one chunk of the reply to the next.
        self._kept = 0

    def sent(self) -> None:
        self._ahead.hold(min(self._kept, self._ahead.size))

    def events(self, turn: AsyncTurn) -> Feed:
        self._kept = 0
        self.sent()
        self._share_for_reading()
        return self._backend.event_batches(self._request, turn.id, None)

    async def entries(self, session: str, start: int) -> list[JsonObject]:
        self._kept, share = _PAGE_BYTES, self._share_for_reading()
        await share.reserve(_PAGE_BYTES)
        return await self._backend.read_within(share)(self._some_entries, session, start)

    def _share_for_reading(self) -> Share:
        """A large body's share has room to spare once the body has been parsed. A small one's is given up."""
        if self._work.size >= _PAGE_BYTES:
            return self._work
        self._work.release()
        return self._ahead

    def _some_entries(self, session: str, start: int) -> list[JsonObject]:
        store = self._backend.store
        scope = store.known_scope(session)
        return store.some_entries(scope, start, store.transcript_length(scope))

    async def media(self, session: str, digest: str) -> StoredMedia:
        media = await super().media(session, digest)
        self._ahead.hold(self._ahead.size + _COPIES_OF_FILE * len(media.data))
        return media

    async def block_for(self, file: bytes) -> ImageBlock | DocumentBlock:
        """As on the other routes, no picture is converted: one can take more memory than all requests may."""
        media_type, data = media_type_of(file, "file"), b64encode(file).decode()
        if media_type == "application/pdf":
            return DocumentBlock(source=DocumentSource(media_type=media_type, data=data))
        return ImageBlock(source=ImageSource(media_type=media_type, data=data))


class GatewayChat(Chat):
    """Whoever follows a turn is shown its approvals, since a caller may hold a token of each kind."""

    _source: _CountedSource

    def __init__(
        self, request: Request, backend: Backend, agent: str, session: str, by: str | None = None
    ) -> None:
        super().__init__(backend.client, session, approver=by, agent=agent)
        self._source = _CountedSource(request, backend)
        self._asks_for_approval = True
        self._request = request
        self._holds = backend.holds

    def _check_right(self, settles: str) -> None:
        role = ROLE_TO["approve" if settles == "approval" else "answer"]
        if not role.is_held_by(self._request):
            raise HttpError(403, "forbidden", f"To give an {settles} takes one of {role.variable}.")

    def reply(self, stream: ChatStream) -> Response:
        return _Reply(stream, self._source, self._holds)


class _Reply(Response):
    """The next chunk is made only when the last has been written."""

    def __init__(self, stream: ChatStream, source: _CountedSource, holds: Holds) -> None:
        self.status_code, self.background = stream.status, None
        self.init_headers(stream.headers)
        self._stream = stream
        self._source = source
        self._holds = holds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        # A reply to HEAD is whole already, and its caller may send another request.
        is_whole = scope["method"] == "HEAD" or self.status_code == HTTPStatus.NO_CONTENT
        if not is_whole:
            with self._holds.hold(receive), suppress(NotFoundError, UnavailableError):
                async for chunk in self._stream:
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                    del chunk
                    self._source.sent()
                is_whole = True
        last = b"" if is_whole else self._stream.cut_short(busy().code)
        if last is None:
            raise ReplyDropped
        await send({"type": "http.response.body", "body": last})
