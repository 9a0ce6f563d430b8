"""What passes between a worker's tasks and the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, NotRequired, Protocol, TypedDict

from turnwheel.plumbing.jsontext import JsonObject, dumps
from turnwheel.spend import Spend
from turnwheel.transcript.results import SizedResult


@dataclass
class Member:
    """A worker process, as the store knows it."""

    #: Unique to this life of the process, which Celery's node name is not.
    id: str
    #: The digest of what it has said that it can do.
    offer: str = ""


class Holder(Protocol):
    receipt_id: str
    token: str


class NotGranted(NamedTuple):
    """A claim that was not granted. The receipt has this status, or was put off for `delay` seconds."""

    status: str
    delay: float | None = None
    #: The scope whose history a step waits for. Whoever is told of it restores it.
    archived_scope: str | None = None


@dataclass
class Grant:
    attempt: int
    #: Milliseconds that the message spent in its queue.
    waited: int
    scope: str
    session: str | None = None
    tenant: str | None = None
    #: The request's `metadata` and the submitter's `trace`.
    context: JsonObject = field(default_factory=dict)


class Allowance(TypedDict):
    """The caps of a turn above a sub-agent's, and the counters of all that has been spent under them."""

    cost: NotRequired[str]
    tokens: NotRequired[int]
    spent: NotRequired[dict[str, int]]
    estimated: NotRequired[dict[str, int]]


@dataclass
class StepGrant(Grant):
    #: The turn's own model, or the fallback that is in use.
    model: str = ""
    #: Whether it waited, and was paced, as a step that uses its tenant's own key.
    expects_own_key: bool = False
    #: The position in the transcript where the turn begins.
    turn_from: int = 0
    #: The position up to which the worker said that it has the transcript. If any, it has the options too.
    known_until: int | None = None
    #: The entries from there, or from the turn's beginning. With `has_more`, only the first of them.
    entries: Sequence[bytes] = ()
    has_more: bool = False
    progress: bytes | None = None
    options: bytes | None = None
    #: The counters that the turn's limits apply to.
    spent: dict[str, int] | None = None
    estimated: dict[str, int] | None = None
    #: For a sub-agent's turn.
    parent: str | None = None
    allowances: Sequence[Allowance] = ()
    #: Whether the turn's tenant has a daily budget.
    has_budget: bool = False
    #: Whether the turn has come this far without a reader.
    is_unread: bool = False


@dataclass
class CallGrant(Grant):
    name: str = ""
    input: Any = None
    nested: bool = False
    approved: bool = False
    #: Whether it counts as not started until its worker says that it is entering the tool.
    screened: bool = False
    #: Whether a worker was lost while it ran this call, or an earlier one that this may repeat.
    suspect: bool = False
    #: Set for a cell: the round to run, and its checkpoint from the round before.
    round: int | None = None
    checkpoint: str = ""
    seed: str = ""


class Handed(NamedTuple):
    """A message that a commit gave to its own worker, and the answer to the claim that it made."""

    message: bytes
    receipt_id: str
    token: str
    answer: StepGrant | CallGrant | NotGranted


@dataclass
class Handover:
    """Free slots that a commit may fill with the work that it sends."""

    #: The start of each token that is handed out.
    token: str
    #: By queue.
    slots: dict[str, int]
    #: By turn, as for a step's claim.
    known_until: dict[str, int]
    #: Set by the commit.
    handed: Sequence[Handed] = ()


class PlannedCall(NamedTuple):
    """A call to record. With a `status` it is closed at once, with that `result`, and never runs."""

    receipt: JsonObject
    input: bytes
    status: str | None = None
    result: bytes | None = None
    #: For a sub-agent, the turn to create.
    child: JsonObject | None = None
    #: For a call that may wait for approval, its tool's schema, which an approver's own input must fit.
    schema: bytes | None = None


@dataclass
class CallEnding:
    status: str
    result: SizedResult
    #: What the result says of its images, and each image's record by digest.
    attachments: list[JsonObject] = field(default_factory=list)
    media: dict[str, bytes] = field(default_factory=dict)
    #: A cell's writes to its session's store. `None` deletes a key.
    stored: Mapping[str, bytes | None] = field(default_factory=dict)
    #: Set if only the task has ended. The call then waits, for `patience` milliseconds if given.
    waits_for: Literal["approval", "answer"] | None = None
    patience: int | None = None

    @classmethod
    def waiting(cls, waits_for: Literal["approval", "answer"], patience: int | None = None) -> "CallEnding":
        return cls("waiting", SizedResult(b"null"), waits_for=waits_for, patience=patience)

    @property
    def size(self) -> int:
        return len(self.result.whole or self.result.shown) + sum(map(len, self.media.values()))

    def arguments(self) -> JsonObject:
        return {
            "status": self.status,
            "waits_for": self.waits_for,
            "patience": self.patience,
            "result": self.result.shown,
            "whole_result": self.result.whole,
            "attachments": dumps(self.attachments) if self.attachments else None,
            "media": self.media or None,
            "stored": [{"key": key, "value": value} for key, value in self.stored.items()] or None,
        }


class Delta(NamedTuple):
    type: str
    #: How many bytes of the attempt's text come before it.
    start: int
    #: Escaped for JSON, without the quotes.
    text: bytes
    #: Whether it begins a run. One that does not goes on from the delta before.
    opens: bool | None = None


class Streamed(NamedTuple):
    """What a response that is still arriving has to report."""

    holder: Holder
    deltas: Sequence[Delta]
    #: What the attempt will count as, should it be cut off. The one before stands until there is another.
    estimate: Spend | None = None


@dataclass
class Attempt:
    """What one attempt at a model response leaves behind, however it went."""

    deltas: Sequence[Delta] = ()
    entries: Sequence[bytes] = ()
    #: Each is a type and its data.
    events: Sequence[tuple[str, JsonObject]] = ()
    #: The response's text as JSON, which its entry and its events then store only once.
    said: bytes | None = None
    #: Set when old turns were left out: the first entry that this model is still sent.
    first_entry: int | None = None
    progress: bytes | None = None
    #: Set when the response's output was accepted, and stored instead if the turn has been steered since.
    progress_without_output: bytes | None = None
    #: What it takes to make its request again, if it made one.
    asked: bytes | None = None
    #: What the provider reported, and our guess at what it did not.
    spent: Spend | None = None
    estimated: Spend | None = None

    def arguments(self) -> JsonObject:
        return {
            "deltas": [delta._asdict() for delta in self.deltas] or None,
            "entries": list(self.entries) or None,
            "events": [{"type": kind, "data": dumps(data)} for kind, data in self.events] or None,
            "said": self.said,
            "asked": self.asked,
            "first_entry": self.first_entry,
            "progress": self.progress,
            "progress_without_output": self.progress_without_output,
            "spent": self.spent and self.spent.counters,
            "estimated": self.estimated and self.estimated.counters,
        }


class Failure(NamedTuple):
    """A failed attempt. The store decides what comes next, since it knows how the model treats others."""

    #: `provider` and `rate` will pass. `lasting` will not, though another model may do.
    #: After `compacted`, the same model is asked at once with a shorter history.
    kind: Literal["provider", "rate", "lasting", "compacted"]
    code: str
    message: str
    billed: bool = False
    #: Milliseconds.
    retry_after: int | None = None
    #: How many failures with this code the step may have, of those that are billed or its own fault.
    most_attempts: int = 1
