"""What a caller learns of a turn: its report and its receipts."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.usage import Usage

Output = TypeVar("Output", covariant=True, default=Any)


class TurnStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    #: A limit stopped it.
    INCOMPLETE = "incomplete"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self not in (TurnStatus.QUEUED, TurnStatus.RUNNING, TurnStatus.WAITING)


class Blocker(StrEnum):
    """What an unfinished turn is waiting for, when nothing of it is running."""

    #: Its `not_before`.
    SCHEDULE = "schedule"
    #: Other turns of its tenant, which has `max_running` of them.
    QUOTA = "quota"
    #: An earlier turn of its session.
    SESSION = "session"
    #: A worker that has a free slot, and the key or the tool that it needs.
    WORKER = "worker"
    #: Its share of a model's rate, the operator's or the provider's.
    RATE = "rate"
    #: A provider that is failing.
    PROVIDER = "provider"
    #: Its history, which is being restored from the archive.
    ARCHIVE = "archive"
    APPROVAL = "approval"
    ANSWER = "answer"


class ReceiptStatus(StrEnum):
    QUEUED = "queued"
    WAITING = "waiting"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    #: It never started.
    CANCELLED = "cancelled"
    #: It started, and then crashed, timed out or was cancelled.
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class ErrorDetail:
    code: str
    message: str


@dataclass(frozen=True)
class TurnReport(Generic[Output]):
    id: str
    status: TurnStatus
    model: str
    session: str | None
    request_id: str | None
    #: The start of the input's text, on one line.
    input_preview: str
    stop_reason: str | None
    #: The latest response that had any text.
    text: str
    #: The structured output: an instance, if `submit` was given a Pydantic class.
    output: Output
    error: ErrorDetail | None
    #: `interrupted_usage` is part of it.
    usage: Usage
    #: At list prices. `None` if a model that answered has no price.
    estimated_cost_usd: Decimal | None
    citations: tuple[JsonObject, ...]
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    tenant: str | None
    labels: dict[str, str]
    agent: str | None
    #: The turn that this one is a sub-agent of.
    parent_id: str | None
    blocked_by: Blocker | None
    #: An estimate for responses that were cut off before the provider had counted them.
    interrupted_usage: Usage


@dataclass(frozen=True)
class Decision:
    verdict: Literal["approved", "denied", "answered"]
    by: str | None
    at: datetime
    #: What an approver put in place of the receipt's `input`. The tool was given this.
    input: JsonObject | None = None


@dataclass(frozen=True)
class Reconciliation:
    """What someone found out about an `unknown` call."""

    happened: bool
    note: str | None
    by: str | None
    at: datetime


@dataclass(frozen=True)
class AbandonedAttempt:
    """An attempt that was given up, so that the work could be done again."""

    started_at: datetime
    #: When it failed, or when its worker's loss was noticed.
    ended_at: datetime
    worker: str | None
    #: Why: `worker_lost`, or what `model.retrying` says.
    code: str


@dataclass(frozen=True)
class Receipt:
    """One model step or tool call. Its id is also its Celery task's."""

    id: str
    turn_id: str
    kind: Literal["model", "tool"]
    #: The model's or the tool's.
    name: str
    status: ReceiptStatus
    #: The step, or the cell, that made the call.
    parent_id: str | None
    #: For a call of a sub-agent, its turn.
    child_id: str | None
    attempts: int
    worker: str | None
    input: Any
    result: Any
    #: The `digest` and `media_type` of each image in the result; `turn.media(digest)` fetches one.
    media: tuple[JsonObject, ...]
    usage: Usage | None
    waits_for: Literal["approval", "answer"] | None
    decision: Decision | None
    payment: JsonObject | None
    #: The `status` and `result` of an `unknown` call that finished after all.
    late_result: JsonObject | None
    reconciliation: Reconciliation | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    #: When it began to wait for what `waits_for` names.
    waiting_at: datetime | None
    #: When it began to queue for a worker, after the calls before it and any approval.
    queued_at: datetime | None
    #: When the attempt that is running, or that ended it, began.
    attempt_started_at: datetime | None
    #: Up to 8: the first and the latest.
    abandoned_attempts: tuple[AbandonedAttempt, ...]


@dataclass(frozen=True)
class StoredMedia:
    media_type: str
    data: bytes
