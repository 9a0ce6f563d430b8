"""What the runners of one worker process share."""

from collections.abc import Callable
from dataclasses import dataclass

from turnwheel.catalog import Catalog
from turnwheel.store.link import Link
from turnwheel_worker.core.engine.commits import Committer
from turnwheel_worker.core.engine.toolsets import Toolsets
from turnwheel_worker.core.engine.vacancies import Vacancies
from turnwheel_worker.core.metrics import Metrics
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.store.work import WorkStore


@dataclass(frozen=True)
class Services:
    settings: WorkerSettings
    worker: str
    link: Link
    store: WorkStore
    committer: Committer
    vacancies: Vacancies
    catalog: Catalog
    toolsets: Toolsets
    metrics: Metrics
    #: Tells the keeper of a timer that may be due before its next heartbeat.
    expect_timer: Callable[[float], None]
