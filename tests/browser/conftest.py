import pytest
from playwright.sync_api import expect

from tests.support.browsers import DESK, WIDE, chromium, find_chromium, sign_in
from tests.support.fleets import ROOT, make_fleet
from tests.support.gateways import Gateway
from tests.support.programs import lacking

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def browser():
    if not find_chromium():
        lacking("chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def axe():
    source = ROOT / "node_modules/axe-core/axe.min.js"
    if not source.exists():
        lacking("axe-core, which `npm install` brings")
    return source.read_text()


@pytest.fixture(scope="session")
def gateway(browser, redis_server, tmp_path_factory):
    with make_fleet(redis_server.url, tmp_path_factory.mktemp("desk")) as fleet:
        with Gateway(fleet, environ={"TURNWHEEL_FLOWER_URL": "http://flower.example"}) as gateway:
            fleet.start_worker(DESK)
            yield gateway
        assert "Traceback" not in gateway.process.output


@pytest.fixture
def desk(gateway):
    yield gateway.fleet
    for tenant in ("ours", "theirs"):
        gateway.fleet.client.delete_tenant(tenant)
    gateway.fleet.effects.clear()


@pytest.fixture
def visit(browser, gateway):
    """Gives a page that is signed in. A script's error, a breach of the policy or a foreign request fails."""
    pages, troubles = [], []

    def visit(token, name="", **options):
        pages.append(page := browser.new_page(base_url=gateway.url, viewport=WIDE, **options))
        page.on("pageerror", troubles.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and troubles.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(gateway.url) or troubles.append(sent.url))
        sign_in(page, token, name)
        return page

    yield visit
    for page in pages:
        page.close()
    assert troubles == []
