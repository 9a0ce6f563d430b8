"""What passes between the engine and the sandbox."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from turnwheel_worker.tools.spec import ToolSpec


@dataclass(frozen=True)
class Cell:
    """One `exec` call. It is the same at every resumption."""

    #: The receipt id.
    id: str
    code: str
    #: What `ALL_TOOLS` lists.
    tools: Sequence[ToolSpec]
    #: The session's store when the cell began, each value as JSON.
    stored: Mapping[str, bytes]
    #: With the id, which is no secret, it seeds `Math.random` and `crypto`. A cell from 0.1 has none.
    seed: str = ""


@dataclass(frozen=True)
class Settlement:
    """How a nested call ended."""

    index: int
    ok: bool
    #: JSON: the value, or the error message as a string.
    result: bytes
    at_ms: int


@dataclass(frozen=True)
class Round:
    """The inputs of one resumption."""

    now_ms: int
    #: Every call of the previous round, in the order they finished.
    settlements: Sequence[Settlement]


@dataclass(frozen=True)
class NestedCall:
    #: From 1, in the order that the cell made its calls.
    index: int
    name: str
    input: Any


@dataclass(frozen=True)
class Suspended:
    """The cell resumes when all of `calls` have settled or, with none, at `wake_at_ms`."""

    calls: Sequence[NestedCall]
    #: When the earliest pending timer is due.
    wake_at_ms: int | None
    #: Given only when replay has grown dearer than a snapshot. It includes this round.
    snapshot: bytes | None
    #: Opaque. Commit it with the round.
    checkpoint: str


@dataclass(frozen=True)
class Finished:
    ok: bool
    #: What the model reads: JSON data, or on failure a message.
    result: Any
    #: Writes to the session's store. `None` deletes a key.
    stored: Mapping[str, bytes | None]


class Journal(Protocol):
    """A cell's durable record. The sandbox reads only the parts that it lacks."""

    def cell(self) -> Cell: ...

    def rounds(self, start: int) -> Sequence[Round]:
        """The rounds from `start` on, with the current one last."""

    def checkpoint(self) -> str:
        """The checkpoint of the last committed suspension, or "" before the first."""

    def snapshot(self) -> tuple[int, bytes] | None:
        """How many rounds the latest snapshot had run, and the snapshot."""
