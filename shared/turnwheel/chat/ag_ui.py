"""AG-UI. A run follows a turn until it ends, or waits for the browser."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import Field

from turnwheel.chat import pieces
from turnwheel.chat.pieces import Part, Piece
from turnwheel.chat.protocol import (
    MOST_DECISIONS,
    Ask,
    Attachment,
    HistoryWriter,
    Lenient,
    Message,
    Protocol,
    Verdict,
    Writer,
    file_note,
    text_of,
)
from turnwheel.errors import AdmissionError
from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.report import Receipt
from turnwheel.schemas.fields import Identifier, Location, path_of
from turnwheel.store.keys import step_of, turn_of

_SNAPSHOT = b'{"type":"MESSAGES_SNAPSHOT","messages":', b"}"
_EVENT_NAMES = {"text": "TEXT_MESSAGE", "reasoning": "REASONING_MESSAGE"}
_APPROVAL_SCHEMA = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "reason": {"type": "string"},
        "editedArgs": {"type": "object"},
    },
    "required": ["approved"],
}
_MESSAGE_ID = re.compile(r"(turn_[0-9a-f]{24})-([0-9]{1,9})(?:\.([0-9]{1,9}))?")


class AgUiRequest(Lenient):
    """A `RunAgentInput`. Its tools, context and state are not read, nor its messages before the last."""

    threadId: Identifier = Field(description="The chat.")
    runId: Identifier
    messages: list[dict[str, Any]] = Field(description="With none, the run begins with the stored history.")
    resume: list[Any] | None = Field(default=None, description="Each `payload` has `approved`.")
    forwardedProps: Any = Field(default=None, description='`{"regenerate": true}` asks for another answer.')


class _UserMessage(Lenient):
    id: Identifier
    content: Any


class _Text(Lenient):
    text: str


class _Source(Lenient):
    type: str
    value: str
    mimeType: str = ""


class _ToolMessage(Lenient):
    toolCallId: Identifier
    content: Any = None
    error: str | None = None


class _Resume(Lenient):
    interruptId: Identifier
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class _Approval(Lenient):
    approved: bool
    reason: str | None = None
    editedArgs: dict[str, Any] | None = None


def _read(body: JsonObject) -> Ask:
    run = AgUiRequest.read(body)
    roles = [message.get("role") for message in run.messages]
    asked = max((index for index, role in enumerate(roles) if role == "user"), default=-1)
    since = range(asked + 1, len(roles))
    writer = _Writer(run.threadId, run.runId, *_held([run.messages[index] for index in since]))
    verdicts = list(_approvals(run.resume or []))
    if asked >= 0 and not any(roles[index] in ("assistant", "reasoning", "tool") for index in since):
        message = _UserMessage.read(run.messages[asked], "messages", asked)
        parts = list(_content(message.content, ("messages", asked, "content")))
        again = isinstance(run.forwardedProps, dict) and run.forwardedProps.get("regenerate") is True
        said = Message(message.id, parts, wants_another_answer=again, request=run.runId)
        return Ask(run.threadId, writer, said)
    for index in reversed(since):
        if roles[index] == "assistant":
            break
        if roles[index] == "tool":
            told = _ToolMessage.read(run.messages[index], "messages", index)
            verdicts.append(Verdict(told.toolCallId, "answer", not told.error, told.error or told.content))
    has_nothing = asked < 0 and "assistant" not in roles
    chunk = _SNAPSHOT if has_nothing else None
    return Ask(run.threadId, writer, verdicts=verdicts[:MOST_DECISIONS], history_chunk=chunk)


class _Place(NamedTuple):
    """How far a browser has got in a turn. It decides nothing but what need not be sent again."""

    turn_id: str
    step: int
    part: float

    @classmethod
    def of(cls, message_id: Any) -> "_Place | None":
        found = isinstance(message_id, str) and _MESSAGE_ID.fullmatch(message_id)
        # A message with its step's id has all of that step's text.
        return cls(found[1], int(found[2]), float(found[3] or "inf")) if found else None


def _held(messages: Sequence[JsonObject]) -> tuple[_Place | None, int]:
    """The last thing that the model said, and how much of its text the browser has."""
    last = next((each for each in reversed(messages) if each.get("role") in ("assistant", "reasoning")), {})
    return _Place.of(last.get("id")), len(text) if isinstance(text := last.get("content"), str) else 0


def _approvals(entries: Sequence[Any]) -> Iterator[Verdict]:
    for index, given in enumerate(entries[:MOST_DECISIONS]):
        entry = _Resume.read(given, "resume", index)
        if entry.status == "cancelled":
            yield Verdict(entry.interruptId, "approval", False)
        else:
            answer = _Approval.read(entry.payload, "resume", index, "payload")
            detail = answer.editedArgs if answer.approved else answer.reason
            yield Verdict(entry.interruptId, "approval", answer.approved, detail)


def _content(content: Any, at: Location) -> Iterator[str | Attachment]:
    if isinstance(content, str):
        yield content
        return
    if not isinstance(content, list):
        raise AdmissionError("invalid_value", path_of(at), "must be a string or a list of parts")
    for index, part in enumerate(content):
        kind = part.get("type") if isinstance(part, dict) else None
        if kind == "text":
            yield _Text.read(part, *at, index).text
        elif kind in ("image", "document"):
            source = _Source.read(part.get("source"), *at, index, "source")
            place = (*at, index, "source", "value")
            is_data = source.type == "data"
            yield (
                Attachment(source.value, source.mimeType, path_of(place))
                if is_data
                else Attachment.from_url(source.value, place)
            )
        else:
            raise AdmissionError(
                "invalid_value", path_of((*at, index)), "must be text, an image or a document"
            )


class _Writer(Writer):
    """The browser appends text to the message of the same id. A repeat of anything else changes nothing."""

    def __init__(self, thread_id: str, run_id: str, held: _Place | None = None, length: int = 0) -> None:
        self._run = {"threadId": thread_id, "runId": run_id}
        self._held, self._length_held = held, length
        #: How much of the open part the browser has. If it has gone past that part, it has all.
        self._skipped: float = 0
        self._turn_id = ""
        #: The message that the present step's calls belong to.
        self._caller = ""

    def write(self, piece: Piece) -> Iterator[JsonObject]:
        match piece:
            case pieces.Wrote() | pieces.Closed() if self._skipped == math.inf:
                pass
            case pieces.Wrote(part, text):
                self._skipped, text = max(self._skipped - len(text), 0), text[int(self._skipped) :]
                if text:
                    yield {"type": f"{_EVENT_NAMES[part.kind]}_CONTENT", "messageId": part.id, "delta": text}
            case pieces.Began(turn_id):
                self._turn_id = turn_id
                yield {"type": "RUN_STARTED", **self._run}
            case pieces.Stepped(step):
                self._caller = step
            case pieces.Opened(part):
                yield from self._open(part)
            case pieces.Closed(part):
                yield {"type": f"{_EVENT_NAMES[part.kind]}_END", "messageId": part.id}
                if part.kind == "reasoning":
                    yield {"type": "REASONING_END", "messageId": part.id}
            case pieces.Retracted(parts):
                # No event removes a message, but an activity takes the place of the one that has its id.
                self._caller = parts[0].step
                yield from (_activity(part.id, "retry", {}) for part in parts)
            case pieces.Cited(step, sources):
                yield _activity(f"{step}.sources", "sources", {"sources": sources})
            case pieces.Called(id, name, input):
                yield from self._call(id, name, input)
            case pieces.Progressed(id, data):
                yield _activity(f"{id}.progress", "progress", {"toolCallId": id, "data": data})
            case pieces.Settled():
                result = _result(piece)
                yield {"type": "TOOL_CALL_RESULT", "messageId": result.pop("id"), **result}
            case pieces.Asked(id, content) if text := "\n".join(map(_text, content)):
                yield _activity(f"{id}.steering", "steering", {"text": text})
            case pieces.Paused(calls):
                yield from self._pause(calls)
            case pieces.Ended("completed"):
                output = {} if piece.output is None else {"result": piece.output}
                yield {**self._finished(type="success"), **output}
            case pieces.Ended("cancelled"):
                yield self._finished(type="cancelled")
            case pieces.Ended(_, code) | pieces.Lost(code):
                yield {"type": "RUN_ERROR", "message": piece.message, "code": code}

    def _open(self, part: Part) -> Iterator[JsonObject]:
        place, held = _Place.of(part.id), self._held
        self._skipped = self._length_held if place == held else 0
        if part.kind == "text":
            self._caller = part.id
        if place and held and place.turn_id == held.turn_id and place < held:
            self._skipped = math.inf
        elif part.kind == "reasoning":
            yield {"type": "REASONING_START", "messageId": part.id}
            yield {"type": "REASONING_MESSAGE_START", "messageId": part.id, "role": "reasoning"}
        else:
            yield {"type": "TEXT_MESSAGE_START", "messageId": part.id, "role": "assistant"}

    def _call(self, id: str, name: str, input: Any) -> Iterator[JsonObject]:
        yield {
            "type": "TOOL_CALL_START",
            "toolCallId": id,
            "toolCallName": name,
            "parentMessageId": self._caller,
        }
        yield {"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": dumps(input).decode()}
        yield {"type": "TOOL_CALL_END", "toolCallId": id}

    def _pause(self, calls: Sequence[Receipt]) -> Iterator[JsonObject]:
        to_answer = [call for call in calls if call.waits_for == "answer"]
        for call in to_answer:
            if turn_of(call.id) != self._turn_id:
                yield from self._call(call.id, call.name, call.input)
        if to_answer:
            # A run has one outcome. The next asks for any approvals.
            yield self._finished(type="success", pendingToolCallIds=[call.id for call in to_answer])
        else:
            yield self._finished(type="interrupt", interrupts=list(map(self._interrupt, calls)))

    def _interrupt(self, call: Receipt) -> JsonObject:
        return {
            "id": call.id,
            "reason": "tool_call",
            "message": f"Allow {call.name}?",
            # A sub-agent's call is not among the messages.
            **({"toolCallId": call.id} if turn_of(call.id) == self._turn_id else {}),
            "responseSchema": _APPROVAL_SCHEMA,
            "metadata": {"name": call.name, "input": call.input},
        }

    def _finished(self, **outcome: Any) -> JsonObject:
        return {"type": "RUN_FINISHED", **self._run, "outcome": outcome}


class _HistoryWriter(HistoryWriter):
    def __init__(self) -> None:
        #: Until all of its calls are known.
        self._response: JsonObject = {}

    def write(self, piece: Piece) -> Iterator[bytes]:
        match piece:
            case pieces.Wrote(part, text):
                self._response |= {"id": part.step, "content": text}
            case pieces.Called(id, name, input):
                function = {"name": name, "arguments": dumps(input).decode()}
                self._response["id"] = step_of(id)
                calls = self._response.setdefault("toolCalls", [])
                calls.append({"id": id, "type": "function", "function": function})
            case pieces.Opened() | pieces.Closed():
                pass
            case _:
                yield from (b"," + dumps(message) for message in self._messages(piece))

    def _messages(self, piece: Piece) -> Iterator[JsonObject]:
        if self._response:
            yield {"role": "assistant", **self._response}
            self._response = {}
        match piece:
            case pieces.Asked(id, content):
                is_plain = len(content) == 1 and "text" in content[0]
                yield {
                    "id": id,
                    "role": "user",
                    "content": content[0]["text"] if is_plain else _parts(content),
                }
            case pieces.Settled():
                error = {} if piece.status == "completed" else {"error": text_of(piece.result)}
                yield _result(piece) | error


def _result(settled: pieces.Settled) -> JsonObject:
    text = text_of(settled.result)
    return {
        "id": f"{settled.id}.result",
        "role": "tool",
        "toolCallId": settled.id,
        "content": _parts([{"text": text}, *settled.content]) if settled.content else text,
        "metadata": {"status": settled.status},
    }


def _parts(blocks: Sequence[JsonObject]) -> list[JsonObject]:
    return [_file(block) if "data" in block else {"type": "text", "text": _text(block)} for block in blocks]


def _text(block: JsonObject) -> str:
    return str(block["text"]) if "text" in block else file_note(block)


def _file(block: JsonObject) -> JsonObject:
    kind = "image" if block["media_type"].startswith("image/") else "document"
    return {"type": kind, "source": {"type": "data", "value": block["data"], "mimeType": block["media_type"]}}


def _activity(id: str, kind: str, content: JsonObject) -> JsonObject:
    return {"type": "ACTIVITY_SNAPSHOT", "messageId": id, "activityType": kind, "content": content}


AG_UI = Protocol(_read, lambda chat_id: _Writer(chat_id, os.urandom(12).hex()), _HistoryWriter, {})
