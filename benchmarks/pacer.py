"""Scripted replies as real providers send them: over TLS, one token to a chunk, at a steady pace."""

import asyncio
import json
import re
import ssl
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import aiohttp
import trustme
from aiohttp import web

from benchmarks.workload import TOKEN_LENGTH, Plan

#: Where each dialect's events carry a piece of text, reasoning or arguments.
_PIECE = re.compile(rb'"(?:delta|text|content|thinking|partial_json)": ("(?:[^"\\]|\\.)+")')
_PLAN = re.compile(rb'\{\\"rounds\\".*?\\"id\\": \\"\w+\\"\}')
_PASSED_ON = ("authorization", "x-api-key", "x-goog-api-key", "anthropic-version", "content-type")


class Pacer:
    """Stands in front of the scripted provider at `origin`."""

    def __init__(self, origin: str) -> None:
        self._origin = origin

    async def listen(self, port: int, authority_file: Path) -> None:
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.cert_pem.write_to_path(authority_file)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        self._http = aiohttp.ClientSession(self._origin, raise_for_status=True)
        runner = web.ServerRunner(web.Server(self._respond, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls, backlog=2048).start()

    async def _respond(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.content.read()
        plan = Plan(**json.loads(json.loads(b'"%b"' % _PLAN.search(body)[0])))
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        async with self._http.post(request.raw_path, data=body, headers=headers) as whole:
            events = deque(re.findall(rb"(?s).+?(?:\r\n\r\n|\n\n)", await whole.read()))
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        due = time.monotonic()
        while events:
            before, tokens, after = _cut(event := events.popleft())
            for token in tokens:
                due += 1 / plan.pace
                await asyncio.sleep(due - time.monotonic())
                await response.write(before + (b'"%f "' % time.time() if plan.stamped else token) + after)
            if not before:
                await response.write(event)
        return response


def _cut(event: bytes) -> tuple[bytes, Iterator[bytes], bytes]:
    """A delta's tokens, as JSON, and what goes on either side of each. Other events have none."""
    is_delta = b"delta" in event.partition(b"\n")[0] or event.startswith(b"data:")
    piece = _PIECE.search(event) if is_delta else None
    if piece is None:
        return b"", iter(()), b""
    text = json.loads(piece[1])
    tokens = (json.dumps(text[at : at + TOKEN_LENGTH]).encode() for at in range(0, len(text), TOKEN_LENGTH))
    return event[: piece.start(1)], tokens, event[piece.end(1) :]
