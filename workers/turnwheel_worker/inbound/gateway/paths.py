"""Names in paths are any text, so a path is split at its slashes first and decoded afterwards."""

import re
from typing import Annotated, TypeAlias
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator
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


def _begins_with_a_date(text: str) -> str:
    if not re.match(r"[0-9]{4}-", text):
        raise ValueError("must begin with a date, such as 2027-01-31")
    return text


#: For a date or a time in a URL. Pydantic would take a bare number, such as a year, for seconds since 1970.
SpeltOut = BeforeValidator(_begins_with_a_date)

#: The type of every path parameter.
Segment: TypeAlias = Annotated[str, AfterValidator(_decode)]
