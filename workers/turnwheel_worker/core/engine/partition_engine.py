"""The part of an engine that serves one partition. It waits on no other partition's links or threads."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from turnwheel.catalog import Catalog, published
from turnwheel.client.inbox import Inbox
from turnwheel.errors import TurnwheelError, UnavailableError
from turnwheel.store import archived
from turnwheel.store.keys import partition_in
from turnwheel.store.partition import Partition
from turnwheel.store.requests import MODEL_REQUEST
from turnwheel.store.turns import TurnStore
from turnwheel_worker.core.engine.agents import AgentCode
from turnwheel_worker.core.engine.archiver import Archiver
from turnwheel_worker.core.engine.calls import CallRunner
from turnwheel_worker.core.engine.cells import CellRunner
from turnwheel_worker.core.engine.claims import Claim, Claims, TaskResult
from turnwheel_worker.core.engine.commits import Committer
from turnwheel_worker.core.engine.commons import Commons
from turnwheel_worker.core.engine.deltas import DeltaFlusher
from turnwheel_worker.core.engine.errands import AsTask, ErrandDesk
from turnwheel_worker.core.engine.handovers import Handovers
from turnwheel_worker.core.engine.housekeeper import Housekeeper
from turnwheel_worker.core.engine.isolation.pool import Isolation
from turnwheel_worker.core.engine.isolation.source import Code
from turnwheel_worker.core.engine.janitor import Janitor
from turnwheel_worker.core.engine.keeper import Keeper
from turnwheel_worker.core.engine.liveness.blockage import LoopWatch
from turnwheel_worker.core.engine.liveness.vitals import Vitals
from turnwheel_worker.core.engine.model_requests import ModelRequests
from turnwheel_worker.core.engine.progress import ProgressRelay
from turnwheel_worker.core.engine.resources import Resources
from turnwheel_worker.core.engine.services import Services
from turnwheel_worker.core.engine.steps import StepRunner
from turnwheel_worker.core.engine.toolsets import Toolsets
from turnwheel_worker.core.engine.upgrading import upgrade_store
from turnwheel_worker.core.metrics import Metrics
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.outbound.providers import Providers
from turnwheel_worker.outbound.webhooks import webhooks_running
from turnwheel_worker.store.grants import Member
from turnwheel_worker.store.neighbours import Neighbours
from turnwheel_worker.store.upgrade import Upgrade
from turnwheel_worker.store.work import WorkStore

if TYPE_CHECKING:
    from turnwheel_worker.store.archive.database import Database

log = logging.getLogger("turnwheel.worker")

_CONNECTIONS = 16
_UPGRADE_PAUSE = 5.0
_JOIN_PAUSE = 0.5
#: Two heartbeats.
_STALLED_AFTER = 1.0


@dataclass(frozen=True)
class Equipment:
    """What a worker has once, for all its partitions."""

    worker_id: str
    settings: WorkerSettings
    code: Code
    known_queues: list[str]
    served_queues: list[str]
    catalog: Catalog
    providers: Providers
    agents: AgentCode
    deps: Any
    claims: Claims
    loop_watch: LoopWatch
    isolation: Isolation
    vitals: Vitals
    metrics: Metrics
    commons: Commons
    neighbours: Neighbours
    database: "Database | None"
    errands_as_tasks: AsTask
    closing: threading.Event


class PartitionEngine:
    """Takes no work until `start`."""

    calls: CallRunner

    def __init__(self, partition: Partition, worker: Equipment) -> None:
        self.partition = partition
        #: Whether the store has no other partition.
        self.is_alone = partition.keys.count in (None, 1)
        self.handovers = Handovers(worker.claims)
        self._worker = worker
        self._joined = threading.Event()
        member, tools = Member(worker.worker_id), worker.code.tools

        with Resources() as own:
            self.link = own.closed_at_end(partition.link("worker", size=_CONNECTIONS, patience=math.inf))
            impatient = own.closed_at_end(partition.link("worker", size=_CONNECTIONS))
            store, self._impatient_store = WorkStore(self.link, member), WorkStore(impatient, member)
            flusher = own.in_background("deltas", DeltaFlusher(self._impatient_store, Inbox(impatient)))
            committer = Committer(store, worker.claims, self.handovers, worker.loop_watch.loop)
            own.in_background("commits", committer)
            #: The function for each kind of errand that this worker can do.
            self._errands: dict[str, Callable[..., Any]] = {}
            self.link.own_errands = impatient.own_errands = self._errands
            self._archiver = worker.database and Archiver(worker.database, partition, worker.settings)
            if self._archiver:
                self._errands[archived.ERRAND] = own.closed_at_end(self._archiver).archive.answer
            self._desk = ErrandDesk(partition, member.id, self._errands, worker.errands_as_tasks)
            toolsets = Toolsets(
                tools,
                store,
                worker.served_queues,
                worker.providers.offered,
                asks_for_keys=worker.code.providers.credentials is not None,
                errands=self._errands,
                publications=published.documents(worker.catalog, worker.providers.offered),
            )
            routes = worker.providers.routes
            requests = ModelRequests(partial(TurnStore, impatient), worker.catalog, routes, toolsets)
            self._errands |= {MODEL_REQUEST + name: requests.rebuild for name in routes}
            self.keeper = own.closed_at_end(
                Keeper(
                    worker.settings,
                    partition,
                    member,
                    worker.claims,
                    toolsets,
                    worker.vitals,
                    worker.known_queues,
                    worker.served_queues,
                    self._holds,
                )
            )
            self._services = Services(
                settings=worker.settings,
                commons=worker.commons,
                link=self.link,
                store=store,
                committer=committer,
                progress=own.in_background("progress", ProgressRelay(self._impatient_store)),
                handovers=self.handovers,
                catalog=worker.catalog,
                toolsets=toolsets,
                metrics=worker.metrics,
                expect_timer=self.keeper.expect_timer,
            )
            self._steps = StepRunner(self._services, worker.providers, flusher, worker.agents)
            self.handovers.known_until = self._steps.known_until
            # Impatient, so that after an outage it starts over, and gives old workers time to reconnect.
            self._upgrade = Upgrade(impatient)
            self._resources = own.pop_all()

    def start(self) -> None:
        if self.partition.address.cluster:  # No cluster has ever held an older format.
            try:
                self._join_fleet()
            except UnavailableError as error:
                log.warning("%s This worker will serve it when it is back.", error)
                threading.Thread(target=self._keep_joining, name="turnwheel-join", daemon=True).start()
        elif self._upgrade.is_needed():
            threading.Thread(target=self._upgrade_and_join, name="turnwheel-upgrade", daemon=True).start()
        else:
            self._join_fleet()

    def close(self) -> None:
        self._resources.close()

    @property
    def takes_work(self) -> bool:
        return self._joined.is_set() and self.keeper.is_member

    @property
    def is_stalled(self) -> bool:
        """Whether it does not answer, while there are others that could use the worker's slots."""
        return not self.is_alone and time.monotonic() - self.keeper.heard_at > _STALLED_AFTER

    def claim_calls(self, claims: Sequence[Claim]) -> None:
        # If Redis is away, each task asks again with the same token, and waits for it on its own thread.
        with suppress(TurnwheelError):
            for claim, answer in zip(claims, self._impatient_store.claim_calls(claims), strict=True):
                claim.answered_early(answer)

    def wait_until_joined(self) -> None:
        if not self._joined.is_set():  # A stock worker pops what the migration sends.
            self._joined.wait()

    def run(self, claim: Claim) -> TaskResult:
        result = self._steps.run(claim) if claim.is_step else self.calls.run(claim)
        return result or self.calls.release(claim)

    def _holds(self, claim: Claim) -> bool:
        return self.is_alone or partition_in(claim.receipt_id) == self.partition.number

    def _keep_joining(self) -> None:
        while not self._joined.is_set() and not self._worker.closing.wait(_JOIN_PAUSE):
            try:
                self._join_fleet()
            except TurnwheelError as error:
                if not error.retryable:
                    log.error("Partition %d was not joined: %s Retrying.", self.partition.number, error)

    def _upgrade_and_join(self) -> None:
        """In the background: a worker that is not ready would hold up the rollout that it waits for."""
        while not self._joined.is_set():
            try:
                if not upgrade_store(self._upgrade, self._worker.closing):
                    return
                self._join_fleet()
            except TurnwheelError as error:
                log.error("The store was not upgraded: %s Retrying.", error)
                if self._worker.closing.wait(_UPGRADE_PAUSE):
                    return

    def _join_fleet(self) -> None:
        worker, own, tools = self._worker, self._resources, self._worker.code.tools
        if self._archiver:
            self._archiver.join()
        with ExitStack() as if_joined:
            if_joined.enter_context(webhooks_running(self.partition))
            store_id = self.keeper.start()
            own.push(if_joined.pop_all())
        sources, retention = tools.sources_for(worker.served_queues), worker.settings.turn_retention_seconds
        own.in_background("janitor", Janitor(sources, self.keeper.membership, store_id, retention))
        neighbours = None if self.is_alone else worker.neighbours
        own.in_background("housekeeper", Housekeeper(self.partition.link("housekeeper"), neighbours))
        own.in_background("errands", self._desk)
        if self._archiver:
            own.in_background("archiver", self._archiver)
        self.calls = CallRunner(
            self._services,
            tools,
            CellRunner(self._services),
            worker.loop_watch,
            worker.isolation,
            worker.vitals,
            worker.code.around_call,
            worker.deps,
            store_id,
        )
        self._joined.set()
