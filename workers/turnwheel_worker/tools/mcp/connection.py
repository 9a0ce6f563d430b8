"""Keeping a server connected: a new session whenever the last one ends."""

import asyncio
import logging
import random
import time
from contextlib import suppress

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.tools.mcp.errors import NotRunError
from turnwheel_worker.tools.mcp.session import OnListed, Report, Session
from turnwheel_worker.tools.mcp.settings import Settings

logger = logging.getLogger("turnwheel.tools")

_FIRST_DELAY = 0.25
_LONGEST_DELAY = 30.0


class Connection:
    """It starts connecting as it is made, and lives on the loop that made it."""

    def __init__(self, settings: Settings, on_listed: OnListed) -> None:
        self._settings = settings
        self._on_listed = on_listed
        #: Besides the present one, those that are finishing their calls or stopping their process.
        self._sessions: set[Session] = set()
        self._session = self._new_session()
        self._replaced = asyncio.Event()
        self._wanted = asyncio.Event()
        self._closed = False
        #: Why the server is down, until it is up again.
        self.failure: str | None = None
        self._first_attempt = asyncio.Event()
        self._supervisor = asyncio.create_task(self._supervise())

    async def attempted(self) -> None:
        """Wait until the first attempt has connected, failed or timed out."""
        await self._first_attempt.wait()

    async def call(
        self,
        name: str,
        arguments: JsonObject,
        meta: JsonObject | None = None,
        *,
        report: Report | None = None,
    ) -> JsonObject:
        session = await self._best_session()
        was_up = not session.retired.is_set()
        try:
            return await session.call(name, arguments, meta, report)
        except NotRunError:
            if not was_up:
                raise
        # An HTTP server that restarted or dropped an idle session is noticed only by a call that it refuses.
        return await (await self._best_session()).call(name, arguments, meta, report)

    async def close(self) -> None:
        self._closed = True
        self._supervisor.cancel()
        self._replaced.set()
        self._first_attempt.set()
        for session in self._sessions:
            session.stop("the worker is stopping")
        await asyncio.wait([self._supervisor, *(session.task for session in self._sessions)])

    async def _best_session(self) -> Session:
        """Give the live session, or else the outcome of one more attempt, made now."""
        if self._session.retired.is_set() and not self._closed:
            self._wanted.set()
            await self._replaced.wait()
        session = self._session
        await session.settled.wait()
        return session

    async def _supervise(self) -> None:
        delay = _FIRST_DELAY
        while True:
            started = time.monotonic()
            await self._watch(self._session)
            if time.monotonic() - started > self._settings.startup_timeout + _LONGEST_DELAY:
                delay = _FIRST_DELAY
            with suppress(TimeoutError):
                # Jitter, so that a fleet does not return to a recovering server all at once.
                async with asyncio.timeout(delay * random.uniform(0.5, 1)):
                    await self._wanted.wait()
            delay = min(delay * 2, _LONGEST_DELAY)
            self._session = self._new_session()
            self._wanted.clear()
            self._replaced.set()
            self._replaced = asyncio.Event()

    async def _watch(self, session: Session) -> None:
        label, timeout = self._settings.label, self._settings.startup_timeout
        try:
            async with asyncio.timeout(timeout):
                await session.settled.wait()
        except TimeoutError:
            session.stop(f"it did not start within {timeout:g} s")
        self._first_attempt.set()
        if not session.retired.is_set():
            logger.info("%s is connected.", label)
            self.failure = None
            await session.retired.wait()
        if session.failure != self.failure:
            logger.warning("%s is down: %r. Reconnecting.", label, session.failure)
        self.failure = session.failure

    def _new_session(self) -> Session:
        session = Session(self._settings, self._on_listed)
        self._sessions.add(session)
        session.task.add_done_callback(lambda _: self._sessions.discard(session))
        return session
