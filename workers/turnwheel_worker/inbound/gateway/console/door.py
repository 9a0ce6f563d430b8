"""What every request to the console passes. A stranger gets the sign-in and the static files, and no more."""

import asyncio
import logging
import re

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnwheel.errors import TurnwheelError
from turnwheel.plumbing.sites import is_cross_site
from turnwheel_worker.inbound.gateway.access import admit
from turnwheel_worker.inbound.gateway.bodies import form_in
from turnwheel_worker.inbound.gateway.console import ROOT
from turnwheel_worker.inbound.gateway.console.passes import COOKIE, LIFE_SECONDS, VISITOR, Passes
from turnwheel_worker.inbound.gateway.console.rendering import STATIC, html, is_scripted, refusal, url
from turnwheel_worker.inbound.gateway.problems import HttpError

log = logging.getLogger("turnwheel.gateway")

_SIGN_IN = f"{ROOT}/sign-in"
_LARGEST_SIGN_IN = 16 * 1024
_SIGN_IN_SECONDS = 10
_LONGEST_NAME = 100
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Not `no-referrer`, with which a browser hides a form's origin from us too.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Door:
    def __init__(self, pages: ASGIApp, passes: Passes, *, is_local: bool) -> None:
        """Only a local console takes a token in a link. Elsewhere it would reach the logs of proxies."""
        self._pages = pages
        self._passes = passes
        self._is_local = is_local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope, receive)
        try:
            answer = await self._choose(request)
        except TurnwheelError as error:
            answer = refusal(request, error)
        if isinstance(answer, Response) and {"content-length", "transfer-encoding"} & {*request.headers}:
            # To keep the connection, the server would read the rest of a stranger's body.
            answer.headers["Connection"] = "close"
        await answer(scope, receive, send_guarded)

    async def _choose(self, request: Request) -> ASGIApp:
        path = request.scope["raw_path"].decode("ascii")
        if request.method not in ("GET", "HEAD") and is_cross_site(request.headers):
            raise HttpError(403, "forbidden", "This request came from another site, so nothing was done.")
        if file := STATIC.get(path):
            return Response(file.data, 200, {"Cache-Control": "max-age=31536000, immutable"}, file.media_type)
        if path == _SIGN_IN:
            return await self._sign_in(request)
        if visitor := self._passes.check(request.cookies.get(COOKIE, "")):
            admit(request.scope, visitor.holder)
            request.scope[VISITOR] = visitor
            return self._pages
        if request.method != "GET" or is_scripted(request):
            raise HttpError(401, "unauthorized", "Your sign-in has ended. Reload the page to sign in again.")
        query = request.scope["query_string"].decode("ascii")
        return RedirectResponse(url("sign-in", next=f"{path}?{query}" if query else path), 303)

    async def _sign_in(self, request: Request) -> Response:
        form, is_posted = dict(request.query_params), request.method == "POST"
        if is_posted:
            form = await _small_form(request)
        elif not self._is_local:
            form.pop("token", None)
        destination = form.get("next", "")
        if not re.fullmatch(rf"{ROOT}[/?][!-~]*", destination):
            destination = ROOT
        name, token = form.get("name", "").strip()[:_LONGEST_NAME], form.get("token", "").strip()
        if token and (issued := self._passes.issue(token, name or None)):
            reply = RedirectResponse(destination, 303)
            # Lax, so that a link from a chat or an alert opens signed in.
            is_secure = request.headers.get("origin", "").startswith("https:")
            reply.set_cookie(COOKIE, issued, LIFE_SECONDS, path=ROOT, secure=is_secure, httponly=True)
            return reply
        if is_refused := is_posted or bool(token):
            log.info("A sign-in to the console was refused.")
        values = {"next": destination, "name": name, "is_refused": is_refused, "is_local": self._is_local}
        return html(request, "sign_in.html", values, 401 if is_refused else 200)


async def _small_form(request: Request) -> dict[str, str]:
    """Read outside the gateway's budgets, which are for those who have a token."""
    body = b""
    try:
        async with asyncio.timeout(_SIGN_IN_SECONDS):
            async for chunk in request.stream():
                if len(body := body + chunk) > _LARGEST_SIGN_IN:
                    raise HttpError(413, "body_too_large", "That is too long to be a token.")
    except (TimeoutError, ClientDisconnect):
        raise HttpError(408, "body_too_slow", "The form did not arrive whole. Try again.") from None
    return form_in(body)
