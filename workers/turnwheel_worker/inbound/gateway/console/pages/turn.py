"""One turn, and one of its receipts."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from turnwheel import TurnwheelError
from turnwheel_worker.inbound.gateway.access import ROLE_TO
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.budget import MIB
from turnwheel_worker.inbound.gateway.console.conversation import Conversation
from turnwheel_worker.inbound.gateway.console.pages import inboxes
from turnwheel_worker.inbound.gateway.console.rendering import page
from turnwheel_worker.inbound.gateway.console.timeline import receipts_of_tree, spans_of, timeline
from turnwheel_worker.inbound.gateway.memory import shares_of
from turnwheel_worker.inbound.gateway.paths import Segment
from turnwheel_worker.inbound.gateway.routes import turns as api

router = APIRouter(prefix="/turns/{turn_id}")

_MOST_ROWS = 2_500
_ROOM_FOR_A_PAGE = 16 * MIB

# The gateway's own. It sends media as attachments that a browser may not run, which `<img>` still shows.
router.get("/events")(api.stream_events)
router.get("/media/{digest}")(api.get_turn_media)


async def _wait_for_room(request: Request) -> None:
    await shares_of(request).work.reserve(_ROOM_FOR_A_PAGE)


@router.get("", dependencies=[Depends(_wait_for_room)])
async def show_turn(
    turn_id: Segment, request: Request, backend: UsesBackend, first: Annotated[int, Query(ge=0)] = 0
) -> Response:
    turn = backend.handle(turn_id)
    # First, so that a page which says that the turn has ended has all that happened in it.
    report = await turn.report()
    conversation, tree, submitted = await asyncio.gather(
        Conversation().catch_up(turn, has_ended=report.status.ended),
        backend.read_for(request)(receipts_of_tree, backend.store_of(turn_id), turn_id),
        turn.request(),
    )
    open_ids = [receipt.id for receipt, _ in tree if inboxes.needs_someone(receipt)]
    calls = [inboxes.for_listing(await turn.receipt(id)) for id in open_ids[: inboxes.PAGE]]
    return await page(
        request,
        backend,
        "turn.html",
        turn=report,
        submitted=submitted,
        conversation=conversation,
        receipts={receipt.id: receipt for receipt, _ in tree},
        timeline=await asyncio.to_thread(timeline, report, tree, slice(first, first + _MOST_ROWS)),
        first=first,
        most_rows=_MOST_ROWS,
        cards=await inboxes.cards_of(backend, (each for each in calls if inboxes.needs_someone(each[0]))),
        more_cards=len(open_ids) - len(calls),
    )


@router.get("/receipts/{receipt_id}", dependencies=[Depends(_wait_for_room)])
async def show_receipt(
    turn_id: Segment, receipt_id: Segment, request: Request, backend: UsesBackend
) -> Response:
    receipt = await backend.handle(turn_id).receipt(receipt_id)
    turn = backend.handle(receipt.turn_id)
    report, sent, unsent = await turn.report(), None, None
    if receipt.kind == "model" and receipt.started_at and ROLE_TO["read_requests"].is_held_by(request):
        try:
            sent = await turn.model_request(receipt.id)
        except TurnwheelError as error:
            unsent = error.message
    return await page(
        request,
        backend,
        "receipt.html",
        receipt=receipt,
        turn=report,
        card=inboxes.Card(receipt, report) if inboxes.needs_someone(receipt) else None,
        spans=sorted(spans_of(receipt, datetime.now(UTC).timestamp()), key=lambda span: span.start),
        sent=sent,
        unsent=unsent,
    )
