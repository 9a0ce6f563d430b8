"""What `turnwheel doctor` finds out about the archive. It changes nothing there."""

from collections.abc import Iterator
from contextlib import closing, suppress

from turnwheel.errors import TurnwheelError
from turnwheel.store.partition import Links
from turnwheel_worker.core.engine.archiver import database_for
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.inbound.monitoring.findings import Verdict
from turnwheel_worker.store.overview import ArchiveState, Overview

#: As in the alert.
_FAR_BEHIND = 300


def check_archive(
    links: Links, settings: WorkerSettings, *, is_worker: bool
) -> Iterator[tuple[Verdict, str]]:
    fleets: ArchiveState | None = None
    has_none = False
    with suppress(TurnwheelError):  # Another check says so.
        fleets = Overview(*links.all()).snapshot().archive
        has_none = fleets is None
    if fleets and fleets.overdue_seconds > _FAR_BEHIND:
        waiting = f"In Redis: {fleets.backlog:,}. Deletions: {fleets.erasures:,}."
        yield Verdict.WARNING, f"Archiving is {fleets.overdue_seconds:,.0f} s behind. {waiting}"

    if database := database_for(settings):
        with closing(database):
            database.id = fleets.id if fleets else None
            is_new, unsafe = database.examine(is_claiming=has_none)
        for name in unsafe:
            yield Verdict.WARNING, f"PostgreSQL has {name} off, so a crash may lose what has left Redis."
        state = "A worker will make its tables." if is_new else "It has turnwheel's tables."
        yield Verdict.OK, f"The archive at {database.location} answers. {state}"
    elif fleets:
        detail = f"The fleet's is at {fleets.location}, and TURNWHEEL_ARCHIVE_URL is not set here."
        yield Verdict.WARNING if is_worker else Verdict.SKIPPED, detail
    else:
        yield Verdict.OK, "No URL is set here, so Redis keeps everything."
