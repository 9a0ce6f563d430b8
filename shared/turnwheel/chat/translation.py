"""One turn's events as pieces. Both protocols, live or from the history, are fed from here."""

from collections.abc import Iterator
from typing import Any, Literal
from zlib import crc32

from turnwheel.chat import pieces
from turnwheel.chat.pieces import Part, Piece
from turnwheel.events import Event
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.store.keys import step_of, turn_of
from turnwheel.transcript import prose

_SUBMIT_OUTPUT = "submit_output"


class Translation:
    """It keeps ids alone, so that following a turn takes little memory however much is said."""

    def __init__(self) -> None:
        #: The calls that have been shown, and have no result yet.
        self.open_calls: set[str] = set()
        #: Those that began to wait, sub-agents' included. No event says that one has been approved.
        self.maybe_waiting: dict[str, None] = {}
        #: The call whose input was accepted as the structured output.
        self.output_call: str | None = None
        self._callers: dict[str, str] = {}
        self._step = ""
        self._attempt = 0
        #: The present attempt's, until its response is committed.
        self._parts: list[Part] = []
        self._part_count = 0
        self._writing: Part | None = None
        self._text_length = self._text_checksum = 0

    def of(self, event: Event) -> Iterator[Piece]:
        data = event.data
        match event.type:
            case "assistant.delta":
                yield from self._delta("text", data)
            case "reasoning.delta":
                yield from self._delta("reasoning", data)
            case "model.retrying" if data["receipt_id"] == self._step:
                yield from self._retract()
            case "assistant.message":
                yield from self._commit(data)
            case "tool.call" if data["name"] != _SUBMIT_OUTPUT:
                yield from self._enter(step_of(data["receipt_id"]))
                yield from self._close()
                self.open_calls.add(data["receipt_id"])
                yield pieces.Called(data["receipt_id"], data["name"], data["input"])
            case "tool.progress" if data["receipt_id"] in self.open_calls:
                yield pieces.Progressed(data["receipt_id"], data["data"])
            case "tool.result":
                yield from self._settle(data)
            case "agent.started":
                self._callers[data["turn_id"]] = data["receipt_id"]
            case "turn.waiting":
                self.maybe_waiting |= dict.fromkeys(call["receipt_id"] for call in data["calls"])
            case "turn.steered":
                id = data.get("message_id") or f"steering-{event.cursor}"
                yield pieces.Asked(id, data["content"], is_steering=True)
            case "turn.ended":
                yield from self._close()
                yield pieces.Ended(data["status"], data.get("error", {}).get("code") or data["stop_reason"])

    def shown_as(self, receipt_id: str) -> str | None:
        """The open call that stands for this one: itself, or the call of its sub-agent."""
        shown = self._callers.get(turn_of(receipt_id), receipt_id)
        return shown if shown in self.open_calls else None

    def _enter(self, step: str) -> Iterator[Piece]:
        if step != self._step:
            yield from self._close()
            self._step, self._part_count = step, 0
            self.maybe_waiting.clear()
            self._forget_attempt()
            yield pieces.Stepped(step)

    def _delta(self, kind: Literal["text", "reasoning"], data: JsonObject) -> Iterator[Piece]:
        yield from self._enter(data["receipt_id"])
        if data["attempt"] != self._attempt:
            yield from self._retract()
            self._attempt = data["attempt"]
        yield from self._write(kind, data["text"])

    def _write(self, kind: Literal["text", "reasoning"], text: str) -> Iterator[Piece]:
        if not text:
            return
        if self._writing is None or self._writing.kind != kind:
            yield from self._close()
            self._part_count += 1
            self._writing = Part(f"{self._step}.{self._part_count}", kind, self._step)
            self._parts.append(self._writing)
            yield pieces.Opened(self._writing)
        if kind == "text":
            self._text_length += len(text)
            self._text_checksum = crc32(text.encode(), self._text_checksum)
        yield pieces.Wrote(self._writing, text)

    def _commit(self, data: JsonObject) -> Iterator[Piece]:
        """The committed text is the truth. Deltas may have told only its start, or none of it."""
        yield from self._enter(data["receipt_id"])
        if crc32(data["text"][: self._text_length].encode()) != self._text_checksum:
            yield from self._retract()
        yield from self._write("text", data["text"][self._text_length :])
        yield from self._close()
        self._forget_attempt()
        if data.get("citations"):
            yield pieces.Cited(self._step, data["citations"])

    def _settle(self, data: JsonObject) -> Iterator[Piece]:
        id, status = data["receipt_id"], data["status"]
        self.maybe_waiting.pop(id, None)
        if id in self.open_calls:
            self.open_calls.remove(id)
            is_denied = status == "failed" and _is_denial(data["result"])
            yield pieces.Settled(id, "denied" if is_denied else status, data["result"], data.get("media", ()))
        elif status == "completed":
            self.output_call = id

    def _close(self) -> Iterator[Piece]:
        if part := self._writing:
            self._writing = None
            yield pieces.Closed(part)

    def _retract(self) -> Iterator[Piece]:
        if self._parts:
            yield from self._close()
            yield pieces.Retracted(self._parts)
        self._forget_attempt()

    def _forget_attempt(self) -> None:
        self._parts = []
        self._text_length = self._text_checksum = 0


def _is_denial(result: Any) -> bool:
    return isinstance(result, str) and result.startswith(prose.DENIED)
