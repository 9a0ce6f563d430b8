"""The Vercel AI SDK's UI message stream. A turn is one assistant message, and has the turn's id."""

from collections.abc import Iterator, Set
from typing import Any, Literal

from pydantic import Field

from turnwheel.chat import pieces
from turnwheel.chat.pieces import Piece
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
from turnwheel.schemas.fields import Identifier, Location, path_of

_FINISH_REASONS = {"completed": "stop", "cancelled": "interrupted", "incomplete": "length"}


class AiSdkRequest(Lenient):
    """What `useChat` sends. Only the last message is read, or the one that `messageId` names."""

    id: Identifier = Field(description="The chat.")
    messages: list[Any] = Field(default=[], description="UI messages.")
    message: dict[str, Any] | None = Field(default=None, description="The last one, if it is sent alone.")
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    messageId: Identifier | None = None


class _Message(Lenient):
    id: Identifier
    role: Literal["user", "assistant"]
    parts: list[dict[str, Any]]


class _Text(Lenient):
    text: str


class _File(Lenient):
    url: str


class _Approval(Lenient):
    id: Identifier
    approved: bool
    reason: str | None = None


class _ToolOutput(Lenient):
    toolCallId: Identifier
    output: Any = None
    errorText: str | None = None


def _read(body: JsonObject) -> Ask:
    request = AiSdkRequest.read(body)
    is_regeneration = request.trigger == "regenerate-message"
    given, at = _newest(request)
    message = _Message.read(given, *at)
    if message.role == "user":
        # The id of the answer that is to be replaced is new each time. That of the question is not.
        answer = request.messageId if is_regeneration and request.messageId != message.id else None
        may_be_known = is_regeneration or request.messageId == message.id
        said = Message(message.id, list(_content(message, at)), may_be_known, is_regeneration, answer)
        return Ask(request.id, _Writer(), said)
    steps = [index for index, part in enumerate(message.parts) if part.get("type") == "step-start"]
    verdicts = list(_verdicts(message, steps[-1] if steps else 0, at))[:MOST_DECISIONS]
    return Ask(request.id, _Writer(len(steps)), verdicts=verdicts, turn_id=message.id)


def _newest(request: AiSdkRequest) -> tuple[Any, Location]:
    if request.message is not None:
        return request.message, ("message",)
    if not request.messages:
        raise AdmissionError("missing_field", "messages", "must have the new message")
    if request.messageId and request.trigger == "submit-message":
        for index, message in enumerate(request.messages):
            if isinstance(message, dict) and message.get("id") == request.messageId:
                return message, ("messages", index)
    return request.messages[-1], ("messages", len(request.messages) - 1)


def _content(message: _Message, at: Location) -> Iterator[str | Attachment]:
    for index, part in enumerate(message.parts):
        place = (*at, "parts", index)
        if part.get("type") == "text":
            yield _Text.read(part, *place).text
        elif part.get("type") == "file":
            yield Attachment.from_url(_File.read(part, *place).url, (*place, "url"))
        # The SDK itself sends no data part to a model.
        elif not str(part.get("type")).startswith("data-"):
            raise AdmissionError("invalid_value", path_of((*place, "type")), "must be text or file")


def _verdicts(message: _Message, start: int, at: Location) -> Iterator[Verdict]:
    for index, part in enumerate(message.parts[start:], start):
        state = part.get("state")
        if state == "approval-responded":
            approval = _Approval.read(part.get("approval"), *at, "parts", index, "approval")
            reason = None if approval.approved else approval.reason
            yield Verdict(approval.id, "approval", approval.approved, reason)
        elif state in ("output-available", "output-error") and not part.get("providerExecuted"):
            told, has_run = _ToolOutput.read(part, *at, "parts", index), state == "output-available"
            yield Verdict(told.toolCallId, "answer", has_run, told.output if has_run else told.errorText)


class _Writer(Writer):
    """The browser adds to the message that it has. It keeps its steps but the last, which is told anew."""

    trailer = b"data: [DONE]\n\n"

    def __init__(self, steps_held: int = 0, hidden: Set[str] = frozenset()) -> None:
        self._steps_held = steps_held
        self._hidden = hidden
        self._steps = 0

    def retelling_without(self, calls: Set[str]) -> Writer:
        # The SDK's stock `sendAutomaticallyWhen` functions send nothing while the step has an open call.
        return _Writer(self._steps, calls)

    def write(self, piece: Piece) -> Iterator[JsonObject]:
        match piece:
            case pieces.Wrote(part, text) if self._steps >= self._steps_held:
                yield {"type": f"{part.kind}-delta", "id": part.id, "delta": text}
            case pieces.Began(turn_id):
                yield {"type": "start", "messageId": turn_id, "messageMetadata": {"status": "running"}}
            case pieces.Stepped():
                self._steps += 1
                if self._steps == self._steps_held:
                    yield {"type": "reset-step"}
                elif self._steps > self._steps_held:
                    yield from self._finish_step(self._steps - 1)
                    yield {"type": "start-step"}
            case pieces.Paused():
                yield from self._pause(piece)
            case pieces.Ended():
                yield from self._end(piece)
            case pieces.Lost():
                yield {"type": "error", "errorText": piece.message}
            case pieces.Called(id) | pieces.Progressed(id) if id in self._hidden:
                pass
            case _ if self._steps >= self._steps_held:
                yield from _within_step(piece)

    def _pause(self, paused: pieces.Paused) -> Iterator[JsonObject]:
        for call in paused.calls:
            is_for_approval = call.waits_for == "approval"
            # The browser runs a call that is not marked as executed for it.
            yield _call(call.id, call.name, call.input) | {"providerExecuted": is_for_approval}
            if is_for_approval:
                yield {"type": "tool-approval-request", "approvalId": call.id, "toolCallId": call.id}
        yield from self._finish_step(self._steps)
        yield {"type": "finish", "finishReason": "tool-calls", "messageMetadata": {"status": "waiting"}}

    def _end(self, ended: pieces.Ended) -> Iterator[JsonObject]:
        yield from _output(ended)
        yield from self._finish_step(self._steps)
        reason = _FINISH_REASONS.get(ended.status, "error")
        yield {"type": "finish", "finishReason": reason, "messageMetadata": _metadata(ended)}
        # Last, since the browser reads nothing after it.
        if reason == "error":
            yield {"type": "error", "errorText": ended.message}

    @staticmethod
    def _finish_step(number: int) -> list[JsonObject]:
        return [{"type": "finish-step"}] if number else []


