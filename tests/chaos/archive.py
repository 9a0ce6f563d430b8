"""The run's PostgreSQL, and the faults that hit it and the workers that write to it."""

import time
from contextlib import contextmanager, suppress

import psutil
import psycopg

from tests.chaos.stores import LONGEST_REPAIR, keep_log
from tests.support.postgres import LocalPostgres
from turnwheel_worker.plumbing.local.process import until

_AFTER_SECONDS = 1
#: Short, since a worker that waits behind another's erasure is caught only by a new try.
_CATCHING_SECONDS = 2
_WAITING = "SELECT client_port FROM pg_stat_activity WHERE wait_event = 'relation'"
_CUT = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'turnwheel'"


class Archive:
    def __init__(self, directory, stack):
        self._directory = directory
        self._server = stack.enter_context(LocalPostgres())
        stack.callback(lambda: keep_log(self._server.process, directory))
        self._url = self._server.new_database()
        self.environ = {
            "TURNWHEEL_ARCHIVE_URL": self._url,
            "TURNWHEEL_ARCHIVE_AFTER_SECONDS": str(_AFTER_SECONDS),
        }

    def kill(self, chance):
        self._server.kill()
        keep_log(self._server.process, self._directory)
        time.sleep(chance.uniform(0, 4))
        self._server.start()
        return 1

    def cut_connections(self, chance):
        with psycopg.connect(self._url) as connection:
            return len(connection.execute(_CUT).fetchall())

    @contextmanager
    def catching(self, worker):
        """Holds all writers up in mid-batch. Says whether this worker is among them, within a few seconds."""

        def is_held():
            time.sleep(0.1)
            connection.execute("SELECT pg_stat_clear_snapshot()")
            waiting = {port for (port,) in connection.execute(_WAITING)}
            return any(each.laddr.port in waiting for each in psutil.Process(worker.pid).net_connections())

        with psycopg.connect(self._url) as connection:
            connection.execute(f"SET lock_timeout = '{LONGEST_REPAIR}s'")
            connection.execute("LOCK TABLE turnwheel_parts IN EXCLUSIVE MODE")
            is_caught = False
            with suppress(TimeoutError):
                is_caught = until(is_held, _CATCHING_SECONDS)
            yield is_caught
