"""Finding turns and calls, newest first."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, TypeAlias

from fastapi import APIRouter, Depends, Query, Request, Response

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.report import Receipt, TurnReport, TurnStatus
from turnwheel.store.listing import PAGE, Filter, labels_in
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.lists import ListReply
from turnwheel_worker.inbound.gateway.openapi import operation
from turnwheel_worker.inbound.gateway.paths import Segment, SpeltOut
from turnwheel_worker.inbound.gateway.replies import json_reply, report_reply, with_plain_cost

router = APIRouter(prefix="/v1", tags=["listings"])

_Limit: TypeAlias = Annotated[int, Query(ge=1, le=1_000)]
_After: TypeAlias = Annotated[str | None, Query(description="The `next` of the page before.")]


@dataclass(frozen=True)
class TurnPage:
    """A page may be short, or empty. Go on until `next` is null."""

    turns: list[TurnReport]
    next: str | None


@dataclass(frozen=True)
class CallPage:
    """A page may be short, or empty. Go on until `next` is null."""

    calls: list[Receipt]
    next: str | None


async def _filters(
    session: str | None = None,
    agent: str | None = None,
    label: Annotated[list[str] | None, Query(description="`name=value`. All must match.")] = None,
    since: Annotated[datetime | None, SpeltOut, Query(description="Created at this time or later.")] = None,
    until: Annotated[datetime | None, SpeltOut, Query(description="Created before this time.")] = None,
) -> JsonObject:
    return {
        "session": session,
        "agent": agent,
        "labels": labels_in(label or ()),
        "since": since,
        "until": until,
    }


_Filters: TypeAlias = Annotated[JsonObject, Depends(_filters)]


@router.get("/turns", response_model=TurnPage, **operation())
async def list_turns(
    request: Request,
    backend: UsesBackend,
    filters: _Filters,
    status: Annotated[list[TurnStatus] | None, Query()] = None,
    limit: _Limit = PAGE,
    after: _After = None,
) -> Response:
    """The reports of the turns that match."""
    wanted = Filter.for_turns(status, **filters)
    page = await backend.read_for(request)(backend.listing.reports, wanted, after, limit)
    return json_reply({"turns": list(map(with_plain_cost, page.items)), "next": page.next})


@router.get("/calls", response_model=CallPage, **operation())
async def list_calls(
    request: Request,
    backend: UsesBackend,
    filters: _Filters,
    status: Annotated[list[Literal["waiting", "unknown"]] | None, Query()] = None,
    limit: _Limit = PAGE,
    after: _After = None,
) -> Response:
    """The calls that wait for a decision, or whose outcome is unknown and has not been reconciled."""
    wanted, read = Filter.for_calls(status, **filters), backend.read_for(request)
    page = await read(backend.listing.call_ids, wanted, after, limit)

    def fetch(ids: list[str]) -> tuple[list[Receipt], list[str] | None]:
        found, left = backend.listing.some_receipts(wanted, ids)
        return found, left or None

    return await ListReply(read, fetch, "calls", {"next": page.next}).starting_at(page.items)


@router.get("/find/{reference}", response_model=TurnReport, **operation(404))
async def find_turn(reference: Segment, backend: UsesBackend) -> Response:
    """The report of the turn that has this id, receipt id or `request_id`."""
    return report_reply(await (await backend.client.find(reference)).report())
