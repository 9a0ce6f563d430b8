"""Settling a call that waits or is unknown. A repeat is harmless, and a contradiction is a conflict."""

import logging
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import Field, StrictBool, StrictStr

from turnwheel import AsyncTurn
from turnwheel.client.core import LONGEST_NOTE
from turnwheel.request import EditedInput
from turnwheel.schemas.fields import Frozen, Text
from turnwheel_worker.inbound.gateway.access import ROLE_TO, Role, may_deny
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.bodies import LARGEST_DECISION, read_model
from turnwheel_worker.inbound.gateway.openapi import operation
from turnwheel_worker.inbound.gateway.paths import Segment
from turnwheel_worker.inbound.gateway.problems import HttpError
from turnwheel_worker.inbound.gateway.replies import no_content

log = logging.getLogger("turnwheel.gateway")

router = APIRouter(prefix="/v1/turns/{turn_id}/receipts/{receipt_id}", tags=["waiting calls"])


class Signed(Frozen):
    by: Annotated[StrictStr, Field(max_length=256)] | None = Field(
        default=None, description="Who decided. The receipt records it."
    )


class Approval(Signed, EditedInput):
    pass


class Denial(Signed):
    reason: Text | None = Field(default=None, description="The model reads it.")


class Answer(Signed):
    result: Any = Field(description="Any JSON value, of up to 8 MiB.")


class Finding(Signed):
    happened: StrictBool = Field(description="Whether the call took effect.")
    note: Annotated[StrictStr, Field(max_length=LONGEST_NOTE)] | None = Field(
        default=None, description="The model reads it."
    )


BODIES = (Approval, Denial, Answer, Finding)


@router.post("/approve", status_code=204, **operation(404, 409, role=ROLE_TO["approve"], body=Approval))
async def approve_call(
    turn_id: Segment, receipt_id: Segment, request: Request, backend: UsesBackend
) -> Response:
    """Let a call that waits for approval run."""
    approval = await read_model(request, Approval)
    await backend.handle(turn_id).approve(receipt_id, input=approval.input, by=approval.by)
    return _settled(receipt_id, "approved")


@router.post("/deny", status_code=204, **operation(404, 409, body=Denial))
async def deny_call(
    turn_id: Segment, receipt_id: Segment, request: Request, backend: UsesBackend
) -> Response:
    """Fail a waiting call. An API token may fail only one that waits for an answer."""
    denial = await read_model(request, Denial, LARGEST_DECISION)
    await check_denial(request, turn := backend.handle(turn_id), receipt_id)
    await turn.deny(receipt_id, denial.reason, by=denial.by, job=not Role.APPROVER.is_held_by(request))
    return _settled(receipt_id, "denied")


@router.post("/answer", status_code=204, **operation(404, 409, role=ROLE_TO["answer"], body=Answer))
async def answer_call(
    turn_id: Segment, receipt_id: Segment, request: Request, backend: UsesBackend
) -> Response:
    """Give the result of a call to one of the request's `client_tools`, or of a deferred one."""
    answer = await read_model(request, Answer)
    await backend.handle(turn_id).answer(receipt_id, answer.result, by=answer.by)
    return _settled(receipt_id, "answered")


@router.post("/reconcile", status_code=204, **operation(404, 409, role=ROLE_TO["reconcile"], body=Finding))
async def reconcile_call(
    turn_id: Segment, receipt_id: Segment, request: Request, backend: UsesBackend
) -> Response:
    """Record whether a call whose outcome is unknown took effect. The model is told."""
    finding = await read_model(request, Finding, LARGEST_DECISION)
    await backend.handle(turn_id).reconcile(receipt_id, finding.happened, finding.note, finding.by)
    return _settled(receipt_id, "reconciled")


async def check_denial(request: Request, turn: AsyncTurn, receipt_id: str) -> None:
    call = await turn.receipt(receipt_id)
    if not may_deny(request, call.waits_for):
        message = f"This call waits for no answer, so denying it takes one of {Role.APPROVER.variable}."
        raise HttpError(403, "forbidden", message)


def _settled(receipt_id: str, verdict: str) -> Response:
    log.info("A call was %s.", verdict, extra={"receipt_id": receipt_id})
    return no_content()
