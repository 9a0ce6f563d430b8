"""A tool whose request got no reply may have had its effect."""

import socket
import urllib.request
from contextlib import suppress

import httpx
import pytest
import requests

from turnwheel_worker import Runtime, ToolError, Tools, tool
from turnwheel_worker.testing import Call, Reply


@pytest.fixture
def silent_url():
    """Its connections are accepted by the kernel, and never answered."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


def post(url):
    httpx.post(url, timeout=0.05, trust_env=False)


def test_its_call_is_unknown_and_is_not_repeated(turnwheel, silent_url):
    def wrapped():
        try:
            post(silent_url)
        except httpx.HTTPError as error:
            raise RuntimeError("The payment service failed.") from error

    def declared():
        try:
            post(silent_url)
        except httpx.HTTPError as error:
            raise ToolError("It was only a search.") from error

    def caught():
        with suppress(httpx.HTTPError):
            post(silent_url)
        raise ValueError("No such order.")

    def refused():
        with socket.socket() as unheard:
            unheard.bind(("127.0.0.1", 0))
            post(f"http://127.0.0.1:{unheard.getsockname()[1]}")

    async def awaited():
        async with httpx.AsyncClient(trust_env=False) as client:
            await client.post(silent_url, timeout=0.05)

    session, opener = requests.Session(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    session.trust_env = False
    unknown = [
        tool(lambda: post(silent_url), name="by_httpx"),
        tool(lambda: session.post(silent_url, timeout=0.05), name="by_requests"),
        tool(lambda: opener.open(silent_url, b"{}", timeout=0.05), name="by_urllib"),
        *map(tool, (wrapped, awaited)),
    ]
    failed = [
        tool(lambda: post(silent_url), name="safe", idempotent=True),
        tool(lambda: httpx.get(silent_url, timeout=0.05, trust_env=False), name="reading"),
        *map(tool, (declared, caught, refused)),
    ]
    turnwheel.start(Runtime(Tools([*unknown, *failed])))
    calls = [Call(each.spec.name) for each in (*unknown, *failed)]
    *first, repeat = turnwheel.run("Go.", [Reply(calls=calls), Reply(calls=calls[:1]), "Done."]).calls
    assert [call.status for call in first] == ["unknown"] * len(unknown) + ["failed"] * len(failed)
    assert (repeat.status, repeat.attempts) == ("failed", 0)
