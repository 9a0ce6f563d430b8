"""The `turnwheel` fixture. pytest loads this in every run, so the fixtures import what they need."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from turnwheel_worker.testing.kit import Kit

_LOG_TAIL = 20_000
_DEBUGGING = pytest.StashKey[bool]()


def pytest_enter_pdb(config: pytest.Config) -> None:
    config.stash[_DEBUGGING] = True


@pytest.fixture(scope="session")
def turnwheel_redis_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """A Redis for the whole session. Override this fixture to use a server of your own."""
    from turnwheel_worker.plumbing.local.redis import start_redis

    with start_redis(tmp_path_factory.mktemp("turnwheel-redis")) as server:
        yield server.url


@pytest.fixture
def turnwheel(
    request: pytest.FixtureRequest, turnwheel_redis_url: str, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Kit]:
    """Run your tools through real turns, with a scripted model and no provider key."""
    from turnwheel_worker.testing.kit import Kit

    directory = tmp_path_factory.mktemp("turnwheel")
    with Kit(turnwheel_redis_url, directory, lambda: _DEBUGGING in request.config.stash) as kit:
        yield kit
        for worker in kit.fleet.workers:
            # pytest shows these only if the test fails.
            request.node.add_report_section("teardown", f"worker {worker.pid}", worker.output[-_LOG_TAIL:])
