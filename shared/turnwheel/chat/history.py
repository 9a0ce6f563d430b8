"""A session's transcript, as the messages that its chat shows. It is read a page at a time, and twice."""

import math
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from turnwheel.chat import pieces
from turnwheel.chat.files import Files, digest_of_content
from turnwheel.chat.pieces import Piece
from turnwheel.chat.protocol import HistoryWriter
from turnwheel.chat.source import Source
from turnwheel.chat.translation import Translation
from turnwheel.client.awaitable import AsyncTurn
from turnwheel.errors import NotFoundError
from turnwheel.events import Event
from turnwheel.plumbing.jsontext import JsonObject

_WORTH_SENDING = 64 * 1024
#: A chat queues one turn at a time. Those that other callers queue behind it are shown once they start.
_MOST_QUEUED = 1


@dataclass(frozen=True)
class Question:
    """A user's message in the transcript."""

    id: str
    turn_id: str
    digest: str
    position: int
    #: The position of its first version, if it has been edited or answered again.
    origin: int
    files: Sequence[JsonObject]


class Outline:
    """What is left of a transcript, once each rewinding has taken its part."""

    def __init__(self) -> None:
        self.questions: list[Question] = []
        #: The positions that are shown, in order.
        self.shown = [range(0)]
        #: The inputs of turns that have not started, as the entries that they will be.
        self.queued: dict[int, JsonObject] = {}

    @property
    def end(self) -> int:
        return self.shown[-1].stop

    def add(self, entry: JsonObject) -> None:
        position = self.end
        if _is_question(entry):
            origin = min(entry.get("rewind_to", position), position)
            if origin < position:
                self._rewind(origin, position)
            digest = digest_of_content(entry["content"])
            files = [block for block in entry["content"] if "digest" in block]
            self.questions.append(
                Question(_id_of(entry, position), entry["turn_id"], digest, position, origin, files)
            )
        self.shown[-1] = range(self.shown[-1].start, position + 1)

    def _rewind(self, origin: int, position: int) -> None:
        kept = [range(each.start, min(each.stop, origin)) for each in self.shown if each.start < origin]
        self.shown = [*kept, range(position, position)]
        while self.questions and self.questions[-1].position >= origin:
            self.questions.pop()


class History:
    def __init__(self, source: Source, session: str) -> None:
        self._source = source
        self._session = session

    async def outline(self, pending: Sequence[AsyncTurn]) -> Outline:
        """`pending` must have been read first, or a turn that starts meanwhile would be missed."""
        outline, unseen = Outline(), {turn.id: turn for turn in pending[:_MOST_QUEUED]}
        with suppress(NotFoundError):
            while page := await self._source.entries(self._session, outline.end):
                for entry in page:
                    outline.add(entry)
                    unseen.pop(entry.get("turn_id", ""), None)
            for turn in unseen.values():
                if (request := await turn.request())["input"]:
                    entry = {"role": "user", "turn_id": turn.id, "content": request["input"]}
                    entry |= {name: request[name] for name in ("message_id", "rewind_to") if name in request}
                    outline.queued[outline.end] = entry
                    outline.add(entry)
        return outline

    async def as_json(
        self, outline: Outline, writer: HistoryWriter, unanswered: Set[str], room: float = math.inf
    ) -> AsyncGenerator[bytes]:
        """An array of messages. What the `unanswered` turns have said is left to their streams."""
        files, text, is_first = Files(self._source, self._session), bytearray(b"["), True
        async for piece in self._pieces(outline, unanswered):
            if isinstance(piece, pieces.Asked | pieces.Settled):
                piece, room = await files.into(piece, room)
            for item in writer.write(piece):
                text += item[1:] if is_first else item
                is_first = False
            if len(text) >= _WORTH_SENDING:
                yield bytes(text)
                text.clear()
        yield bytes(text + b"]")

    async def _pieces(self, outline: Outline, unanswered: Set[str]) -> AsyncIterator[Piece]:
        answer: _Answer | None = _Answer("imported")
        for span in outline.shown:
            async for position, entry in self._entries(outline, span):
                if "turn_id" in entry and not entry.get("steering"):
                    for piece in await answer.ending(self._source) if answer else ():
                        yield piece
                    answer = None if entry["turn_id"] in unanswered else _Answer(entry["turn_id"])
                    if _is_question(entry):
                        yield pieces.Asked(_id_of(entry, position), entry["content"])
                elif answer:
                    for piece in answer.add(entry, position):
                        yield piece
        for piece in await answer.ending(self._source) if answer else ():
            yield piece

    async def _entries(self, outline: Outline, span: range) -> AsyncIterator[tuple[int, JsonObject]]:
        start, stop = span.start, min([span.stop, *outline.queued])
        while start < stop and (page := await self._source.entries(self._session, start)):
            for position, entry in zip(range(start, stop), page, strict=False):
                yield position, entry
            start += len(page)
        for position, entry in outline.queued.items():
            if position in span:
                yield position, entry


class _Answer:
    """One turn's entries, as the events that they once came with."""

    def __init__(self, turn_id: str) -> None:
        self._turn_id = turn_id
        self._translation = Translation()
        self._has_begun = False
        self._has_last_word = False
        self._inputs: dict[str, Any] = {}
        self._output: Any = None

    def add(self, entry: JsonObject, position: int) -> Iterator[Piece]:
        if entry["role"] == "assistant":
            self._has_last_word = entry["stop"] == "end" and not entry["calls"]
            self._inputs = {call["receipt_id"]: call["input"] for call in entry["calls"]}
            yield from self._tell("assistant.message", entry)
            for call in entry["calls"]:
                yield from self._tell("tool.call", call)
        elif entry["role"] == "tool":
            yield from self._tell("tool.result", entry)
            if self._translation.output_call == entry["receipt_id"]:
                self._output = self._inputs.get(entry["receipt_id"])
        elif _is_question(entry):
            yield from self._tell("turn.steered", entry | {"message_id": _id_of(entry, position)})
        elif entry["role"] == "user":
            self._has_last_word = False

    async def ending(self, source: Source) -> list[Piece]:
        """A turn's record is read only where its entries leave a doubt. It may have expired before them."""
        status = "completed" if self._has_last_word or self._output is not None else "incomplete"
        ended, is_known = pieces.Ended(status, "unknown", self._output), False
        if not self._has_last_word or self._output is not None:
            with suppress(NotFoundError):
                report = await (await source.client.turn(self._turn_id)).report()
                reason = report.error.code if report.error else report.stop_reason or "unknown"
                ended, is_known = (
                    replace(ended, status=report.status, reason=reason, output=report.output),
                    True,
                )
        return [*self._begin(), ended] if self._has_begun or is_known or self._output is not None else []

    def _tell(self, kind: str, data: JsonObject) -> Iterator[Piece]:
        yield from self._begin()
        yield from self._translation.of(Event("", kind, data))

    def _begin(self) -> Iterator[Piece]:
        if not self._has_begun:
            self._has_begun = True
            yield pieces.Began(self._turn_id)


def _is_question(entry: JsonObject) -> bool:
    """Notes of ours have the user's role too, but no turn."""
    return entry["role"] == "user" and "turn_id" in entry


def _id_of(entry: JsonObject, position: int) -> str:
    return str(entry.get("message_id") or f"entry-{position}")
