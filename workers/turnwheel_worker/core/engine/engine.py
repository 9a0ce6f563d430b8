"""One worker process's engine: starting it, running receipts on it, draining it and stopping it."""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence

from turnwheel.store.keys import NEW_TURNS_QUEUE, STEPS_QUEUE, TOOLS_QUEUE
from turnwheel.store.partition import Partitions
from turnwheel.transcript import prose
from turnwheel_worker.core.engine.agents import AgentCode
from turnwheel_worker.core.engine.archiver import database_for
from turnwheel_worker.core.engine.calls import CallRunner
from turnwheel_worker.core.engine.claims import Claim, Claims, Stopped, TaskResult
from turnwheel_worker.core.engine.commons import Commons
from turnwheel_worker.core.engine.errands import AsTask, directly
from turnwheel_worker.core.engine.hooks import entered
from turnwheel_worker.core.engine.isolation.pool import Isolation
from turnwheel_worker.core.engine.isolation.source import Source
from turnwheel_worker.core.engine.liveness.blockage import LoopWatch
from turnwheel_worker.core.engine.liveness.vitals import Vitals
from turnwheel_worker.core.engine.loop import SharedLoop
from turnwheel_worker.core.engine.partition_engine import Equipment, PartitionEngine
from turnwheel_worker.core.engine.resources import Resources
from turnwheel_worker.core.metrics import Metrics
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.outbound.providers import Providers
from turnwheel_worker.store.neighbours import Neighbours
from turnwheel_worker.tools import Tools
from turnwheel_worker.tools.builtins.images import ImageGeneration

log = logging.getLogger("turnwheel.worker")

#: How long a stopping worker waits for model responses alone. Another worker can ask for them again.
_STEP_GRACE = 5.0
#: How long work has to react to its signal once the grace is over.
_LAST_WORDS = 1.0
_BLOCKED_CLOSE = 3.0
#: For learning how many partitions a cluster has, which waits while the first is being moved.
_STARTUP_PATIENCE = 30.0


def known_queues(tools: Tools) -> list[str]:
    """Started turns go ahead of new ones, so new turns' queue is last."""
    return list(dict.fromkeys([STEPS_QUEUE, TOOLS_QUEUE, *tools.queues, NEW_TURNS_QUEUE]))


