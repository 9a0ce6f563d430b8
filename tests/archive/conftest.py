"""The archive is SQLite, or PostgreSQL with TEST_ARCHIVE=postgres, as `make test-postgres` sets.

Slow tests ask for `postgres` too, which keeps them out of `make test`.
"""

import os

import pytest

from tests.archive.scenes import APP
from tests.support.archives import fleet_with_archive
from tests.support.features import afresh
from tests.support.postgres import LocalPostgres, find_program
from tests.support.programs import lacking
from turnwheel.store.chores import do_batch
from turnwheel_worker.core.settings import WorkerSettings

USES_POSTGRES = os.environ.get("TEST_ARCHIVE") == "postgres"


@pytest.fixture(scope="session")
def postgres():
    if not USES_POSTGRES:
        pytest.skip("runs in `make test-postgres`")
    if not find_program("initdb"):
        lacking("PostgreSQL's server")
    # Only the server is ever killed here, and that loses nothing that the kernel has.
    with LocalPostgres(("-c", "fsync=off")) as server:
        yield server


@pytest.fixture(scope="session")
def new_archive(request, tmp_path_factory):
    """Gives the URL of an empty database."""
    if USES_POSTGRES:
        return request.getfixturevalue("postgres").new_database
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('archive')}/archive.db"


@pytest.fixture(scope="session")
def _office(redis_server, tmp_path_factory, new_archive):
    with fleet_with_archive(redis_server.url, tmp_path_factory.mktemp("office"), new_archive()) as fleet:
        fleet.start_workers(APP, 2 if USES_POSTGRES else 1)
        yield fleet


@pytest.fixture
def office(_office):
    """Running workers with an archive, which tests share."""
    with afresh(_office) as fleet:
        yield fleet
    assert not [worker.output for worker in fleet.workers if "Traceback" in worker.output]


@pytest.fixture
def fleet(redis_server, tmp_path, new_archive):
    """A fleet with an empty archive, and no workers yet."""
    with fleet_with_archive(redis_server.url, tmp_path, new_archive()) as fleet:
        yield fleet
        for worker in fleet.workers:
            print(f"--- {worker.pid}\n{worker.output[-6000:]}")


@pytest.fixture
def unattended(fleet):
    """A fleet that has joined its archive and has no workers, so only the test moves or erases anything."""
    archive = fleet.archive
    archive.own.join(WorkerSettings(archive_url="-").policy(replacing=True))
    while do_batch(archive.link):
        pass
    archive.link.own_errands = {"archive": archive.own.answer}
    return fleet
