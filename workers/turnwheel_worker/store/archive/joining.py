"""Making sure, as a worker starts, that its database is the one that the fleet's history is in."""

import logging
import os
import re
import time

from turnwheel.errors import ConfigurationError
from turnwheel.store.link import Link
from turnwheel_worker.store.archive.database import SETTING, ArchiveUnavailableError, Database
from turnwheel_worker.store.scripts import worker_script

log = logging.getLogger("turnwheel.worker")

_JOIN = worker_script("archive/join", durable=True)
_TRIES, _PAUSE = 3, 0.3
#: The driver gives no code for a refused connection.
_REFUSED = re.compile(r"authentication failed|does not exist|no password|pg_hba|permission denied")


def join(database: Database, link: Link, policy: dict[str, dict[str, int]]) -> None:
    """The first worker's becomes the fleet's. One that is down where the fleet last found it stops nobody."""
    id, location, claim = (each and each.decode() for each in link.run(_JOIN, claim=os.urandom(8).hex()))
    database.id = database.id or id
    for tries_left in reversed(range(_TRIES)):
        try:
            if database.id is None:
                database.claim(claim)
            database.open()
            break
        except ArchiveUnavailableError as error:
            is_refused = _REFUSED.search(error.message)
            if location == database.location and not is_refused:
                log.warning("%s Turns go on, and Redis keeps what ends.", error)
                return
            if is_refused or not tries_left:
                raise ConfigurationError(f"{SETTING} is unusable. {error}") from None
            time.sleep(_PAUSE)
    found = link.run(_JOIN, id=database.id, location=database.location, policy=policy)[0].decode()
    if found != database.id:
        raise database.is_not_the_fleets()
