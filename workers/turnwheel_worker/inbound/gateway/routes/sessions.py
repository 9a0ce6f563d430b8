"""Sessions, their transcripts and their media."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.request import ForkRequest
from turnwheel.schemas.fields import MAX_COUNT, Frozen
from turnwheel.store.turns import no_such_session
from turnwheel_worker.inbound.gateway.access import Role
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.bodies import LARGEST_DECISION, read_model
from turnwheel_worker.inbound.gateway.lists import ListReply
from turnwheel_worker.inbound.gateway.memory import wait_for_room_for_media
from turnwheel_worker.inbound.gateway.openapi import STORED_MEDIA, operation
from turnwheel_worker.inbound.gateway.paths import Segment
from turnwheel_worker.inbound.gateway.replies import json_reply, media_reply, no_content

router = APIRouter(prefix="/v1/sessions/{session}", tags=["sessions"])

_LARGEST_PAGE = 1_000


@dataclass(frozen=True)
class Session:
    """`turn_ids` are oldest first, and some may have expired. The pending turns run in their order."""

    name: str
    turn_ids: list[str]
    pending_turn_ids: list[str]


@dataclass(frozen=True)
class TranscriptPage:
    """`next_start` is the `start` of the next page, or null if this is the last."""

    entries: list[JsonObject]
    next_start: int | None


class ImportRequest(Frozen):
    messages: list[Any] = Field(
        description="Chat Completions messages, oldest first, with calls and results."
    )


BODIES = (ImportRequest, ForkRequest)


@router.post("/import", status_code=204, **operation(409, 429, role=Role.API, body=ImportRequest))
async def import_session(session: Segment, request: Request, backend: UsesBackend) -> Response:
    """Start the session from a history. Repeating this changes nothing."""
    await backend.client.import_session(session, (await read_model(request, ImportRequest)).messages)
    return no_content()


@router.post("/fork", status_code=204, **operation(404, 409, 429, role=Role.API, body=ForkRequest))
async def fork_session(session: Segment, request: Request, backend: UsesBackend) -> Response:
    """Start another session from a copy of this one's history."""
    fork = await read_model(request, ForkRequest, LARGEST_DECISION)
    await backend.client.fork_session(session, fork.new_session, fork.before)
    return no_content()


@router.get("", response_model=Session, **operation(404))
async def get_session(session: Segment, backend: UsesBackend) -> Response:
    """The session's turns."""
    pending = [turn.id for turn in await backend.client.pending(session)]
    return json_reply(Session(session, await backend.client.session_turn_ids(session), pending))


@router.delete("", status_code=204, **operation(404, role=Role.API))
async def delete_session(session: Segment, backend: UsesBackend) -> Response:
    """Cancel the session's turns, and remove all that is stored of it."""
    if not await backend.client.delete_session(session):
        raise no_such_session(session)
    return no_content()


@router.get("/transcript", response_model=TranscriptPage, **operation(404))
async def get_transcript(
    session: Segment,
    request: Request,
    backend: UsesBackend,
    start: Annotated[int, Query(ge=0, le=MAX_COUNT)] = 0,
    limit: Annotated[int, Query(ge=1, le=_LARGEST_PAGE)] = 100,
) -> Response:
    """The session's history, oldest entry first."""
    store, read = backend.store, backend.read_for(request)
    scope = await read(store.known_scope, session)
    length = await read(store.transcript_length, scope)
    stop = min(start + limit, length)

    def fetch(position: int) -> tuple[list[JsonObject], int | None]:
        entries = store.some_entries(scope, position, stop)
        if position < stop and not entries:
            raise no_such_session(session)
        return entries, position + len(entries) if position + len(entries) < stop else None

    page = ListReply(read, fetch, "entries", {"next_start": stop if stop < length else None})
    return await page.starting_at(start)


@router.get(
    "/media/{digest}",
    response_class=Response,
    **operation(404, successes={200: STORED_MEDIA}),
)
async def get_session_media(
    session: Segment, digest: Segment, request: Request, backend: UsesBackend
) -> Response:
    """An image or PDF that the session's transcript names."""
    await wait_for_room_for_media(request)
    return media_reply(await backend.client.media(session, digest))
