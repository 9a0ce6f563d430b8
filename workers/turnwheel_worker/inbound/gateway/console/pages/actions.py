"""What forms do. Each takes the same role as its route in the API."""

import logging
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeAlias

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from turnwheel import AdmissionError
from turnwheel_worker.inbound.gateway.access import ROLE_TO
from turnwheel_worker.inbound.gateway.backend import UsesBackend
from turnwheel_worker.inbound.gateway.bodies import read_form
from turnwheel_worker.inbound.gateway.budget import MIB
from turnwheel_worker.inbound.gateway.console import ROOT
from turnwheel_worker.inbound.gateway.console.passes import COOKIE, is_same, visitor_of
from turnwheel_worker.inbound.gateway.console.rendering import is_scripted, url
from turnwheel_worker.inbound.gateway.paths import Segment
from turnwheel_worker.inbound.gateway.problems import HttpError
from turnwheel_worker.inbound.gateway.replies import json_reply
from turnwheel_worker.inbound.gateway.routes.decisions import check_denial
from turnwheel_worker.plumbing.strictjson import StrictDecoder

log = logging.getLogger("turnwheel.gateway")

_LARGEST_FORM = 2 * MIB
_TURN = "/turns/{turn_id}"
_CALL = "/turns/{turn_id}/receipts/{receipt_id}"


async def _checked_form(request: Request) -> dict[str, str]:
    form = await read_form(request, _LARGEST_FORM)
    if not is_same(form.get("form_key", ""), visitor_of(request).form_key):
        raise HttpError(
            403, "forbidden", "This form is from another sign-in. Reload the page, and try again."
        )
    return form


_Handler: TypeAlias = Callable[..., Awaitable[Response]]
_Form: TypeAlias = Annotated[dict[str, str], Depends(_checked_form)]

# On the router, so that no action can be added without the check.
router = APIRouter(dependencies=[Depends(_checked_form)])


def _action(path: str, name: str) -> Callable[[_Handler], _Handler]:
    return router.post(f"{path}/{name}", dependencies=[Depends(ROLE_TO[name].require)])


@router.post("/sign-out")
async def sign_out() -> Response:
    reply = RedirectResponse(url("sign-in"), 303)
    reply.delete_cookie(COOKIE, ROOT, httponly=True)
    return reply


@_action(_TURN, "cancel")
async def cancel(turn_id: Segment, request: Request, backend: UsesBackend) -> Response:
    status = (await backend.handle(turn_id).cancel()).status
    return _done(request, turn_id, "Cancelled." if status == "cancelled" else f"It was already {status}.")


@_action(_TURN, "resume")
async def resume(turn_id: Segment, request: Request, backend: UsesBackend, form: _Form) -> Response:
    limits = _json_in(form, "limits") if form.get("limits", "").strip() else None
    resumed = await backend.handle(turn_id).resume(form.get("model", "").strip() or None, limits)
    return _done(request, resumed.id, None)


@_action(_CALL, "approve")
async def approve(
    turn_id: Segment, receipt_id: Segment, request: Request, backend: UsesBackend, form: _Form
) -> Response:
    # An edit that is empty or null must not pass for no edit, which would run the model's input.
    edited = _json_in(form, "input") if "edit" in form else None
    if "edit" in form and not isinstance(edited, dict):
        raise AdmissionError("invalid_value", "input", "must be a JSON object")
    await backend.handle(turn_id).approve(receipt_id, input=edited, by=visitor_of(request).name)
    return _settled(request, turn_id, receipt_id, "approved")


@router.post(f"{_CALL}/deny")
async def deny(
    turn_id: Segment, receipt_id: Segment, request: Request, backend: UsesBackend, form: _Form
) -> Response:
    turn = backend.handle(turn_id)
    await check_denial(request, turn, receipt_id)
    saw_job = form.get("waits_for") == "answer"
    await turn.deny(receipt_id, form.get("reason"), by=visitor_of(request).name, job=saw_job)
    return _settled(request, turn_id, receipt_id, "denied")


@_action(_CALL, "answer")
async def answer(
    turn_id: Segment, receipt_id: Segment, request: Request, backend: UsesBackend, form: _Form
) -> Response:
    result = _json_in(form, "result") if "is_json" in form else form.get("result", "")
    await backend.handle(turn_id).answer(receipt_id, result, by=visitor_of(request).name)
    return _settled(request, turn_id, receipt_id, "answered")


@_action(_CALL, "reconcile")
async def reconcile(
    turn_id: Segment, receipt_id: Segment, request: Request, backend: UsesBackend, form: _Form
) -> Response:
    if form.get("happened") not in ("yes", "no"):
        raise AdmissionError("invalid_value", "happened", "must be yes or no")
    happened, by = form["happened"] == "yes", visitor_of(request).name
    await backend.handle(turn_id).reconcile(receipt_id, happened, form.get("note"), by)
    return _settled(request, turn_id, receipt_id, "reconciled")


def _json_in(form: dict[str, str], name: str) -> Any:
    try:
        return StrictDecoder(exact=True).decode(form.get(name, ""))
    except ValueError as error:
        raise AdmissionError("invalid_value", name, f"is not valid JSON: {error}") from None


def _settled(request: Request, turn_id: str, receipt_id: str, verdict: str) -> Response:
    log.info("A call was %s in the console.", verdict, extra={"receipt_id": receipt_id})
    return _done(request, turn_id, f"{verdict.capitalize()}.")


def _done(request: Request, turn_id: str, message: str | None) -> Response:
    """With a message, the script stays on its page and shows that."""
    if is_scripted(request):
        return json_reply({"message": message, "location": url("turns", turn_id)})
    return RedirectResponse(url("turns", turn_id), 303)
