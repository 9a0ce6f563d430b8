"""Keeps the requests' bodies, their work and their replies within the gateway's memory.

With the connections' own bound and the process itself, these budgets add up to less than 1 GiB.
"""

import logging
from dataclasses import dataclass

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnwheel.errors import UnavailableError
from turnwheel_worker.inbound.gateway.access import is_probe
from turnwheel_worker.inbound.gateway.budget import MIB, Budget, Share, busy
from turnwheel_worker.inbound.gateway.problems import problem

log = logging.getLogger("turnwheel.gateway")

MOST_REQUESTS = 10_000
# Two budgets, since a request keeps its body while it waits to work on it.
_UPLOAD_BYTES = 112 * MIB
_WORK_BYTES = 288 * MIB
# A reply up to this size is counted with its connection, and never refused.
SMALL_REPLY = 2048
_PIECE = 64 * 1024
_LARGEST_MEDIA = 16 * MIB
_SHARES = "turnwheel.shares"


@dataclass(frozen=True)
class Shares:
    #: For the body as it arrived.
    upload: Share
    #: For what is parsed or read from the store, and then for the reply.
    work: Share
    #: For what a reply has read ahead of its writing.
    ahead: Share


def shares_of(request: Request) -> Shares:
    shares: Shares = request.scope[_SHARES]
    return shares


async def wait_for_room_for_media(request: Request) -> None:
    await shares_of(request).work.reserve(_LARGEST_MEDIA + _PIECE)


class BoundMemory:
    """One set of budgets, for all the applications that it is put around."""

    def __init__(self) -> None:
        self._uploads, self._work = Budget(_UPLOAD_BYTES), Budget(_WORK_BYTES)
        self._requests = 0

    def around(self, app: ASGIApp) -> ASGIApp:
        async def bounded(scope: Scope, receive: Receive, send: Send) -> None:
            await self._serve(app, scope, receive, send)

        return bounded

    async def _serve(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        if self._requests >= MOST_REQUESTS and not is_probe(scope):
            await problem(busy(), {"Connection": "close"})(scope, receive, send)
            return
        shares = scope[_SHARES] = Shares(Share(self._uploads), Share(self._work), Share(self._work))
        reply = _Reply(shares, send)
        self._requests += 1
        try:
            await app(scope, receive, reply.send)
        except ReplyDropped:
            if reply.started:
                log.info("A reply was cut off: its room was needed, or the rest could not be read.")
        finally:
            self._requests -= 1
            shares.upload.release()
            shares.work.release()
            shares.ahead.release()
        if not reply.started:
            await problem(busy())(scope, receive, send)


class ReplyDropped(BaseException):  # Not an `Exception`, which the framework would try to answer.
    """There is no room for a reply, or its reader is too slow. One that has begun is cut off."""


class _Reply:
    """Writes a reply in pieces, and counts it until its last byte has left the process."""

    def __init__(self, shares: Shares, send: Send) -> None:
        self.started = False
        self._shares = shares
        self._send = send
        self._head: Message = {}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            # Kept back, so that a reply for which there is no room can still become a 503.
            self._head = message
            self._shares.upload.release()
            return
        body, share = message.get("body", b""), self._shares.work
        if len(body) <= SMALL_REPLY:
            share.release()
            await self._start()
            await self._send(message)
            return
        try:
            # The transport may keep a copy of one piece.
            share.hold(len(body) + min(len(body), _PIECE))
        except UnavailableError:
            raise ReplyDropped from None
        with share.transferring() as transfer:
            await self._start()
            for start in range(0, len(body), _PIECE):
                await self._send({**message, "body": body[start : start + _PIECE], "more_body": True})
                share.moved(_PIECE)
            # Every send waits until the one before it has left.
            await self._send({**message, "body": b""})
        if transfer.cancelled_caught:
            raise ReplyDropped
        share.release()

    async def _start(self) -> None:
        if not self.started:
            self.started = True
            await self._send(self._head)
