"""The pages, put together behind the door."""

from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.types import ASGIApp

from turnwheel.errors import TurnwheelError
from turnwheel_worker.inbound.gateway.access import Holder
from turnwheel_worker.inbound.gateway.backend import Backend
from turnwheel_worker.inbound.gateway.console import ROOT
from turnwheel_worker.inbound.gateway.console.door import Door
from turnwheel_worker.inbound.gateway.console.pages import actions, fleet, inboxes, turn, turns
from turnwheel_worker.inbound.gateway.console.passes import Passes
from turnwheel_worker.inbound.gateway.console.rendering import refusal
from turnwheel_worker.inbound.gateway.memory import BoundMemory
from turnwheel_worker.inbound.gateway.paths import RouteEncodedPaths
from turnwheel_worker.inbound.gateway.problems import CRASHED, HttpError, bad_parameter
from turnwheel_worker.inbound.gateway.settings import GatewaySettings


def create_console(
    settings: GatewaySettings,
    holders: Mapping[str, Holder],
    backend: Backend,
    memory: BoundMemory,
    *,
    is_local: bool = False,
) -> ASGIApp:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.settings, app.state.backend = settings, backend
    for pages in (turns, turn, inboxes, fleet, actions):
        app.include_router(pages.router, prefix=ROOT)

    @app.exception_handler(TurnwheelError)
    async def refused(request: Request, error: TurnwheelError) -> Response:
        return refusal(request, error)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        return refusal(request, bad_parameter(error))

    @app.exception_handler(404)
    @app.exception_handler(405)
    async def unrouted(request: Request, _: Exception) -> Response:
        return refusal(request, HttpError(404, "route_not_found", "The console has no such page."))

    @app.exception_handler(Exception)
    async def crashed(request: Request, _: Exception) -> Response:
        return refusal(request, CRASHED)

    return Door(memory.around(RouteEncodedPaths(app)), Passes(holders), is_local=is_local)
