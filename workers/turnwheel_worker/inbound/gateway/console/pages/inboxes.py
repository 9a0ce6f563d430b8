"""The calls that need someone: those that wait, and those whose outcome is unknown."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from fastapi import APIRouter, Request, Response

from turnwheel import NotFoundError, Receipt, TurnReport
from turnwheel.plumbing.jsontext import dumps
from turnwheel_worker.inbound.gateway.backend import Backend, UsesBackend
from turnwheel_worker.inbound.gateway.console.pages.paging import After, read_page
from turnwheel_worker.inbound.gateway.console.pages.viewing import ChosenClient
from turnwheel_worker.inbound.gateway.console.rendering import page
from turnwheel_worker.inbound.gateway.console.wording import clip

router = APIRouter()

PAGE = 20
#: Nobody may decide on part of an input, so a larger one is settled only on its own page.
_LARGEST_LISTED_INPUT = 8 * 1024


class Card(NamedTuple):
    call: Receipt
    turn: TurnReport
    is_whole: bool = True


def needs_someone(receipt: Receipt) -> bool:
    is_unknown = receipt.kind == "tool" and receipt.status == "unknown" and not receipt.reconciliation
    return is_unknown or receipt.status == "waiting"


def for_listing(call: Receipt) -> tuple[Receipt, bool]:
    is_whole = len(dumps(call.input)) <= _LARGEST_LISTED_INPUT
    return call if is_whole else replace(call, input=None), is_whole


async def cards_of(backend: Backend, calls: Iterable[tuple[Receipt, bool]]) -> list[Card]:
    async def card(call: Receipt, is_whole: bool) -> Card | None:
        with suppress(NotFoundError):
            report = await backend.handle(call.turn_id).report()
            return Card(call, replace(report, text=clip(report.text, 400), output=None), is_whole)
        return None

    return [each for each in await asyncio.gather(*(card(*call) for call in calls)) if each]


async def _inbox(
    request: Request,
    backend: Backend,
    client: ChosenClient,
    status: Literal["waiting", "unknown"],
    after: str,
) -> Response:
    found = await read_page(lambda until: client.calls(status, until=until), after, PAGE, for_listing)
    return await page(
        request,
        backend,
        "inbox.html",
        status=status,
        cards=await cards_of(backend, found.items),
        next=found.next,
        is_first_page=not after,
        tenant=request.query_params.get("tenant", ""),
    )


@router.get("/waiting")
async def list_waiting(
    request: Request, backend: UsesBackend, client: ChosenClient, after: After = ""
) -> Response:
    return await _inbox(request, backend, client, "waiting", after)


@router.get("/unknown")
async def list_unknown(
    request: Request, backend: UsesBackend, client: ChosenClient, after: After = ""
) -> Response:
    return await _inbox(request, backend, client, "unknown", after)
