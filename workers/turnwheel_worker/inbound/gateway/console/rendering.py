"""Templates, static files and links."""

import asyncio
import hashlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from turnwheel.errors import TurnwheelError
from turnwheel.store.keys import turn_of
from turnwheel_worker.inbound.gateway.access import ROLE_TO, Role, may_deny
from turnwheel_worker.inbound.gateway.backend import Backend
from turnwheel_worker.inbound.gateway.console import ROOT, wording
from turnwheel_worker.inbound.gateway.console.passes import VISITOR, visitor_of
from turnwheel_worker.inbound.gateway.problems import problem, status_of

_HERE = Path(__file__).parent
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class StaticFile(NamedTuple):
    name: str
    data: bytes
    media_type: str


#: By path. Links add a digest, so that browsers may keep a file for good.
STATIC = {
    f"{ROOT}/static/{path.name}": StaticFile(path.name, path.read_bytes(), _MEDIA_TYPES[path.suffix])
    for path in (_HERE / "static").iterdir()
    if path.suffix in _MEDIA_TYPES
}


def url(*segments: str, **query: Any) -> str:
    """Empty values are left out."""
    given = urlencode({name: value for name, value in query.items() if value}, doseq=True)
    return "/".join((ROOT, *(quote(each, safe="") for each in segments))) + (given and f"?{given}")


def receipt_url(receipt_id: str) -> str:
    return f"{ROOT}/turns/{turn_of(receipt_id)}/receipts/{receipt_id}"


_templates = Environment(
    loader=FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= wording.FILTERS
_templates.globals |= {
    "url": url,
    "receipt_url": receipt_url,
    "Role": Role,
    "static": {
        file.name: f"{path}?v={hashlib.sha256(file.data).hexdigest()[:12]}" for path, file in STATIC.items()
    },
}


def html(request: Request, template: str, values: Mapping[str, Any], status: int = 200) -> Response:
    common = {
        "visitor": request.scope.get(VISITOR),
        "may": lambda action: ROLE_TO[action].is_held_by(request),
        "may_deny": partial(may_deny, request),
        "waiting_calls": 0,
    }
    return HTMLResponse(_templates.get_template(template).render(common | dict(values)), status)


async def page(request: Request, backend: Backend, template: str, **values: Any) -> Response:
    """For someone who has signed in. A long page takes a while, so it is made off the event loop."""
    values["waiting_calls"] = (await backend.client.activity(periods=0)).waiting_calls
    # Flower shows every tenant's tasks.
    values["flower"] = visitor_of(request).holder.tenant is None and request.app.state.settings.flower_url
    return await asyncio.to_thread(html, request, template, values)


def is_scripted(request: Request) -> bool:
    """Whether the console's own script sent it, and so shows the outcome itself."""
    return "turnwheel-console" in request.headers


def refusal(request: Request, error: TurnwheelError) -> Response:
    if is_scripted(request):
        return problem(error)
    return html(request, "error.html", {"error": error, "status": status_of(error)}, status_of(error))
