"""What a chat shows, in no protocol's words. A step is one response of the model, with its calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.report import Receipt


@dataclass(frozen=True)
class Part:
    """A run of text or of reasoning. Its id is the same whenever its turn is told."""

    id: str
    kind: Literal["text", "reasoning"]
    step: str


@dataclass(frozen=True)
class Asked:
    """A user's message. Its blocks are a transcript's, and one for a file gains `data` if that is fetched."""

    id: str
    content: Sequence[JsonObject]
    #: Whether it was added to a turn that was running.
    is_steering: bool = False


@dataclass(frozen=True)
class Began:
    turn_id: str


@dataclass(frozen=True)
class Stepped:
    step: str


@dataclass(frozen=True)
class Opened:
    part: Part


@dataclass(frozen=True)
class Wrote:
    part: Part
    text: str


@dataclass(frozen=True)
class Closed:
    part: Part


@dataclass(frozen=True)
class Retracted:
    """All that the step has said so far, since its attempt was abandoned."""

    parts: Sequence[Part]


@dataclass(frozen=True)
class Cited:
    step: str
    sources: Sequence[JsonObject]


@dataclass(frozen=True)
class Called:
    id: str
    name: str
    input: Any


@dataclass(frozen=True)
class Progressed:
    id: str
    data: Any


@dataclass(frozen=True)
class Settled:
    id: str
    #: The receipt's, or "denied".
    status: str
    result: Any
    #: Blocks, as in `Asked`.
    content: Sequence[JsonObject]


@dataclass(frozen=True)
class Paused:
    """The turn waits for what the browser says of these calls. Some may be sub-agents'."""

    calls: Sequence[Receipt]


@dataclass(frozen=True)
class Ended:
    status: str
    #: The error's code, or else the stop reason. A provider's own words are not for a browser.
    reason: str
    output: Any = None

    @property
    def message(self) -> str:
        return f"The turn ended {self.status}: {self.reason}."


@dataclass(frozen=True)
class Lost:
    """The turn can be followed no further for now, whatever becomes of it."""

    code: str
    message = "The stream was cut short. Connect again."


Piece: TypeAlias = (
    Asked | Began | Stepped | Opened | Wrote | Closed | Retracted | Cited | Called | Progressed | Settled
    | Paused | Ended | Lost
)  # fmt: skip