def _within_step(piece: Piece) -> Iterator[JsonObject]:
    match piece:
        case pieces.Opened(part):
            yield {"type": f"{part.kind}-start", "id": part.id}
        case pieces.Closed(part):
            yield {"type": f"{part.kind}-end", "id": part.id}
        case pieces.Retracted():
            yield {"type": "reset-step"}
        case pieces.Cited(step, sources):
            for number, source in enumerate(sources, 1):
                title = {"title": source["title"]} if "title" in source else {}
                yield {"type": "source-url", "sourceId": f"{step}.{number}", "url": source["url"], **title}
        case pieces.Called(id, name, input):
            yield _call(id, name, input)
        case pieces.Progressed(id, data):
            yield {"type": "tool-output-available", "toolCallId": id, "output": data, "preliminary": True}
        case pieces.Settled(id, "denied", reason):
            yield {"type": "tool-approval-request", "approvalId": id, "toolCallId": id}
            yield {"type": "tool-approval-response", "approvalId": id, "approved": False, "reason": reason}
            yield {"type": "tool-output-denied", "toolCallId": id}
        case pieces.Settled(id):
            outcome = _outcome(piece)
            yield {"type": f"tool-{outcome.pop('state')}", "toolCallId": id, **outcome}
            yield from _files(piece)
        case pieces.Asked():
            yield _steering(piece)


class _HistoryWriter(HistoryWriter):
    def __init__(self) -> None:
        self._comma = b""
        #: Each call's part and the files of its result, until the calls before it have settled.
        self._calls: dict[str, list[JsonObject]] = {}

    def write(self, piece: Piece) -> Iterator[bytes]:
        match piece:
            case pieces.Asked(is_steering=False):
                yield b"," + dumps({"id": piece.id, "role": "user", "parts": _parts(piece)})
            case pieces.Began(turn_id):
                self._comma = b""
                yield b',{"id":%s,"role":"assistant","parts":[' % dumps(turn_id)
            case _:
                for part in self._parts(piece):
                    yield self._comma + dumps(part)
                    self._comma = b","
                if isinstance(piece, pieces.Ended):
                    yield b'],"metadata":%s}' % dumps(_metadata(piece))

    def _parts(self, piece: Piece) -> Iterator[JsonObject]:
        match piece:
            case pieces.Stepped():
                yield {"type": "step-start"}
            case pieces.Wrote(_, text):
                yield {"type": "text", "text": text, "state": "done"}
            case pieces.Asked():
                yield _steering(piece)
            case pieces.Called(id, name, input):
                self._calls[id] = [{"type": f"tool-{name}", "toolCallId": id, "input": input}]
            case pieces.Settled(id):
                self._calls[id][0] |= _outcome(piece) | {"providerExecuted": True}
                self._calls[id] += _files(piece)
                while self._calls and "state" in self._calls[first := next(iter(self._calls))][0]:
                    yield from self._calls.pop(first)
            case pieces.Ended():
                self._calls.clear()
                yield from _output(piece)


def _call(id: str, name: str, input: Any) -> JsonObject:
    fields = {"toolCallId": id, "toolName": name, "input": input, "providerExecuted": True}
    return {"type": "tool-input-available", **fields}


def _outcome(settled: pieces.Settled) -> JsonObject:
    if settled.status == "completed":
        return {"state": "output-available", "output": settled.result}
    if settled.status == "denied":
        approval = {"id": settled.id, "approved": False, "reason": settled.result}
        return {"state": "output-denied", "approval": approval}
    # The SDK has no state for a call that may or may not have taken effect.
    metadata = {"status": settled.status}
    return {"state": "output-error", "errorText": text_of(settled.result), "toolMetadata": metadata}


def _steering(asked: pieces.Asked) -> JsonObject:
    return {"type": "steering-message", "id": asked.id, "parts": _parts(asked)}


def _parts(asked: pieces.Asked) -> list[JsonObject]:
    return [
        _file(block) if "data" in block else {"type": "text", "text": block.get("text") or file_note(block)}
        for block in asked.content
    ]


def _files(settled: pieces.Settled) -> list[JsonObject]:
    return [_file(block) for block in settled.content if "data" in block]


def _file(block: JsonObject) -> JsonObject:
    url = f"data:{block['media_type']};base64,{block['data']}"
    return {"type": "file", "mediaType": block["media_type"], "url": url}


def _output(ended: pieces.Ended) -> list[JsonObject]:
    return [] if ended.output is None else [{"type": "data-output", "id": "output", "data": ended.output}]


def _metadata(ended: pieces.Ended) -> JsonObject:
    return {"status": ended.status} | ({} if ended.status == "completed" else {"reason": ended.reason})


AI_SDK = Protocol(_read, lambda chat_id: _Writer(), _HistoryWriter, {"x-vercel-ai-ui-message-stream": "v1"})
