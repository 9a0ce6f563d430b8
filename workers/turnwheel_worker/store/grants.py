"""What passes between a worker's tasks and the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.transcript.results import SizedResult


class Holder(Protocol):
    receipt_id: str
    token: str


class Refusal(NamedTuple):
    """A claim that was not granted. The receipt has this status, or was put off for `delay` seconds."""

    status: str
    delay: float | None = None


@dataclass
class Grant:
    attempt: int
    #: Milliseconds that the message spent in its queue.
    waited: int
    scope: str
    session: str | None = None
    #: The request's `metadata` and the submitter's `trace`.
    context: JsonObject = field(default_factory=dict)


@dataclass
class StepGrant(Grant):
    #: Earlier turns that are still sent lie between these two entries of the transcript.
    history_from: int = 0
    turn_from: int = 0
    #: How many of the turn's entries the worker said that it has. If any, it has the options too.
    known_entries: int | None = None
    progress: bytes | None = None
    options: bytes | None = None
    #: This turn's transcript entries, after those that the worker already has.
    entries: Sequence[bytes] = ()


@dataclass
class CallGrant(Grant):
    name: str = ""
    input: Any = None
    nested: bool = False
    approved: bool = False
    #: Set for a cell: the round to run, and its digest of the calls that it has made.
    round: int | None = None
    checkpoint: str = ""


class Handed(NamedTuple):
    """A message that a commit popped for its own worker, and the answer to the claim that it made."""

    message: bytes
    receipt_id: str
    token: str
    answer: StepGrant | CallGrant | Refusal


@dataclass
class Vacancy:
    """Free slots that a commit may fill with the work that it sends."""

    worker: str
    #: The start of each token that is handed out.
    token: str
    #: By queue.
    slots: dict[str, int]
    #: By turn, as for a step's claim.
    known_entries: dict[str, int]
    #: Set by the commit.
    handed: Sequence[Handed] = ()


class PlannedCall(NamedTuple):
    """A call to record. With a `status` it is closed at once, with that `result`, and never runs."""

    receipt: JsonObject
    input: bytes
    status: str | None = None
    result: bytes | None = None


@dataclass
class CallEnding:
    status: str
    result: SizedResult
    #: What the result says of its images, and each image's record by digest.
    attachments: list[JsonObject] = field(default_factory=list)
    media: dict[str, bytes] = field(default_factory=dict)
    #: A cell's writes to its session's store. `None` deletes a key.
    stored: Mapping[str, bytes | None] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.result.whole or self.result.shown) + sum(map(len, self.media.values()))

    def arguments(self) -> JsonObject:
        return {
            "status": self.status,
            "result": self.result.shown,
            "whole_result": self.result.whole,
            "attachments": dumps(self.attachments) if self.attachments else None,
            "media": self.media or None,
            "stored": [{"key": key, "value": value} for key, value in self.stored.items()] or None,
        }


class Delta(NamedTuple):
    number: int
    type: str
    data: bytes


def turn_of(receipt_id: str) -> str:
    return receipt_id.partition("-")[0]
