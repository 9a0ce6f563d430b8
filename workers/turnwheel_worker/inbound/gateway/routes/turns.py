"""Submitting a turn, following it and cancelling it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from turnwheel.errors import WaitTimeoutError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.report import Receipt, TurnReport
from turnwheel.request import ResumeRequest, TurnRequest
from turnwheel_worker.inbound.gateway import sse
from turnwheel_worker.inbound.gateway.access import ROLE_TO, Role
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.bodies import LARGEST_DECISION, read_model, read_object
from turnwheel_worker.inbound.gateway.lists import ListReply
from turnwheel_worker.inbound.gateway.memory import wait_for_room_for_media
from turnwheel_worker.inbound.gateway.openapi import STORED_MEDIA, operation
from turnwheel_worker.inbound.gateway.paths import Segment
from turnwheel_worker.inbound.gateway.replies import json_reply, media_reply, no_content, report_reply

router = APIRouter(prefix="/v1/turns", tags=["turns"])

_LONGEST_WAIT = 300
_EXAMPLE = {
    "input": "Refund order 42.",
    "model": "anthropic/claude-sonnet-5",
    "request_id": "ticket-81",
    "session": "customer-7",
}
_STREAM: dict[int, JsonObject] = {
    200: {
        "description": "Each event has its cursor as `id`, its type as `event`, and a JSON object as `data`.",
        "content": {sse.EventStream.media_type: {}},
    },
    204: {"description": "The turn has ended, and no event follows the cursor. Do not reconnect."},
}


@dataclass(frozen=True)
class SubmittedTurn:
    id: str


@dataclass(frozen=True)
class ReceiptList:
    receipts: list[Receipt]


@dataclass(frozen=True)
class ChildList:
    turn_ids: list[str]


@router.post(
    "",
    status_code=202,
    response_model=SubmittedTurn,
    **operation(409, 429, role=Role.API, body=TurnRequest, example=_EXAMPLE),
)
async def submit_turn(request: Request, backend: UsesBackend) -> Response:
    """Store a turn for the workers to run. With a `request_id`, repeating this gives the same turn."""
    return _accepted(await backend.submit_request(await read_object(request)))


@router.get("/{turn_id}", response_model=TurnReport, **operation(404))
async def get_turn(
    turn_id: Segment,
    request: Request,
    backend: UsesBackend,
    wait: Annotated[float, Query(ge=0, le=_LONGEST_WAIT, description="Seconds to wait for the end.")] = 0,
) -> Response:
    """The turn's report. If `wait` runs out, that is the present one, so check `status`."""
    turn = backend.handle(turn_id)
    report = await turn.report()
    if wait and not report.status.ended:
        del report  # It may be large, and is not counted while it waits.
        with backend.holds.hold(request.receive), suppress(WaitTimeoutError):
            return report_reply(await turn.wait(wait))
        report = await turn.report()
    return report_reply(report)


@router.get("/{turn_id}/events", response_class=Response, **operation(404, successes=_STREAM))
async def stream_events(
    turn_id: Segment,
    request: Request,
    backend: UsesBackend,
    after: Annotated[str, Query(description="The cursor of the last event that was seen.")] = "",
    last_event_id: Annotated[str, Header(alias="Last-Event-ID", description="Wins over `after`.")] = "",
) -> Response:
    """The turn's events as Server-Sent Events, up to `turn.ended`. Hanging up cancels nothing."""
    batches = backend.event_batches(request, turn_id, last_event_id or after or None)
    first = await batches.first()
    if first == []:
        return no_content()
    return sse.EventStream(first, batches, backend.holds, request.app.state.settings.keepalive_seconds)


@router.get("/{turn_id}/receipts", response_model=ReceiptList, **operation(404))
async def list_receipts(turn_id: Segment, request: Request, backend: UsesBackend) -> Response:
    """The turn's model steps and tool calls, in the order they were made."""
    fetch = partial(backend.store_of(turn_id).some_receipts, turn_id)
    return await ListReply[str | None](backend.read_for(request), fetch, "receipts", {}).starting_at(None)


@router.get("/{turn_id}/request", response_model=JsonObject, **operation(404, role=ROLE_TO["read_requests"]))
async def get_request(turn_id: Segment, request: Request, backend: UsesBackend) -> Response:
    """What was submitted, with its agent's options filled in. `input` is blocks, with media by digest."""
    await wait_for_room_for_media(request)
    return json_reply(await backend.handle(turn_id).request())


@router.get(
    "/{turn_id}/receipts/{receipt_id}/model-request",
    response_model=JsonObject,
    **operation(404, role=ROLE_TO["read_requests"]),
)
async def get_model_request(
    turn_id: Segment, receipt_id: Segment, request: Request, backend: UsesBackend
) -> Response:
    """The body that a model step sent, with `sha256:DIGEST` for each file. It needs a worker."""
    await wait_for_room_for_media(request)
    return json_reply(await backend.handle(turn_id).model_request(receipt_id))


@router.get("/{turn_id}/children", response_model=ChildList, **operation(404))
async def list_children(turn_id: Segment, backend: UsesBackend) -> Response:
    """The turns of its own sub-agents, in the order they began."""
    return json_reply(ChildList([child.id for child in await backend.handle(turn_id).children()]))


@router.post("/{turn_id}/cancel", response_model=TurnReport, **operation(404, role=ROLE_TO["cancel"]))
async def cancel_turn(turn_id: Segment, backend: UsesBackend) -> Response:
    """End the turn now, and give its final report. A turn that has ended stays as it is."""
    return report_reply(await backend.handle(turn_id).cancel())


@router.post(
    "/{turn_id}/resume",
    status_code=202,
    response_model=SubmittedTurn,
    **operation(404, 409, 429, role=ROLE_TO["resume"], body=ResumeRequest),
)
async def resume_turn(turn_id: Segment, request: Request, backend: UsesBackend) -> Response:
    """Store a turn that goes on from this stopped one. Repeating this gives the same turn."""
    changes = await read_model(request, ResumeRequest, LARGEST_DECISION)
    return _accepted((await backend.handle(turn_id).resume(changes.model, changes.limits)).id)


@router.get(
    "/{turn_id}/media/{digest}",
    response_class=Response,
    **operation(404, successes={200: STORED_MEDIA}),
)
async def get_turn_media(
    turn_id: Segment, digest: Segment, request: Request, backend: UsesBackend
) -> Response:
    """An image or PDF of the turn's input or results."""
    await wait_for_room_for_media(request)
    return media_reply(await backend.handle(turn_id).media(digest))


def _accepted(turn_id: str) -> Response:
    return json_reply(SubmittedTurn(turn_id), 202, {"Location": f"{router.prefix}/{turn_id}"})
