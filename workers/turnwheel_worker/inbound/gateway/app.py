"""The routes, put together behind the check of tokens."""

from functools import cache
from importlib.metadata import version

from fastapi import FastAPI, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.request import ResumeRequest, TurnRequest
from turnwheel_worker.inbound.gateway import openapi
from turnwheel_worker.inbound.gateway.access import Authenticate, holders_of
from turnwheel_worker.inbound.gateway.backend import Backend
from turnwheel_worker.inbound.gateway.console import is_console
from turnwheel_worker.inbound.gateway.memory import BoundMemory
from turnwheel_worker.inbound.gateway.paths import RouteEncodedPaths
from turnwheel_worker.inbound.gateway.problems import answer_errors_with_problems
from turnwheel_worker.inbound.gateway.replies import json_reply
from turnwheel_worker.inbound.gateway.routes import (
    activity,
    agents,
    chats,
    decisions,
    health,
    listings,
    models,
    sessions,
    tenants,
    turns,
)
from turnwheel_worker.inbound.gateway.settings import GatewaySettings


def create_app(settings: GatewaySettings, backend: Backend) -> ASGIApp:
    """An application for HTTP scopes only."""
    app = FastAPI(
        title="turnwheel",
        summary="Durable LLM agent turns on Celery and Redis",
        version=version("turnwheel"),
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.settings, app.state.backend = settings, backend
    answer_errors_with_problems(app)
    for routes in (turns, listings, activity, decisions, sessions, tenants, agents, chats, models, health):
        app.include_router(routes.router)

    @cache
    def document() -> JsonObject:
        bodies = (tenants.QuotaChanges, *decisions.BODIES, *sessions.BODIES, *chats.BODIES)
        return openapi.document(app, TurnRequest, ResumeRequest, *bodies)

    @app.get("/openapi.json", include_in_schema=False)
    async def get_document() -> Response:
        return json_reply(document())

    memory = BoundMemory()
    api = Authenticate(memory.around(RouteEncodedPaths(app)), settings)

    @cache
    def console() -> ASGIApp:
        from turnwheel_worker.inbound.gateway.console.app import create_console

        return create_console(settings, holders_of(settings), backend, memory)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        await (console() if is_console(scope) else api)(scope, receive, send)

    return dispatch
