"""Where PostgreSQL and SQLite differ: connecting, locking, and inserting many rows.

Writers share one lock, which an erasure or a migration takes for itself alone. A writer also locks each
turn or scope before it reads that from Redis. So an older copy never replaces a newer one, and none follows
an erasure.
"""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import sqlalchemy as sa

from turnwheel.plumbing.jsontext import JsonObject

Access: TypeAlias = Literal["reading", "writing", "alone"]

#: For how many seconds a frozen worker may hold its locks, and others wait for them.
_PATIENCE = 20
CONNECTIONS = 12
_ERRORS = (sa.exc.DBAPIError, sa.exc.TimeoutError)


class Sqlite:
    def __init__(self, url: sa.URL) -> None:
        if url.database in (None, "", ":memory:") or url.query or url.host:
            raise ValueError("must name a file, as in sqlite:////var/lib/turnwheel/archive.db")
        self._path = Path(url.database or "").resolve()
        self.location = str(self._path)
        self.errors: tuple[type[Exception], ...] = (*_ERRORS, sqlite3.OperationalError, OSError)
        self.engine = _engine(url.set(drivername="sqlite"), creator=self._connect)

    def _connect(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._path.touch(0o600)
        connection = sqlite3.connect(self._path, _PATIENCE, isolation_level=None, check_same_thread=False)
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
        return connection

    def begin(self, connection: sa.Connection, access: Access) -> None:
        connection.exec_driver_sql("BEGIN" if access == "reading" else "BEGIN IMMEDIATE")

    def lock(self, connection: sa.Connection, names: Sequence[str]) -> set[str]:
        return set(names)  # It has one writer at a time.

    def unsafe_settings(self, connection: sa.Connection) -> list[str]:
        return []  # They are ours.

    def insert(self, connection: sa.Connection, table: sa.Table, rows: Sequence[JsonObject]) -> None:
        connection.execute(table.insert(), rows)


class Postgres:
    #: Any number that nothing else in the database is likely to lock.
    _LOCK = 0x7475726E7768
    _LOCK_TIMED_OUT = "55P03"
    #: Compiling a query, or starting processes for it, takes longer than any of ours.
    _SETTINGS = (
        "SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{_PATIENCE}s'"
    )
    #: Or a COPY whose worker's machine is lost would keep its batch locked for hours.
    _PROBES = "SET LOCAL tcp_keepalives_idle = 10; SET LOCAL tcp_keepalives_interval = 2"
    #: What is committed leaves Redis next. Any other value of the setting is at least as safe.
    _DURABLY = (
        "SELECT set_config('synchronous_commit', 'on', true) "
        "WHERE current_setting('synchronous_commit') = 'off'"
    )
    #: The types of the schema, as COPY names them.
    _TYPES = {"BIGINT": "int8", "TIMESTAMP": "timestamptz", "BOOLEAN": "bool"}  # noqa: RUF012

    def __init__(self, url: sa.URL) -> None:
        try:
            import psycopg
        except ImportError:
            raise ValueError("names PostgreSQL, which needs turnwheel's extra `postgres` installed") from None
        self.location = f"{url.host or url.query.get('host', '')}:{url.port or 5432}/{url.database or ''}"
        self.errors: tuple[type[Exception], ...] = (*_ERRORS, psycopg.Error)
        defaults = {
            "application_name": "turnwheel",
            "client_encoding": "utf8",
            "connect_timeout": "4",
            "keepalives_idle": "10",
            "tcp_user_timeout": f"{_PATIENCE}000",
        }
        self.engine = _engine(
            url.set(drivername="postgresql+psycopg", query={**defaults, **url.query}),
            # Prepared statements would get one plan for all filters, and some poolers lose them.
            connect_args={"prepare_threshold": None},
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
        )

    def begin(self, connection: sa.Connection, access: Access) -> None:
        if access == "reading":
            connection.exec_driver_sql(
                f"{self._SETTINGS}; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
            )
            return
        take = "pg_advisory_xact_lock" if access == "alone" else "pg_advisory_xact_lock_shared"
        while True:
            try:
                connection.exec_driver_sql(
                    f"{self._SETTINGS}; {self._PROBES}; {self._DURABLY}; "
                    f"SET LOCAL lock_timeout = '{_PATIENCE}s'; SELECT {take}({self._LOCK}); "
                    "SET LOCAL lock_timeout TO DEFAULT"
                )
                return
            except sa.exc.OperationalError as error:
                if getattr(error.orig, "sqlstate", None) != self._LOCK_TIMED_OUT:
                    raise
            connection.exec_driver_sql("ROLLBACK AND CHAIN")
            self._end_frozen_holders(connection)

    def _end_frozen_holders(self, connection: sa.Connection) -> None:
        """No timeout ends a COPY that waits for its worker. Redis still has all that it was copying."""
        connection.exec_driver_sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN pg_locks USING (pid) "
            f"WHERE locktype = 'advisory' AND (classid::int8 << 32 | objid::int8) = {self._LOCK} AND granted "
            "AND datname = current_database() AND wait_event_type = 'Client' "
            f"AND state_change < clock_timestamp() - interval '{_PATIENCE}s'"
        )

    def lock(self, connection: sa.Connection, names: Sequence[str]) -> set[str]:
        query = "SELECT n FROM unnest(%s::text[]) n WHERE pg_try_advisory_xact_lock(hashtextextended(n, 0))"
        return set(connection.exec_driver_sql(query, (list(names),)).scalars())

    def unsafe_settings(self, connection: sa.Connection) -> list[str]:
        query = "SELECT name FROM pg_settings WHERE name = 'fsync' AND setting = 'off'"
        return list(connection.exec_driver_sql(query).scalars())

    def insert(self, connection: sa.Connection, table: sa.Table, rows: Sequence[JsonObject]) -> None:
        """By COPY, which takes a fraction of the CPU on both sides."""
        types = (table.c[name].type.__visit_name__ for name in rows[0])
        command = f"COPY {table.name} ({', '.join(rows[0])}) FROM STDIN (FORMAT BINARY)"
        driver: Any = connection.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(command) as copy:
            copy.set_types([self._TYPES.get(each, each.lower()) for each in types])
            for row in rows:
                copy.write_row(tuple(row.values()))


def _engine(url: sa.URL, **options: Any) -> sa.Engine:
    # Errors would otherwise quote what users said.
    return sa.create_engine(
        url, hide_parameters=True, pool_size=2, max_overflow=CONNECTIONS - 2, pool_timeout=4, **options
    )


def dialect_for(text: str, password: str | None = None) -> Sqlite | Postgres:
    """Raises `ValueError`, with the end of a sentence about the URL that shows none of it."""
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    # What follows an unescaped `@` in a password would be taken for the host, and shown in errors.
    if url.get_backend_name() in ("postgres", "postgresql") and text.count("@") <= bool(url.username):
        return Postgres(url.set(password=url.password or password))
    if url.get_backend_name() == "sqlite":
        return Sqlite(url)
    raise ValueError(
        "must be postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with the password percent-encoded, "
        "or sqlite:///PATH"
    )
