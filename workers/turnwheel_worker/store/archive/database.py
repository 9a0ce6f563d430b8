"""The archive's database: its schema, its identity and its transactions."""

import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from turnwheel.errors import ConfigurationError, UnavailableError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.store.archive.dialects import CONNECTIONS, Access, dialect_for

log = logging.getLogger("turnwheel.worker")

SETTING = "TURNWHEEL_ARCHIVE_URL"

_MIGRATIONS = Path(__file__).with_name("migrations")
_VERSION_TABLE = "turnwheel_schema"
#: A database that has not answered for so long counts as down, since a frozen one gives no error.
_SILENCE = 20.0
#: What drivers and SQLAlchemy alike call the errors of one row, which say nothing against the database.
_REFUSED_ROWS = ("DataError", "IntegrityError")


class ArchiveUnavailableError(UnavailableError):
    code = "archive_unavailable"


class Tables(NamedTuple):
    archive: sa.Table
    turns: sa.Table
    calls: sa.Table
    decisions: sa.Table
    facets: sa.Table
    scopes: sa.Table
    parts: sa.Table


class Database:
    """One for a worker, however many partitions it serves. Making it connects to nothing."""

    tables: Tables

    def __init__(self, url: str, prefix: str, password: str | None = None) -> None:
        try:
            self._dialect = dialect_for(url, password)
        except ValueError as error:
            raise ConfigurationError(f"{SETTING} {error}.") from None
        self.location = self._dialect.location
        #: What the fleet knows its archive by. A database that says otherwise is not used.
        self.id: str | None = None
        self._prefix = prefix
        self._is_open, self._opening = False, threading.Lock()
        self._answered_at: float | None = None
        #: Each partition has a writer, and callers must be able to read while all of those wait.
        self._writers = threading.Semaphore(CONNECTIONS // 2)

    @property
    def is_up(self) -> bool:
        return self._answered_at is not None and time.monotonic() - self._answered_at < _SILENCE

    def open(self) -> None:
        """Bring the schema up to date. While `id` is not set, a database without an archive is given one."""
        with self._opening:
            if self._is_open:
                return
            with self._transaction("reading") as connection:
                is_current = _version(connection) == _versions()[-1]
            with self._transaction("reading" if is_current else "alone") as connection:
                if not is_current:
                    self._migrate(connection)
                names, found = [f"turnwheel_{name}" for name in Tables._fields], sa.MetaData()
                found.reflect(connection, only=names)
                self.tables = Tables(*(found.tables[name] for name in names))
                id = self._identify(connection)
            self.id, self._is_open = id, True

    def claim(self, id: str) -> None:
        """For a fleet that has no archive yet, whose retention must not be applied to another's records."""
        with self._transaction("alone") as connection:
            if _version(connection) and self._is_ownerless(connection, id):
                self._write_identity(connection, id)

    def examine(self, *, is_claiming: bool) -> tuple[bool, list[str]]:
        """Raise what a worker would, and change nothing. Gives whether it is empty, and unsafe settings."""
        with self._transaction("reading") as connection:
            version = self._usable_version(connection)
            if version and not (is_claiming and self._is_ownerless(connection, None)):
                self._identify(connection)
            return version is None, self._dialect.unsafe_settings(connection)

    def _is_ownerless(self, connection: sa.Connection, claimant: str | None) -> bool:
        """Raises if it has another fleet's turns."""
        owner = connection.exec_driver_sql("SELECT id FROM turnwheel_archive").scalar()
        has_turns = connection.exec_driver_sql("SELECT id FROM turnwheel_turns LIMIT 1").first()
        if has_turns and owner not in (None, claimant):
            raise ConfigurationError(
                f"{SETTING} names {self.location}, which has the history of another fleet than this "
                "Redis's. If that one's Redis is lost for good, hand it over with the SQL "
                "`DELETE FROM turnwheel_archive`. This fleet's retention then applies to it.",
                code="wrong_archive",
            )
        return owner is None

    @contextmanager
    def transaction(self, access: Access) -> Iterator[sa.Connection]:
        if not self._is_open:
            self.open()
        with nullcontext() if access == "reading" else self._writers, self._transaction(access) as connection:
            if access != "reading":
                self._identify(connection)
            yield connection

    def lock(self, connection: sa.Connection, names: Sequence[str]) -> set[str]:
        """Those of the names that no other writer holds. They are this one's until its transaction ends."""
        return self._dialect.lock(connection, names)

    def insert(self, connection: sa.Connection, table: sa.Table, rows: Sequence[JsonObject]) -> None:
        """The rows have the same keys, in the same order."""
        if rows:
            self._dialect.insert(connection, table, rows)

    def close(self) -> None:
        self._dialect.engine.dispose()

    @contextmanager
    def _transaction(self, access: Access) -> Iterator[sa.Connection]:
        try:
            with self._dialect.engine.begin() as connection:
                self._dialect.begin(connection, access)
                yield connection
        except self._dialect.errors as error:
            if any(kind.__name__ in _REFUSED_ROWS for kind in type(error).__mro__):
                raise
            self._answered_at = None
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0].rstrip(".")
            raise ArchiveUnavailableError(
                f"The archive at {self.location} cannot be used: {cause}."
            ) from None
        self._answered_at = time.monotonic()

    def _usable_version(self, connection: sa.Connection) -> str | None:
        version = _version(connection)
        if version is None and self.id:
            raise self.is_not_the_fleets()
        if version not in (None, *_versions()):
            raise ConfigurationError(f"{SETTING} names an archive of a later release. Upgrade turnwheel.")
        return version

    def _migrate(self, connection: sa.Connection) -> None:
        logging.getLogger("alembic").setLevel(logging.WARNING)
        from alembic import command, config

        version = self._usable_version(connection)
        settings = config.Config(attributes={"connection": connection, "version_table": _VERSION_TABLE})
        settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        command.upgrade(settings, "head")
        log.info("The archive at %s has been given this release's tables.", self.location)
        if version is None:
            self._write_identity(connection, os.urandom(8).hex())

    def _write_identity(self, connection: sa.Connection, id: str) -> None:
        statement = sa.text("INSERT INTO turnwheel_archive VALUES (:id, :prefix)")
        connection.execute(statement, {"id": id, "prefix": self._prefix})

    def _identify(self, connection: sa.Connection) -> str:
        found = connection.exec_driver_sql("SELECT id, prefix FROM turnwheel_archive").first()
        id, prefix = found or ("", self._prefix)
        if prefix != self._prefix:
            raise ConfigurationError(
                f"{SETTING} names the archive of the fleet whose prefix is {prefix}. Give each its own."
            )
        if not id or self.id not in (None, id):
            raise self.is_not_the_fleets()
        return str(id)

    def is_not_the_fleets(self) -> ConfigurationError:
        self._answered_at = None
        return ConfigurationError(
            f"{SETTING} names {self.location}, which is not the archive that this fleet's history is in. "
            "Name that one, or a restored backup of it.",
            code="wrong_archive",
        )


def _versions() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))


def _version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(_VERSION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {_VERSION_TABLE}").scalar()
