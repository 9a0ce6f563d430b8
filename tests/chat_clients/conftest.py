import subprocess
from pathlib import Path

import pytest

from tests.chat_clients.pages import Page
from tests.support.chats import chat_servers
from tests.support.features import afresh, new_session
from tests.support.fleets import ROOT
from tests.support.programs import lacking, program


@pytest.fixture(scope="session")
def node():
    if not all((ROOT / "node_modules" / name).exists() for name in ("ai", "@ag-ui/client")):
        lacking("the packages of package.json")
    command = [program("node"), Path(__file__).with_name("page.mjs")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={}, **pipes) as process:
        yield process


@pytest.fixture(scope="session")
def _desk(node, redis_server, tmp_path_factory):
    with chat_servers(redis_server, tmp_path_factory) as fleet:
        yield fleet


@pytest.fixture
def desk(_desk):
    with afresh(_desk) as fleet:
        yield fleet


@pytest.fixture(params=["gateway", "backend"])
def server(request, desk):
    return desk.servers[request.param]


@pytest.fixture(params=["ai-sdk", "ag-ui"])
def protocol(request):
    return request.param


@pytest.fixture
def load(node, desk, server, protocol):
    """Opens the test's chat in a new page, as a reload does."""
    chat = new_session()

    def load(*, with_history=True, **options):
        page = Page(node, server, protocol, chat, **options)
        page.open(with_history)
        return page

    yield load
    desk.client.for_tenant("ours").delete_session(chat)
