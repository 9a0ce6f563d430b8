"""The transcript's entries, and the messages that a provider is sent for them.

Scripts append the `tool` entries as calls end, so they are stored in the order that the calls finished.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel_worker.outbound.providers import (
    AssistantMessage,
    Call,
    CallResult,
    Media,
    Message,
    ModelResponse,
    ResultsMessage,
    Stop,
    UserMessage,
)

MediaLoader: TypeAlias = Callable[[JsonObject], Media | None]

#: The provider refused what had been added since its last response, so that is not sent again.
REJECTED: JsonObject = {"role": "notice", "notice": "rejected"}
#: As `REJECTED`, when the reason was the request's size.
OVERFLOWED: JsonObject = {"role": "notice", "notice": "overflowed"}

_LEFT_OUT = "[The result is left out, because the provider rejected it. The call's status was: {status}.]"


def assistant_entry(step_id: str, response: ModelResponse) -> JsonObject:
    message = response.message
    calls = [
        {
            "receipt_id": f"{step_id}-{number}",
            **{
                name: value
                for name, value in vars(call).items()
                if value is not None and name != "receipt_id"
            },
        }
        for number, call in enumerate(message.calls, start=1)
    ]
    return {
        "role": "assistant",
        "receipt_id": step_id,
        "provider": message.provider,
        "model": message.model,
        "stop": response.stop.value,
        "text": message.text,
        "calls": calls,
        "native": message.native,
    }


def review_entry(text: str) -> JsonObject:
    return {"role": "user", "review": True, "content": [{"type": "text", "text": text}]}


def note_entry(text: str) -> JsonObject:
    """Words of ours, which the model reads as the user's."""
    return {"role": "user", "note": True, "content": [{"type": "text", "text": text}]}


def abandoned(entry: JsonObject) -> JsonObject:
    """A response that will not be continued."""
    return {**entry, "abandoned": True}


def starts_turn(entry: JsonObject) -> bool:
    return "turn_id" in entry


def media_blocks(entries: Sequence[JsonObject]) -> Iterator[JsonObject]:
    """The images and PDFs that these entries send."""
    for entry in entries:
        for block in entry.get("content") or entry.get("media") or ():
            if "digest" in block and block.get("shown", True):
                yield block


def outgrew_context(entries: Sequence[JsonObject]) -> bool:
    """Whether a finished turn began within its model's context, and ended for lack of more."""
    stops = [entry["stop"] for entry in entries if entry["role"] == "assistant"]
    return bool(stops) and (OVERFLOWED in entries or stops[-1] == Stop.CONTEXT_FULL)


def as_ended(entries: Sequence[JsonObject]) -> list[JsonObject]:
    """A finished turn's entries, as later turns should send them."""
    kept = [entry for entry in entries if entry not in (REJECTED, OVERFLOWED)]
    last = max((index for index, entry in enumerate(kept) if entry["role"] == "assistant"), default=-1)
    if len(kept) < len(entries):
        # The results stay, in outline, so that the model still knows which side effects happened.
        results = [entry for entry in kept[last + 1 :] if entry["role"] == "tool"]
        kept[last + 1 :] = [
            {**entry, "result": _LEFT_OUT.format_map(entry), "media": ()} for entry in results
        ]
    if last >= 0 and kept[last]["stop"] != Stop.END:
        kept[last] = abandoned(kept[last])
    return kept


def messages(entries: Sequence[JsonObject], load: MediaLoader) -> Iterator[Message]:
    """`entries` hold each response together with the results of all its calls."""
    results = {entry["receipt_id"]: entry for entry in entries if entry["role"] == "tool"}
    for entry in entries:
        if entry["role"] == "user":
            content = (block["text"] if "text" in block else load(block) for block in entry["content"])
            yield UserMessage(tuple(part for part in content if part is not None))
        elif entry["role"] == "assistant":
            calls = tuple(Call(**call) for call in entry["calls"])
            message = AssistantMessage(
                entry["provider"], entry["model"], entry["text"], calls, tuple(entry["native"])
            )
            yield replace(message, abandoned=True) if entry.get("abandoned") else message
            if calls:
                answers = tuple(_result(call, results[call.receipt_id], load) for call in calls)
                yield ResultsMessage(message.provider, answers)


def _result(call: Call, entry: JsonObject, load: MediaLoader) -> CallResult:
    result = entry["result"]
    text = result if isinstance(result, str) and result else dumps(result).decode()
    media = tuple(filter(None, map(load, media_blocks([entry])))) if "media" in entry else ()
    return CallResult(call, text, is_error=entry["status"] != "completed", media=media)
