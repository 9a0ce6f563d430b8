"""PostgreSQL with its stock durability, for the peers that keep their state there."""

import os
import shutil

from benchmarks.rig import Rig
from turnwheel_worker.plumbing.local.process import Child, free_port


def start_postgres(rig: Rig) -> Child:
    """Sets `BENCH_POSTGRES` in the rig's environment."""
    data, port, as_user = rig.directory / "postgres", free_port(), ()
    data.mkdir(mode=0o700)
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        rig.directory.chmod(0o711)
        shutil.chown(data, "nobody")
        as_user = ("setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups")
    initdb = rig.spawn(
        *as_user, "initdb", "--pgdata", data, "--username", "bench", "--auth", "trust", "-E", "UTF8"
    )
    assert initdb.wait(120) == 0, initdb.output
    rig.environ["BENCH_POSTGRES"] = f"postgresql://bench@127.0.0.1:{port}/postgres"
    return rig.spawn(
        *as_user, "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", ready="ready to accept"
    )
