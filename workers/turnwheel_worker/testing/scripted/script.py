"""What a script can make the model do."""

import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.transcript import prose
from turnwheel.usage import Usage
from turnwheel_worker.testing.scripted.notes import is_a_note
from turnwheel_worker.testing.scripted.request import ScriptedRequest

StopKind: TypeAlias = Literal["end", "truncated", "refusal", "pause"]
FailureKind: TypeAlias = Literal[
    "rate_limit", "overloaded", "server_error", "quota", "authentication", "context", "rejected"
]


@dataclass(frozen=True)
class Call:
    """A tool call. A string `input` is sent as it stands, so it need not be valid JSON."""

    name: str
    input: JsonObject | str | None = None

    @property
    def arguments(self) -> str:
        return self.input if isinstance(self.input, str) else json.dumps(self.input or {}, ensure_ascii=False)


@dataclass(frozen=True)
class Reply:
    """One streamed response: reasoning, then text, then calls."""

    #: A list is streamed one chunk at a time.
    text: str | Sequence[str] = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    #: Only Anthropic can `pause`.
    stop: StopKind = "end"
    #: By default, estimated from the sizes of the request and the reply.
    usage: Usage | None = None
    #: The model that answers, if not the one asked for.
    model: str | None = None
    #: After the text, wait until this is set or the client hangs up.
    hold: threading.Event | None = None
    #: Seconds before the first byte.
    delay: float = 0.0
    #: Seconds between chunks of text.
    pace: float = 0.0
    #: Drop the connection before the terminal event.
    cut: bool = False

    def __post_init__(self) -> None:
        if self.stop not in get_args(StopKind):
            raise ValueError(f"stop must be one of {get_args(StopKind)}, not {self.stop!r}")

    @property
    def chunks(self) -> list[str]:
        return [chunk for chunk in ([self.text] if isinstance(self.text, str) else self.text) if chunk]


@dataclass(frozen=True)
class Failure:
    """An error in the provider's own shape and status."""

    kind: FailureKind
    retry_after: float | None = None
    #: Answer 200, stream a few words, and then send the error as an event.
    mid_stream: bool = False

    def __post_init__(self) -> None:
        if self.kind not in get_args(FailureKind):
            raise ValueError(f"kind must be one of {get_args(FailureKind)}, not {self.kind!r}")


Answer: TypeAlias = Reply | Failure | str
Script: TypeAlias = Sequence[Answer] | Callable[[ScriptedRequest], Answer]


def follow(script: Script, request: ScriptedRequest) -> Reply | Failure:
    """Find the answer to a request. A sequence is indexed by step, so a retry gets the same answer."""
    if callable(script):
        answer = script(request)
    elif isinstance(script, str | Reply | Failure):
        raise TypeError("a script is a list of replies or a function, not one reply: put it in a list")
    else:
        answer = _listed_answer(script, request)
    if isinstance(answer, str):
        return Reply(answer)
    if not isinstance(answer, Reply | Failure):
        raise TypeError(f"expected a Reply, a Failure or a string, not {answer!r}")
    return answer


def _listed_answer(script: Sequence[Answer], request: ScriptedRequest) -> Answer:
    if request.prompt == prose.SUM_UP:
        return "A summary of the conversation."
    step, left_out = request.step, request.calls_left_out
    for answer in script:
        if left_out <= 0:
            break
        step, left_out = step + 1, left_out - len(_calls_in(answer))
    if step < len(script):
        return script[step]
    if script and is_a_note(request.prompt) and not _calls_in(script[-1]):
        return script[-1]  # Reviewed or reminded, a model with nothing to add stands by its answer.
    raise IndexError(f"it has no reply for step {step} (the first step is 0)")


def _calls_in(answer: Answer) -> Sequence[Call]:
    return answer.calls if isinstance(answer, Reply) else ()


def estimate_usage(request_size: int, reply: Reply) -> Usage:
    """Count a token for every four characters."""
    written = sum(map(len, reply.chunks)) + sum(len(call.name + call.arguments) for call in reply.calls)
    reasoning_tokens = len(reply.reasoning) // 4
    return Usage(
        input_tokens=request_size // 4,
        output_tokens=1 + written // 4 + reasoning_tokens,
        reasoning_tokens=reasoning_tokens,
    )
