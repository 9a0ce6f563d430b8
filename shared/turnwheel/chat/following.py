"""Following a turn for one browser, until it ends or waits for that browser."""

import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from turnwheel.chat import pieces
from turnwheel.chat.files import Files
from turnwheel.chat.protocol import Writer
from turnwheel.chat.source import Feed, Source
from turnwheel.chat.translation import Translation
from turnwheel.client.awaitable import AsyncTurn
from turnwheel.errors import WaitTimeoutError
from turnwheel.events import Event
from turnwheel.plumbing.jsontext import dumps
from turnwheel.plumbing.sse import KEEPALIVE, on_one_line
from turnwheel.report import Receipt

#: How long the neighbours of a waiting call have to finish, so that their results are shown beside it.
_NEIGHBOURS_SECONDS = 0.3


def frames(writer: Writer, told: Iterable[pieces.Piece]) -> bytes:
    chunks = (chunk for piece in told for chunk in writer.write(piece))
    return on_one_line(b"".join(b"data: %s\n\n" % dumps(chunk) for chunk in chunks))


class Following:
    """It starts from the turn's first event, whatever the browser has. The writer leaves that out."""

    def __init__(
        self,
        source: Source,
        session: str,
        turn: AsyncTurn,
        writer: Writer,
        is_for_browser: Callable[[Receipt], bool],
    ) -> None:
        self._source = source
        self._files = Files(source, session)
        self._turn = turn
        self._writer = writer
        self._is_for_browser = is_for_browser
        self._translation = Translation()
        self._cursor = ""
        self._has_ended = False

    async def chunks(self) -> AsyncIterator[bytes]:
        feed = self._source.events(self._turn)
        #: When to ask which calls are still waiting.
        due: float | None = None
        while not self._has_ended:
            waits = due is not None
            timeout = self._source.keepalive_seconds if due is None else max(due - time.monotonic(), 0)
            events = await _within(feed, timeout)
            if events is None and not waits:
                yield KEEPALIVE
            elif events is None:
                due = None
                async for chunk in self._ask():
                    yield chunk
            elif not events:
                return
            else:
                has_news = any(event.type == "turn.waiting" for event in events)
                async for chunk in self._tell(events):
                    yield chunk
                translation = self._translation
                if not translation.maybe_waiting:
                    due = None
                elif has_news or waits:
                    has_neighbours = translation.open_calls - translation.maybe_waiting.keys()
                    due = (due or time.monotonic() + _NEIGHBOURS_SECONDS) if has_neighbours else 0.0
            # They are no longer counted, and the next may be long in coming.
            events = chunk = None  # type: ignore[assignment]

    async def _tell(self, events: Sequence[Event]) -> AsyncIterator[bytes]:
        told: list[pieces.Piece] = []
        for event in events:
            self._cursor = event.cursor
            for piece in self._translation.of(event):
                if isinstance(piece, pieces.Asked | pieces.Settled) and piece.content:
                    # By itself, since its files may be large.
                    yield frames(self._writer, [*told, (await self._files.into(piece, Files.CHUNK_BYTES))[0]])
                    told = []
                elif isinstance(piece, pieces.Ended):
                    self._has_ended = True
                    has_output = self._translation.output_call
                    told.append(
                        replace(piece, output=(await self._turn.report()).output) if has_output else piece
                    )
                else:
                    told.append(piece)
        yield frames(self._writer, told)

    async def _ask(self) -> AsyncIterator[bytes]:
        """End the reply if the browser has a call to decide. Otherwise say who else is awaited."""
        waiting = await self._source.waiting(self._turn, self._translation.maybe_waiting.keys())
        self._translation.maybe_waiting = dict.fromkeys(call.id for call in waiting)
        if not (ours := list(filter(self._is_for_browser, waiting))):
            shown = {self._translation.shown_as(call.id) for call in waiting if call.waits_for == "approval"}
            yield frames(
                self._writer, [pieces.Progressed(id, {"waitsFor": "approval"}) for id in shown if id]
            )
            return
        others = self._translation.open_calls - {call.id for call in ours}
        if others and (writer := self._writer.retelling_without(others)):
            self._writer, self._translation = writer, Translation()
            last, feed = self._cursor, self._source.events(self._turn)
            self._cursor = ""
            while self._cursor != last and (events := await feed.next(self._source.keepalive_seconds)):
                stop = next((index + 1 for index, each in enumerate(events) if each.cursor == last), None)
                async for chunk in self._tell(events[:stop]):
                    yield chunk
        self._has_ended = True
        yield frames(self._writer, [pieces.Paused(ours)])


async def until_calls_settle(source: Source, turn: AsyncTurn, seconds: float) -> None:
    """Wait until the turn has no call open, or one begins to wait, or it ends, or the time is up."""
    feed, translation, deadline = source.events(turn), Translation(), time.monotonic() + seconds

    async def read(timeout: float) -> list[Event]:
        events = await _within(feed, timeout) or []
        for event in events:
            list(translation.of(event))
        return events

    while await read(0):
        pass
    while translation.open_calls and (left := deadline - time.monotonic()) > 0:
        if any(event.type in ("turn.waiting", "turn.ended") for event in await read(left)):
            return


async def _within(feed: Feed, timeout: float) -> list[Event] | None:
    with suppress(WaitTimeoutError):
        return await feed.next(timeout)
    return None