class Engine:
    """Starts when it is made. Use it in one process only."""

    def __init__(
        self,
        settings: WorkerSettings,
        source: Source,
        *,
        node: str,
        queues: list[str],
        embedded: bool = False,
        errands_as_tasks: AsTask = directly,
    ) -> None:
        """An `embedded` engine is a lone one inside a test, where no crash is real and nobody takes over."""
        self.settings = settings
        self.tools = tools = source.code.tools
        self.metrics = Metrics()
        self.claims = Claims(self._release, self._note_held, lambda: self.loop_watch.is_blocked)
        self.store = Partitions(settings, patience=_STARTUP_PATIENCE)
        partitions = self.store.all(fixing=True)
        self._closing = threading.Event()
        worker_id = f"{node}#{os.urandom(4).hex()}"
        setup = source.code.providers
        catalog = setup.catalog(settings.catalog)

        with Resources() as self._resources:
            own = self._resources
            # First, since it may fork, which is safest with no threads about.
            isolation = own.closed_at_end(Isolation(source, queues, takes_suspects=not embedded))
            vitals = own.closed_at_end(Vitals(settings, worker_id, len(partitions), witnessed=not embedded))
            self.database = database_for(settings)
            if self.database:
                own.closed_at_end(self.database)
            self.loop = own.closed_at_end(SharedLoop())
            deps = own.enter_context(entered(source.code.lifespan, self.loop))
            for images in tools.sources:
                if isinstance(images, ImageGeneration):
                    images.setup = setup
            self._open_tools(queues)
            agents = AgentCode(tools, catalog, setup.routes, self.loop, deps)
            providers = own.closed_at_end(
                Providers(os.environ, setup, stall_timeout=settings.stall_seconds, run_async=self.loop.run)
            )
            self.providers = providers.offered
            if STEPS_QUEUE in queues:
                providers.keep_signed_in()
                for problem in (*setup.missing_keys(os.environ), *setup.stray_entries(settings.catalog)):
                    log.warning("%s", problem)

            self.loop_watch: LoopWatch = own.in_background("loop-watch", LoopWatch(self.loop, self.claims))
            own.in_background("timeouts", self.claims)
            equipment = Equipment(
                worker_id=worker_id,
                settings=settings,
                code=source.code,
                known_queues=known_queues(tools),
                served_queues=queues,
                catalog=catalog,
                providers=providers,
                agents=agents,
                deps=deps,
                claims=self.claims,
                loop_watch=self.loop_watch,
                isolation=isolation,
                vitals=vitals,
                metrics=self.metrics,
                commons=Commons(),
                neighbours=Neighbours(),
                database=self.database,
                errands_as_tasks=errands_as_tasks,
                closing=self._closing,
            )
            self.partitions: list[PartitionEngine] = []
            own.callback(self._close_partitions)
            self.partitions.extend(PartitionEngine(each, equipment) for each in partitions)
            for partition in self.partitions:
                partition.start()
            self._resources = own.pop_all()

    def partition_of(self, receipt_id: str) -> PartitionEngine:
        return self.partitions[self.store.number_of_turn(receipt_id)]

    def claim_calls(self, receipt_ids: Sequence[str]) -> list[Claim]:
        """Claim calls of one partition that are about to start, in one round trip. End each with `let_go`."""
        claims = [self.claims.add(receipt_id) for receipt_id in receipt_ids]
        if claims:
            self.partition_of(receipt_ids[0]).claim_calls(claims)
        return claims

    def suits_loop(self, claim: Claim) -> bool:
        """Whether the task of this claim may be given to `loop.host`."""
        return self._calls_of(claim).suits_loop(claim)

    def run(self, receipt_id: str, *, claim: Claim | None = None) -> TaskResult:
        partition = self.partition_of(receipt_id)
        partition.wait_until_joined()
        claim = claim or self.claims.add(receipt_id)
        claim.began = True
        try:
            return partition.run(claim)
        finally:
            self.claims.leave_task(claim)

    def let_go(self, claim: Claim) -> None:
        """After the task of a claim that was made ahead of it. Celery drops a task that has been revoked."""
        try:
            if not claim.began:
                self._calls_of(claim).drop(claim)
        finally:
            self.claims.leave_task(claim)

    def drain(self, is_idle: Callable[[], bool], hurry: threading.Event) -> None:
        """Let running work finish within the grace period, or until `hurry`, and hand back the rest."""
        for partition in self.partitions:
            partition.keeper.is_stopping = True
        timeouts = (spec.timeout for spec in self.tools.specs)
        grace = self.settings.grace_seconds or max(timeouts, default=_STEP_GRACE) + _LAST_WORDS
        began = time.monotonic()
        while not is_idle() and not hurry.wait(0.02):
            waited = time.monotonic() - began
            only_steps = all(claim.is_step for claim in self.claims.live())
            if waited >= grace or (only_steps and waited >= _STEP_GRACE):
                break

        for partition in self.partitions:
            partition.link.patience = _LAST_WORDS
        for claim in self.claims.live():
            self.claims.withdraw(claim, Stopped(prose.WORKER_STOPPED, blameless=True))
        deadline = time.monotonic() + _LAST_WORDS
        while self.claims.all() and time.monotonic() < deadline:
            time.sleep(0.02)

    def close(self) -> None:
        """Leave the fleet. Claims that are still held are recovered by other workers at once."""
        self._closing.set()
        if not self.loop_watch.is_blocked:
            self._resources.close()
            return
        # The tools and the lifespan are closed on the loop, which may never run again.
        closer = threading.Thread(target=self._resources.close, name="turnwheel-close", daemon=True)
        closer.start()
        closer.join(_BLOCKED_CLOSE)

    def _close_partitions(self) -> None:
        """Side by side, since each may wait for a server that does not answer."""
        closers = [threading.Thread(target=each.close, daemon=True) for each in self.partitions[1:]]
        for closer in closers:
            closer.start()
        for first in self.partitions[:1]:
            first.close()
        for closer in closers:
            closer.join()

    def _calls_of(self, claim: Claim) -> CallRunner:
        return self.partition_of(claim.receipt_id).calls

    def _release(self, claim: Claim) -> TaskResult:
        return self._calls_of(claim).release(claim)

    def _note_held(self, claim: Claim) -> None:
        self._calls_of(claim).note_held(claim)

    def _open_tools(self, queues: list[str]) -> None:
        self.loop.run(self.tools.open(queues))
        self._resources.callback(lambda: self.loop.run(self.tools.close()))
        for problem in self.tools.problems():
            log.warning("%s", problem)
