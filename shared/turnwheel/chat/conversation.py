"""One chat: what a browser may do to its session, and what it is told."""

import hashlib
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Unpack

from turnwheel.chat import pieces
from turnwheel.chat.ag_ui import AG_UI
from turnwheel.chat.ai_sdk import AI_SDK
from turnwheel.chat.files import Blocks, Files, blocks_of, digest_of_blocks
from turnwheel.chat.following import Following, frames, until_calls_settle
from turnwheel.chat.history import History, Question
from turnwheel.chat.protocol import Ask, Message, Protocol, ProtocolName, Verdict, Writer
from turnwheel.chat.source import Source
from turnwheel.chat.stream import ChatStream
from turnwheel.client.awaitable import AsyncClient, AsyncTurn
from turnwheel.errors import (
    AdmissionError,
    ConflictError,
    NotFoundError,
    TurnwheelError,
    UnavailableError,
    WaitTimeoutError,
)
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.plumbing.sse import MEDIA_TYPE, on_one_line
from turnwheel.report import Receipt, TurnReport
from turnwheel.store.turns import no_such_session, no_such_turn
from turnwheel.submit_options import SubmitOptions

PROTOCOLS: dict[ProtocolName, Protocol] = {"ai-sdk": AI_SDK, "ag-ui": AG_UI}

_SET_BY_CHAT = ("session", "request_id", "if_busy", "message_id", "rewind_to", "not_before")
#: How long a new message waits for running calls. To cut them short would leave their outcomes unknown.
_PATIENCE_SECONDS = 10.0


