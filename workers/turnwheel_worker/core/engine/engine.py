"""One worker process's engine: starting it, running receipts on it, draining it and stopping it."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Protocol, TypeVar

from turnwheel.catalog import published
from turnwheel.client.inbox import Inbox
from turnwheel.errors import TurnwheelError
from turnwheel.store.keys import NEW_TURNS_QUEUE, STEPS_QUEUE, TOOLS_QUEUE
from turnwheel.store.partition import Partition
from turnwheel.transcript import prose
from turnwheel_worker.core.engine.agents import AgentCode
from turnwheel_worker.core.engine.calls import CallRunner
from turnwheel_worker.core.engine.cells import CellRunner
from turnwheel_worker.core.engine.claims import Claim, Claims, Stopped, TaskResult
from turnwheel_worker.core.engine.commits import Committer
from turnwheel_worker.core.engine.deltas import DeltaFlusher
from turnwheel_worker.core.engine.errands import AsTask, ErrandDesk, directly
from turnwheel_worker.core.engine.handovers import Handovers
from turnwheel_worker.core.engine.hooks import entered
from turnwheel_worker.core.engine.housekeeper import Housekeeper
from turnwheel_worker.core.engine.isolation.pool import Isolation
from turnwheel_worker.core.engine.isolation.source import Source
from turnwheel_worker.core.engine.janitor import Janitor
from turnwheel_worker.core.engine.keeper import Keeper
from turnwheel_worker.core.engine.liveness.blockage import LoopWatch
from turnwheel_worker.core.engine.liveness.vitals import Vitals
from turnwheel_worker.core.engine.loop import SharedLoop
from turnwheel_worker.core.engine.progress import ProgressRelay
from turnwheel_worker.core.engine.services import Services
from turnwheel_worker.core.engine.steps import StepRunner
from turnwheel_worker.core.engine.toolsets import Toolsets
from turnwheel_worker.core.engine.upgrading import upgrade_store
from turnwheel_worker.core.metrics import Metrics
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.outbound.providers import Providers
from turnwheel_worker.outbound.webhooks import webhooks_running
from turnwheel_worker.store.grants import Member
from turnwheel_worker.store.upgrade import Upgrade
from turnwheel_worker.store.work import WorkStore
from turnwheel_worker.tools import Tools
from turnwheel_worker.tools.builtins.images import ImageGeneration

log = logging.getLogger("turnwheel.worker")

_CONNECTIONS = 16
#: How long a stopping worker waits for model responses alone. Another worker can ask for them again.
_STEP_GRACE = 5.0
#: How long work has to react to its signal once the grace is over.
_LAST_WORDS = 1.0
_BLOCKED_CLOSE = 3.0
_UPGRADE_PAUSE = 5.0


class _Closable(Protocol):
    def close(self) -> None: ...


class _Service(_Closable, Protocol):
    def run(self) -> None: ...


C = TypeVar("C", bound=_Closable)
S = TypeVar("S", bound=_Service)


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
        self.handovers = Handovers(self.claims)
        self.partition = Partition(settings)
        self._queues = queues
        self._around_call = source.code.around_call
        self._joined, self._closing = threading.Event(), threading.Event()
        member = Member(f"{node}#{os.urandom(4).hex()}")
        setup = source.code.providers
        catalog = setup.catalog(settings.catalog)

        with ExitStack() as self._resources:
            # First, since it may fork, which is safest with no threads about.
            self._isolation = self._closed_at_end(Isolation(source, queues, takes_suspects=not embedded))
            self._vitals = self._closed_at_end(Vitals(settings, member.id, witnessed=not embedded))
            self.link = self._closed_at_end(
                self.partition.link("worker", size=_CONNECTIONS, patience=math.inf)
            )
            impatient = self._closed_at_end(self.partition.link("worker", size=_CONNECTIONS))
            store, self._impatient_store = WorkStore(self.link, member), WorkStore(impatient, member)
            self.loop = self._closed_at_end(SharedLoop())
            self._deps = self._resources.enter_context(entered(source.code.lifespan, self.loop))
            for images in tools.sources:
                if isinstance(images, ImageGeneration):
                    images.setup = setup
            self._open_tools(queues)
            agents = AgentCode(tools, catalog, setup.routes, self.loop, self._deps)
            providers = self._closed_at_end(
                Providers(os.environ, setup, stall_timeout=settings.stall_seconds, run_async=self.loop.run)
            )
            self.providers = providers.offered
            if STEPS_QUEUE in queues:
                providers.keep_signed_in()
                for problem in (*setup.missing_keys(os.environ), *setup.stray_entries(settings.catalog)):
                    log.warning("%s", problem)

            self.loop_watch: LoopWatch = self._in_background("loop-watch", LoopWatch(self.loop, self.claims))
            self._in_background("timeouts", self.claims)
            flusher = self._in_background("deltas", DeltaFlusher(self._impatient_store, Inbox(impatient)))
            committer = self._in_background(
                "commits", Committer(store, self.claims, self.handovers, self.loop)
            )
            #: The function for each kind of errand that this worker can do.
            self._errands: dict[str, Callable[..., Any]] = {}
            self._desk = ErrandDesk(self.partition, member.id, self._errands, errands_as_tasks)
            toolsets = Toolsets(
                tools,
                store,
                queues,
                self.providers,
                asks_for_keys=setup.credentials is not None,
                errands=self._errands,
                publications=published.documents(catalog, self.providers),
            )
            self.keeper = self._closed_at_end(
                Keeper(
                    settings,
                    self.partition,
                    member,
                    self.claims,
                    toolsets,
                    self._vitals,
                    known_queues(tools),
                    queues,
                )
            )
            self._services = Services(
                settings=settings,
                link=self.link,
                store=store,
                committer=committer,
                progress=self._in_background("progress", ProgressRelay(self._impatient_store)),
                handovers=self.handovers,
                catalog=catalog,
                toolsets=toolsets,
                metrics=self.metrics,
                expect_timer=self.keeper.expect_timer,
            )
            self._steps = StepRunner(self._services, providers, flusher, agents)
            self.handovers.known_until = self._steps.known_until
            # Impatient, so that after an outage it starts over, and gives old workers time to reconnect.
            self._upgrade = Upgrade(impatient)
            if self._upgrade.is_needed():
                threading.Thread(target=self._upgrade_and_join, name="turnwheel-upgrade", daemon=True).start()
            else:
                self._join_fleet()
            self._resources = self._resources.pop_all()

    @property
    def takes_work(self) -> bool:
        return self._joined.is_set() and self.keeper.is_member

    def claim_calls(self, receipt_ids: Sequence[str]) -> list[Claim]:
        """Claim calls that are about to start, in one round trip. End each with `let_go`."""
        claims = [self.claims.add(receipt_id) for receipt_id in receipt_ids]
        # If Redis is away, each task asks again with the same token, and waits for it on its own thread.
        with suppress(TurnwheelError):
            answers = self._impatient_store.claim_calls(claims) if claims else ()
            for claim, answer in zip(claims, answers, strict=True):
                claim.answered_early(answer)
        return claims

    def suits_loop(self, claim: Claim) -> bool:
        """Whether the task of this claim may be given to `loop.host`."""
        return self._calls.suits_loop(claim)

    def run(self, receipt_id: str, *, claim: Claim | None = None) -> TaskResult:
        if not self._joined.is_set():  # A stock worker pops what the migration sends.
            self._joined.wait()
        claim = claim or self.claims.add(receipt_id)
        claim.began = True
        try:
            result = self._steps.run(claim) if claim.is_step else self._calls.run(claim)
            return result or self._release(claim)
        finally:
            self.claims.leave_task(claim)

    def let_go(self, claim: Claim) -> None:
        """After the task of a claim that was made ahead of it. Celery drops a task that has been revoked."""
        try:
            if not claim.began:
                self._calls.drop(claim)
        finally:
            self.claims.leave_task(claim)

    def drain(self, is_idle: Callable[[], bool], hurry: threading.Event) -> None:
        """Let running work finish within the grace period, or until `hurry`, and hand back the rest."""
        self.keeper.is_stopping = True
        timeouts = (spec.timeout for spec in self.tools.specs)
        grace = self.settings.grace_seconds or max(timeouts, default=_STEP_GRACE) + _LAST_WORDS
        began = time.monotonic()
        while not is_idle() and not hurry.wait(0.02):
            waited = time.monotonic() - began
            only_steps = all(claim.is_step for claim in self.claims.live())
            if waited >= grace or (only_steps and waited >= _STEP_GRACE):
                break

        self.link.patience = _LAST_WORDS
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

    def _release(self, claim: Claim) -> TaskResult:
        return self._calls.release(claim)

    def _note_held(self, claim: Claim) -> None:
        self._calls.note_held(claim)

    def _open_tools(self, queues: list[str]) -> None:
        self.loop.run(self.tools.open(queues))
        self._resources.callback(lambda: self.loop.run(self.tools.close()))
        for problem in self.tools.problems():
            log.warning("%s", problem)

    def _upgrade_and_join(self) -> None:
        """In the background: a worker that is not ready would hold up the rollout that it waits for."""
        while not self._joined.is_set():
            try:
                if not upgrade_store(self._upgrade, self._closing):
                    return
                self._join_fleet()
            except TurnwheelError as error:
                log.error("The store was not upgraded: %s Retrying.", error)
                if self._closing.wait(_UPGRADE_PAUSE):
                    return

    def _join_fleet(self) -> None:
        settings, tools, services = self.settings, self.tools, self._services
        self._resources.enter_context(webhooks_running(settings))
        store_id = self.keeper.start()
        sources, retention = tools.sources_for(self._queues), settings.turn_retention_seconds
        self._in_background("janitor", Janitor(sources, self.keeper.membership, store_id, retention))
        self._in_background("housekeeper", Housekeeper(self.partition.link("housekeeper")))
        self._in_background("errands", self._desk)
        self._calls = CallRunner(
            services,
            tools,
            CellRunner(services),
            self.loop_watch,
            self._isolation,
            self._vitals,
            self._around_call,
            self._deps,
            store_id,
        )
        self._joined.set()

    def _closed_at_end(self, resource: C) -> C:
        self._resources.callback(resource.close)
        return resource

    def _in_background(self, name: str, service: S) -> S:
        threading.Thread(target=service.run, name=f"turnwheel-{name}", daemon=True).start()
        return self._closed_at_end(service)
