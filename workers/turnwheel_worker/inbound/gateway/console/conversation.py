"""What was said in a turn, from its events. It keeps only as much as a page shows."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, ClassVar

from turnwheel import AsyncTurn, Event, UnavailableError, WaitTimeoutError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.inbound.gateway.console.wording import clip, glimpse

_MOST_ITEMS = 200
#: In one response, and in all. The timeline has every call.
_MOST_CALLS_SHOWN, _MOST_CALLS_IN_ALL = 12, 200
_LONGEST_TEXT = 100_000


@dataclass
class Call:
    id: str
    name: str
    input: str
    result: str = ""
    media: list[Any] = field(default_factory=list)


@dataclass
class Response:
    kind: ClassVar = "response"
    id: str
    reasoning: str = ""
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    more_calls: int = 0


@dataclass
class Steering:
    kind: ClassVar = "steering"
    content: list[JsonObject]


@dataclass
class Notice:
    kind: ClassVar = "notice"
    text: str
    times: int = 1


class Conversation:
    def __init__(self) -> None:
        self.items: deque[Response | Steering | Notice] = deque()
        #: How many items came before those.
        self.left_out = 0
        #: Of the last event that it holds.
        self.cursor = ""
        self._latest: Response | None = None
        self._open_calls: dict[str, Call] = {}

    async def catch_up(self, turn: AsyncTurn, *, has_ended: bool) -> "Conversation":
        try:
            async for event in turn.events(timeout=0):
                self._take(event)
                self.cursor = event.cursor
        except WaitTimeoutError:
            # A turn that has ended has no more events to wait for, so the store has gone away.
            if has_ended:
                raise UnavailableError("The turn's events cannot be read now.") from None
        self._fold_old_calls()
        return self

    def _fold_old_calls(self) -> None:
        shown = 0
        for item in reversed(self.items):
            if isinstance(item, Response) and (shown := shown + len(item.calls)) > _MOST_CALLS_IN_ALL:
                kept = [call for call in item.calls if call.media]
                item.calls, item.more_calls = kept, item.more_calls + len(item.calls) - len(kept)

    def _take(self, event: Event) -> None:
        match event.type:
            case "reasoning.delta":
                response = self._response(event.data["receipt_id"])
                response.reasoning = clip(response.reasoning + event.data["text"], _LONGEST_TEXT)
            case "assistant.delta":
                response = self._response(event.data["receipt_id"])
                response.text = clip(response.text + event.data["text"], _LONGEST_TEXT)
            case "assistant.message":
                self._response(event.data["receipt_id"]).text = clip(event.data["text"], _LONGEST_TEXT)
            case "model.retrying":
                if self._latest and self._latest.id == event.data["receipt_id"]:
                    self.items = deque(item for item in self.items if item is not self._latest)
                    self._latest = None
                self._notice(f"Asked again ({clip(event.data['message'], 300)})")
            case "model.fallback":
                self._notice(f"Changed from {event.data['from']} to {event.data['to']}.")
            case "history.compacted":
                how = "summed up" if event.data["summarized"] else "left out"
                self._notice(f"Some history was {how}, for {event.data['cause']}.")
            case "turn.steered":
                self._add(Steering(event.data["content"]))
            case "tool.call":
                self._add_call(event.data["receipt_id"], event.data["name"], event.data["input"])
            case "tool.progress" if call := self._open_calls.get(event.data["receipt_id"]):
                call.result = glimpse(event.data["data"])
            case "tool.result" if call := self._open_calls.pop(event.data["receipt_id"], None):
                call.result, call.media = glimpse(event.data["result"], 400), event.data.get("media", [])

    def _add_call(self, id: str, name: str, input: Any) -> None:
        step, _, _ = id.rpartition("-")
        if step.count("-") > 1:  # A cell made it, and the model never sees it.
            return
        response = self._response(step)
        if len(response.calls) == _MOST_CALLS_SHOWN:
            response.more_calls += 1
            return
        self._open_calls[id] = Call(id, name, glimpse(input))
        response.calls.append(self._open_calls[id])

    def _response(self, step: str) -> Response:
        if not self._latest or self._latest.id != step:
            self._latest = Response(step)
            self._add(self._latest)
        return self._latest

    def _notice(self, text: str) -> None:
        if self.items and isinstance(last := self.items[-1], Notice) and last.text == text:
            last.times += 1
        else:
            self._add(Notice(text))

    def _add(self, item: Response | Steering | Notice) -> None:
        self.items.append(item)
        if len(self.items) > _MOST_ITEMS:
            self.items.popleft()
            self.left_out += 1
