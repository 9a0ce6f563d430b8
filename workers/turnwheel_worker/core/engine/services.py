"""What the runners of one partition share."""

from collections.abc import Callable
from dataclasses import dataclass

from turnwheel.catalog import Catalog
from turnwheel.store.link import Link
from turnwheel_worker.core.engine.claims import TaskResult
from turnwheel_worker.core.engine.commits import Committer
from turnwheel_worker.core.engine.commons import Commons
from turnwheel_worker.core.engine.handovers import Handovers
from turnwheel_worker.core.engine.progress import ProgressRelay
from turnwheel_worker.core.engine.toolsets import Toolsets
from turnwheel_worker.core.metrics import Metrics
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.store.grants import NotGranted
from turnwheel_worker.store.work import WorkStore


@dataclass(frozen=True)
class Services:
    settings: WorkerSettings
    commons: Commons
    link: Link
    store: WorkStore
    committer: Committer
    progress: ProgressRelay
    handovers: Handovers
    catalog: Catalog
    toolsets: Toolsets
    metrics: Metrics
    #: Tells the keeper of a timer that may be due before its next heartbeat.
    expect_timer: Callable[[float], None]

    def put_off(self, answer: NotGranted) -> TaskResult:
        """The result of a task whose receipt is closed, is held by another, or will be sent again."""
        if answer.delay is not None:
            self.expect_timer(answer.delay)
        return TaskResult(answer.status, retried=answer.delay is not None)
