from contextlib import ExitStack, closing

import pytest

from tests.providers.conversation import Conversation
from tests.providers.synthetic import PROVIDERS
from tests.support.apps.routes import chat
from tests.support.replay import KEY, ReplayServer
from turnwheel_worker.outbound.providers import Providers, ProviderSetup


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param


@pytest.fixture
def server():
    with ReplayServer() as server:
        yield server


@pytest.fixture
def converse(server):
    """Starts conversations. The stall timeout is past pytest's own, so no test passes by reaching it."""
    with ExitStack() as stack:

        def start(*model, server=server, environ=None, providers=(), stall_timeout=3600, **descriptor):
            environ = {**server.environ, "SCRIPTED_CHAT_API_KEY": KEY, **(environ or {})}
            setup = ProviderSetup.of(
                [chat(environ.get("SCRIPTED_CHAT_BASE_URL", f"{server.url}/v1")), *providers]
            )
            providers = Providers(environ, setup, stall_timeout=stall_timeout)
            return Conversation(stack.enter_context(closing(providers)), server, *model, **descriptor)

        yield start
