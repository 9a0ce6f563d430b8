"""A worker starts only with its fleet's archive."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.archive.scenes import APP
from tests.support.monitoring import TURNWHEEL
from tests.support.postgres import PASSWORD
from turnwheel import ConfigurationError
from turnwheel.store.chores import do_batch
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.plumbing.local.process import free_port
from turnwheel_worker.store.archive.database import Database
from turnwheel_worker.store.archive.joining import join


def joined(fleet, url, prefix=None):
    with closing(Database(url, prefix or fleet.prefix)) as database:
        join(database, fleet.archive.link, WorkerSettings(archive_url=url).policy(replacing=True))
        return database.id


def test_workers_that_start_together_make_one_archive_and_no_other_is_taken_for_it(fleet, new_archive):
    url = fleet.environ["TURNWHEEL_ARCHIVE_URL"]
    with ThreadPoolExecutor() as threads:
        [id] = set(threads.map(lambda _: joined(fleet, url), range(4)))
    assert fleet.archive.sql("SELECT id FROM turnwheel_archive") == [(id,)]

    with closing(Database(other := new_archive(), fleet.prefix)) as database:
        with pytest.raises(ConfigurationError, match="not the archive that this fleet"):
            joined(fleet, other)
        database.open()
    with pytest.raises(ConfigurationError, match="not the archive that this fleet"):
        joined(fleet, other)
    with pytest.raises(ConfigurationError, match=f"whose prefix is {fleet.prefix}"):
        joined(fleet, url, "another")
    fleet.archive.sql("UPDATE turnwheel_schema SET version_num = '9999'")
    with pytest.raises(ConfigurationError, match="later release"):
        joined(fleet, url)


def test_another_fleets_history_is_taken_over_only_when_it_is_handed_over(fleet):
    joined(fleet, url := fleet.environ["TURNWHEEL_ARCHIVE_URL"])
    report = fleet.submit("Go.").cancel()
    link = fleet.archive.link
    while do_batch(link):
        pass
    fleet.archive.settle()
    link.command("DEL", *link.command("KEYS", f"{fleet.prefix}:*"))
    with pytest.raises(ConfigurationError, match="DELETE FROM turnwheel_archive"):
        joined(fleet, url)

    fleet.archive.sql("DELETE FROM turnwheel_archive")
    with ThreadPoolExecutor() as threads:
        assert len(set(threads.map(lambda _: joined(fleet, url), range(3)))) == 1
    link.own_errands = {"archive": fleet.archive.own.answer}
    assert list(fleet.client.turns()) == [report]


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "mysql://me:hunter2@127.0.0.1/db",
        "postgresql://me:at@hunter2@127.0.0.1/db",
        "postgresql://me:hunter2/db",
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgres://127.0.0.1:{port}/db?password=hunter2&sslmode=perhaps",
        "sqlite://",
        "sqlite:///{folder}/missing/archive.db",
        "sqlite:///{folder}/effects.jsonl",
    ],
)
def test_an_unusable_url_is_refused_by_name_and_without_its_password(fleet, url):
    fleet.effects.note("No database.")
    with pytest.raises(ConfigurationError, match="TURNWHEEL_ARCHIVE_URL") as refusal:
        joined(fleet, url.format(port=free_port(), folder=fleet.directory))
    assert "hunter2" not in str(refusal.value)


def test_a_wrong_password_stops_a_worker_although_an_outage_would_not(fleet, postgres):
    joined(fleet, url := fleet.environ["TURNWHEEL_ARCHIVE_URL"])
    environ = {"TURNWHEEL_ARCHIVE_URL": url.replace("pa55", "hunter2")}
    worker = fleet.spawn(*TURNWHEEL, "worker", APP, environ=environ)
    assert worker.wait() != 0
    assert "TURNWHEEL_ARCHIVE_URL is unusable" in worker.output
    assert not [word for word in ("hunter2", PASSWORD[:6], "Traceback") if word in worker.output]