class Chat:
    """A session, for one request of a browser's. `model` and `options` are `submit`'s, for every turn.

    `approver` is the name to record for this user's approvals. Without one, the user may give none.
    """

    def __init__(
        self,
        client: AsyncClient,
        session: str,
        /,
        *,
        approver: str | None = None,
        model: str | None = None,
        **options: Unpack[SubmitOptions[Any]],
    ) -> None:
        if taken := [name for name in _SET_BY_CHAT if name in options]:
            raise AdmissionError("incompatible_options", taken[0], "cannot be given to a chat")
        if not (approver is None or (isinstance(approver, str) and approver)):
            raise AdmissionError("invalid_value", "approver", "must be a name, or None")
        self._client = client
        self._session = session
        self._approver = approver
        self._options: JsonObject = {"model": model, **options}
        self._source = Source(client)
        #: Whether a call that waits for approval ends the reply, for the browser to decide.
        self._asks_for_approval = approver is not None

    async def respond(self, protocol: ProtocolName, body: JsonObject) -> ChatStream:
        """Take the new message or the decisions in a POST's body, and follow the turn."""
        return await self.answer(protocol, PROTOCOLS[protocol].read(body))

    async def answer(self, protocol: ProtocolName, ask: Ask) -> ChatStream:
        """As `respond`, for a body that has been read."""
        if ask.message:
            turn = await self._send(ask.message)
        else:
            turn = await self._find(ask.turn_id)
            if ask.verdicts:
                await self._decide(turn, ask.verdicts)
        return self._stream(protocol, turn, ask.writer, ask.history_chunk)

    async def reconnect(self, protocol: ProtocolName) -> ChatStream:
        """The latest turn from its start, even if it has ended: the browser may have missed that."""
        turn = await self._find()
        writer = PROTOCOLS[protocol].new_writer(self._session)
        return self._stream(protocol, turn, writer) if turn else ChatStream(204)

    async def history(self, protocol: ProtocolName) -> ChatStream:
        """A JSON array of the protocol's messages, without the answer that is being given."""
        history = History(self._source, self._session)
        pending, writer = await self._client.pending(self._session), PROTOCOLS[protocol].history_writer()
        chunks = history.as_json(await history.outline(pending), writer, {turn.id for turn in pending})
        return ChatStream(200, {"content-type": "application/json"}, chunks)

    async def stop(self) -> None:
        """Cancel what is unfinished. Hanging up stops nothing, since the browser may only be reloading."""
        for turn in reversed(await self._client.pending(self._session)):
            await turn.cancel()

    async def _send(self, message: Message) -> AsyncTurn | None:
        blocks, known = await blocks_of(message, self._source), None
        pending = await self._client.pending(self._session)
        if message.may_be_known:
            questions = (await History(self._source, self._session).outline(pending)).questions
            known = next((each for each in reversed(questions) if each.id == message.id), None)
        if known:
            blocks = await Files(self._source, self._session).restored(blocks, known.files)
        digest = digest_of_blocks(blocks)
        if known and digest == known.digest and not self._is_due_again(message, known, pending):
            return await self._existing(known.turn_id)
        version, rewind_to = (message.request or known.turn_id, known.origin) if known else ("", None)
        turn = await self._submit(message, blocks, pending, [digest, version], rewind_to)
        # One that was stopped while it was queued has not entered the history.
        while message.wants_another_answer and _never_started(await turn.report()):
            turn = await self._submit(message, blocks, pending, [digest, turn.id], rewind_to)
        return turn

    @staticmethod
    def _is_due_again(message: Message, known: Question, pending: Sequence[AsyncTurn]) -> bool:
        """A request with no id is taken for a repeat while the other answer is still being given."""
        is_being_redone = known.origin < known.position and any(turn.id == known.turn_id for turn in pending)
        return message.wants_another_answer and not (is_being_redone and message.request is None)

    async def _submit(
        self,
        message: Message,
        blocks: Blocks,
        pending: Sequence[AsyncTurn],
        version: Sequence[str],
        rewind_to: int | None,
    ) -> AsyncTurn:
        request_id = "chat-" + hashlib.sha256(dumps([self._session, message.id, *version])).hexdigest()[:32]
        if pending:
            report = await pending[0].report()
            if report.status == "running" and report.request_id != request_id:
                await until_calls_settle(self._source, pending[0], _PATIENCE_SECONDS)
        try:
            return await self._client.submit(
                blocks,
                **self._options,
                session=self._session,
                request_id=request_id,
                if_busy="supersede",
                message_id=message.id,
                rewind_to=rewind_to,
            )
        except AdmissionError as error:
            if error.code != "request_conflict":
                raise
        # The message is the same, so this is a repeat. Options may differ each time, as a trace's id does.
        return await self._client.find(request_id)

    async def _find(self, turn_id: str | None = None) -> AsyncTurn | None:
        """The session's turn of this id, or else its present or latest one."""
        for turn in await self._client.pending(self._session):
            if turn_id in (None, turn.id):
                return turn
        ids: list[str] = []
        with suppress(NotFoundError):
            ids = await self._client.session_turn_ids(self._session)
        if turn_id is None:
            return await self._existing(ids[-1]) if ids else None
        if turn_id not in ids:
            raise no_such_turn(turn_id) if ids else no_such_session(self._session)
        return await self._client.turn(turn_id)

    async def _existing(self, turn_id: str) -> AsyncTurn | None:
        """A session outlives the records of its turns."""
        with suppress(NotFoundError):
            return await self._client.turn(turn_id)
        return None

    async def _decide(self, turn: AsyncTurn | None, verdicts: Sequence[Verdict]) -> None:
        """Browsers repeat themselves, and others decide too, so only a call that waits is looked at."""
        if turn is None:
            raise no_such_session(self._session)
        by_id = {verdict.receipt_id: verdict for verdict in verdicts}
        calls = await self._source.waiting(turn, by_id.keys())
        due = [by_id[call.id] for call in calls if _awaited_from_a_person(call) == by_id[call.id].settles]
        for settles in {verdict.settles for verdict in due}:
            self._check_right(settles)
        for verdict in due:
            id, detail = verdict.receipt_id, verdict.detail
            with suppress(ConflictError):
                if not verdict.is_positive:
                    await turn.deny(id, detail, by=self._approver)
                elif verdict.settles == "approval":
                    await turn.approve(id, input=detail, by=self._approver)
                else:
                    await turn.answer(id, detail, by=self._approver)

    def _check_right(self, settles: str) -> None:
        if settles == "approval" and self._approver is None:
            raise TurnwheelError("This user may not approve or deny calls.", code="forbidden")

    def _is_for_browser(self, call: Receipt) -> bool:
        awaited = _awaited_from_a_person(call)
        return awaited == "answer" or (awaited == "approval" and self._asks_for_approval)

    def _stream(
        self,
        protocol: ProtocolName,
        turn: AsyncTurn | None,
        writer: Writer,
        history_chunk: tuple[bytes, bytes] | None = None,
    ) -> ChatStream:
        headers = {"content-type": MEDIA_TYPE, "x-accel-buffering": "no", **PROTOCOLS[protocol].headers}
        chunks = self._chunks(PROTOCOLS[protocol], turn, writer, history_chunk)
        return ChatStream(200, headers, chunks, partial(_farewell, writer))

    async def _chunks(
        self, protocol: Protocol, turn: AsyncTurn | None, writer: Writer, around: tuple[bytes, bytes] | None
    ) -> AsyncGenerator[bytes]:
        yield frames(writer, [pieces.Began(turn.id if turn else "")])
        try:
            if around:
                history, followed = History(self._source, self._session), {turn.id} if turn else set()
                outline, room = await history.outline([turn] if turn else []), Files.CHUNK_BYTES
                yield b"data: " + around[0]
                async for chunk in history.as_json(outline, protocol.history_writer(), followed, room):
                    yield on_one_line(chunk)
                yield around[1] + b"\n\n"
            if turn:
                following = Following(self._source, self._session, turn, writer, self._is_for_browser)
                async for chunk in following.chunks():
                    yield chunk
                    del chunk
            else:
                yield frames(writer, [pieces.Ended("completed", "")])
            yield writer.trailer
        except (NotFoundError, UnavailableError, WaitTimeoutError) as error:
            yield _farewell(writer, error.code)


def _farewell(writer: Writer, code: str) -> bytes:
    return b"\n\n" + frames(writer, [pieces.Lost(code)])


def _never_started(report: TurnReport) -> bool:
    return report.status.ended and report.started_at is None


def _awaited_from_a_person(call: Receipt) -> str | None:
    """A call whose tool has started waits for its job, and no browser may speak for that."""
    return None if call.waits_for == "answer" and call.started_at else call.waits_for
