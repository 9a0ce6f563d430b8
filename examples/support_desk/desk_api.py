"""The web service. It keeps no state: a ticket is a turn, and a customer is a session."""

import os
import secrets
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from turnwheel import AdmissionError, AsyncClient, ConflictError, NotFoundError, TurnwheelError

MANAGER_TOKEN = os.environ["MANAGER_TOKEN"]
STATUSES = {AdmissionError: 422, NotFoundError: 404, ConflictError: 409}

app = FastAPI(title="Support desk")
client = AsyncClient()


class Ticket(BaseModel):
    customer: str
    #: Chosen by the sender, so that a form which is posted twice opens one ticket.
    key: str
    text: str


class Decision(BaseModel):
    approve: bool
    reason: str | None = None


def manager(x_manager_token: Annotated[str, Header()] = "") -> None:
    if not (x_manager_token and secrets.compare_digest(x_manager_token.encode(), MANAGER_TOKEN.encode())):
        raise HTTPException(403, "Only a manager may decide.")


@app.exception_handler(TurnwheelError)
async def explain(request: Request, error: TurnwheelError) -> JSONResponse:
    status = 503 if error.retryable else STATUSES.get(type(error), 500)
    return JSONResponse({"code": error.code}, status)


@app.post("/tickets", status_code=202)
async def open_ticket(ticket: Ticket) -> dict[str, str]:
    turn = await client.submit(
        ticket.text,
        agent="desk",
        session=ticket.customer,
        request_id=f"{ticket.customer}/{ticket.key}",
        metadata={"customer": ticket.customer},
    )
    return {"id": turn.id}


@app.get("/tickets/{ticket_id}")
async def read_ticket(ticket_id: str) -> dict[str, Any]:
    turn = await client.turn(ticket_id)
    report = await turn.report()
    waiting = [{"id": each.id, **each.input} for each in await turn.receipts() if each.status == "waiting"]
    return {"status": report.status, "reply": report.text, "refunds": waiting}


@app.post("/tickets/{ticket_id}/refunds/{refund_id}", status_code=204, dependencies=[Depends(manager)])
async def decide(ticket_id: str, refund_id: str, decision: Decision) -> None:
    turn = await client.turn(ticket_id)
    if decision.approve:
        await turn.approve(refund_id, by="manager")
    else:
        await turn.deny(refund_id, decision.reason, by="manager")
