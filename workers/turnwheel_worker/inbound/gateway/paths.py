"""Names in paths are any text, so a path is split at its slashes first and decoded afterwards."""

from typing import Annotated, TypeAlias
from urllib.parse import unquote

from pydantic import AfterValidator
from starlette.types import ASGIApp, Receive, Scope, Send


class RouteEncodedPaths:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = scope["raw_path"].decode("ascii")
        await self._app(scope, receive, send)


def _decode(segment: str) -> str:
    try:
        return unquote(segment, errors="strict")
    except UnicodeDecodeError:
        raise ValueError("must be percent-encoded UTF-8") from None


#: The type of every path parameter.
Segment: TypeAlias = Annotated[str, AfterValidator(_decode)]
