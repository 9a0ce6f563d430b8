"""Fleets with an archive, in which a test says when things are archived."""

from contextlib import closing, contextmanager, suppress
from functools import cached_property

import sqlalchemy as sa

from tests.support.fleets import make_fleet
from turnwheel import UnavailableError
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.store.archive.archive import Archive
from turnwheel_worker.store.archive.database import Database


@contextmanager
def fleet_with_archive(redis_url, directory, archive_url):
    """It has no workers yet. `fleet.archive` is an `ArchiveView`."""
    with make_fleet(redis_url, directory) as fleet, closing(ArchiveView(fleet, archive_url)) as fleet.archive:
        fleet.environ["TURNWHEEL_ARCHIVE_URL"] = archive_url
        yield fleet


class ArchiveView:
    def __init__(self, fleet, url):
        self._fleet = fleet
        self.database = Database(url, fleet.prefix)
        self._engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), pool_pre_ping=True)

    @property
    def link(self):
        return self._fleet.client._core.link

    @cached_property
    def own(self):
        """The archive as a worker has it."""
        return Archive(self.database, self.link)

    def sql(self, statement, **parameters):
        with self._engine.begin() as connection:
            result = connection.execute(sa.text(statement), parameters)
            return [tuple(row) for row in result] if result.returns_rows else None

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM turnwheel_{table}")[0][0]

    def waiting(self):
        """What is at rest, and still in Redis."""
        return [subject.decode() for subject in self.link.command("ZRANGE", self.link.keys.archivable, 0, -1)]

    def make_due(self, *subjects):
        """As if these, such as "turn ID", or else all that wait, had been at rest for long."""
        for subject in subjects or self.waiting():
            score = self.link.command("ZSCORE", self.link.keys.archivable, subject)
            if score and b"." not in score:  # Or it is being copied.
                self.link.command("ZADD", self.link.keys.archivable, "XX", 1, subject)

    def settle(self, *subjects):
        """Have them archived now."""

        def are_gone():
            self.make_due(*subjects)
            with suppress(UnavailableError):  # Workers would too, but they look only now and then.
                self.own.mover.move_some()
            return not set(self.waiting()) & set(subjects or self.waiting())

        try:
            until(are_gone, 10, "the archive to catch up")
        except TimeoutError as error:
            error.add_note(str(self.link.command("ZRANGE", self.link.keys.archivable, 0, 9, "WITHSCORES")))
            raise

    def keys_with(self, *texts):
        """The fleet's keys that have any of these in their names, each as the word for its kind."""
        start = self.link.keys.partition
        names = (
            name.decode().removeprefix(start) for name in self.link.command("KEYS", f"{self._fleet.prefix}:*")
        )
        return sorted(name.partition(":")[0] for name in names if any(text in name for text in texts))

    def close(self):
        self._engine.dispose()
        self.database.close()
