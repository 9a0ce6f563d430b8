"""The list of turns, and its search."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field, model_validator

from turnwheel import AdmissionError, AsyncClient, NotFoundError, TurnReport, TurnStatus, UnavailableError
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.console.pages.paging import After, Page, read_page
from turnwheel_worker.inbound.gateway.console.pages.viewing import ChosenClient
from turnwheel_worker.inbound.gateway.console.rendering import page, receipt_url, url
from turnwheel_worker.inbound.gateway.console.wording import clip
from turnwheel_worker.inbound.gateway.paths import SpeltOut

router = APIRouter()

_PAGE = 50
_HOURS_IN = {"hour": 1, "day": 24, "week": 7 * 24, "month": 30 * 24}
_ID = re.compile(r"turn_[0-9a-f]{24}((?:-[0-9]+)*)")


class Search(BaseModel):
    #: An id, a session's name, or `label=value`.
    q: str = ""
    status: TurnStatus | None = None
    agent: str | None = None
    tenant: str | None = None
    #: For links, since a session's name may look like anything that `q` takes.
    session: str | None = None
    within: Literal["hour", "day", "week", "month"] | None = None
    #: In UTC, unless it says otherwise.
    before: Annotated[datetime | None, SpeltOut] = None
    min_cost: Annotated[Decimal | None, Field(ge=0)] = None
    after: After = ""

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if value and str(value).strip()}


@router.get("")
@router.get("/")
async def list_turns(
    request: Request, backend: UsesBackend, client: ChosenClient, search: Annotated[Search, Query()]
) -> Response:
    words = search.q.strip()
    if id := _ID.fullmatch(words):
        return RedirectResponse(receipt_url(words) if id[1] else url("turns", words), 303)
    try:
        found, trouble = await _find(client, search), None
    except UnavailableError as error:
        # Only workers reach the archive. When they are down, unfinished turns are most wanted.
        found, trouble = Page([], None), error.message
    if words and not found.items and not search.after:
        with suppress(NotFoundError, UnavailableError):
            return RedirectResponse(url("turns", (await client.find(words)).id), 303)
    given = {name: value for name, value in request.query_params.items() if name in Search.model_fields}
    return await page(
        request,
        backend,
        "turns.html",
        found=found,
        trouble=trouble,
        given={name: value for name, value in given.items() if value and name != "after"},
        is_first_page=not search.after,
        statuses=list(TurnStatus),
        agents=[agent.name for agent in await client.list_agents()],
    )


async def _find(client: AsyncClient, search: Search) -> Page[TurnReport]:
    before = search.before and search.before.replace(tzinfo=search.before.tzinfo or UTC)
    since = search.within and datetime.now(UTC) - timedelta(hours=_HOURS_IN[search.within])

    def row(report: TurnReport) -> TurnReport | None:
        if (report.estimated_cost_usd or 0) < (search.min_cost or 0):
            return None
        return replace(report, text=clip(report.text, 240), output=None, citations=())

    async def read(session: str | None, labels: dict[str, str] | None) -> Page[TurnReport]:
        turns = partial(
            client.turns, search.status, agent=search.agent, session=session, labels=labels, since=since
        )
        return await read_page(lambda until: turns(until=until or before), search.after, _PAGE, row)

    name, has_equals, value = search.q.partition("=")
    if has_equals:
        # Unless it finds something as a label, it is a name that has the sign in it.
        with suppress(AdmissionError):
            found = await read(search.session, {name.strip(): value.strip()})
            if found.items or found.next:
                return found
    return await read(search.q.strip() or search.session, None)
