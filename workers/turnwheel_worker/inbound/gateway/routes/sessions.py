"""Sessions, their transcripts and their media."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response

from turnwheel.errors import NotFoundError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.schemas.fields import MAX_COUNT, brief
from turnwheel_worker.inbound.gateway.access import Role
from turnwheel_worker.inbound.gateway.backend import UsesBackend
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


@router.get("", response_model=Session, **operation(404, 422, 503))
async def get_session(session: Segment, backend: UsesBackend) -> Response:
    """The session's turns."""
    pending = [turn.id for turn in await backend.client.pending(session)]
    return json_reply(Session(session, await backend.client.session_turn_ids(session), pending))


@router.delete("", status_code=204, **operation(404, 422, 503, role=Role.API))
async def delete_session(session: Segment, backend: UsesBackend) -> Response:
    """Cancel the session's turns, and remove all that is stored of it."""
    if not await backend.client.delete_session(session):
        raise NotFoundError(f"There is no session {brief(session)}.", code="session_not_found")
    return no_content()


@router.get("/transcript", response_model=TranscriptPage, **operation(404, 422, 503))
async def get_transcript(
    session: Segment,
    backend: UsesBackend,
    start: Annotated[int, Query(ge=0, le=MAX_COUNT)] = 0,
    limit: Annotated[int, Query(ge=1, le=_LARGEST_PAGE)] = 100,
) -> Response:
    """The session's history, oldest entry first."""
    entries = await backend.client.transcript(session, start=start, limit=limit + 1)
    return json_reply(TranscriptPage(entries[:limit], start + limit if len(entries) > limit else None))


@router.get(
    "/media/{digest}", response_class=Response, **operation(404, 422, 503, successes={200: STORED_MEDIA})
)
async def get_session_media(session: Segment, digest: Segment, backend: UsesBackend) -> Response:
    """An image or PDF that the session's transcript names."""
    return media_reply(await backend.client.media(session, digest))
