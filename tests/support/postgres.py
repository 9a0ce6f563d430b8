"""A PostgreSQL server of our own, on loopback, with its stock durability."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from glob import glob
from pathlib import Path
from urllib.parse import quote

import psutil
import psycopg

from turnwheel_worker.plumbing.local.process import Child, free_port

PASSWORD = "s3cret/pa55"


def find_program(name):
    """Debian keeps the server's programs off PATH."""
    return shutil.which(name, path=os.pathsep.join([*glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]]))


class LocalPostgres:
    """`options` are more arguments for the server. Leaving a `with` removes its data."""

    def __init__(self, options=(), password=PASSWORD):
        self.password = password
        # Not one of pytest's folders, which only their owner may enter.
        self.directory = Path(tempfile.mkdtemp(prefix="turnwheel-postgres-"))
        self.port = free_port()
        self.process = None
        self._options = options
        self._data = self.directory / "data"
        self._as_owner = ()
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self.directory, "nobody")
            self._as_owner = ("setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups")

    def url(self, database="postgres"):
        return f"postgresql://turnwheel:{quote(self.password, safe='')}@127.0.0.1:{self.port}/{database}"

    def new_database(self, name=None):
        """Gives its URL."""
        name = name or f"archive_{os.urandom(4).hex()}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        """Also starts it again, on the same port and data, after `stop` or `kill`."""
        if not self._data.exists():
            self._initialise()
        command = (find_program("postgres"), "-D", str(self._data), "-h", "127.0.0.1", "-p", str(self.port))
        log = self.directory / "postgres.log"
        process = Child((*self._as_owner, *command, "-k", "", *self._options), log, cwd=self.directory)
        self.process = process
        process.wait_until(lambda: "ready to accept connections" in process.output, "PostgreSQL to start")
        return self

    def stop(self):
        if self.process and self.process.exit_code is None:
            self.process.signal(signal.SIGINT)
            self.process.wait()

    def kill(self):
        """The server and all its backends, at once."""
        self.process.signal(signal.SIGSTOP)
        backends = psutil.Process(self.process.pid).children()
        for backend in backends:
            with suppress(psutil.NoSuchProcess):
                backend.kill()
        self.process.kill()
        psutil.wait_procs(backends, timeout=5)
        (self._data / "postmaster.pid").unlink(missing_ok=True)

    def _initialise(self):
        (secret := self.directory / "password").write_text(self.password)
        secret.chmod(0o644)
        options = ("--username=turnwheel", f"--pwfile={secret}", "--auth=scram-sha-256", "--no-sync")
        command = (*self._as_owner, find_program("initdb"), *options, "--locale=C", "-E", "UTF8", self._data)
        subprocess.run(command, check=True, capture_output=True, cwd=self.directory)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory)
