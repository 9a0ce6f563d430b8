"""A Celery app that keeps to itself, so that a host's own app in the same process is undisturbed."""

from __future__ import annotations

import threading
from functools import cached_property
from typing import Any

from celery import Celery, states
from celery.app.utils import Settings
from celery.backends.base import DisabledBackend

from turnwheel.errors import UnavailableError
from turnwheel.plumbing.forks import reset_after_fork
from turnwheel.store.partition import Links, Partitions
from turnwheel_worker.core.celery_app.config import celery_config
from turnwheel_worker.core.celery_app.tasks import CallTask, ErrandTask, StepTask
from turnwheel_worker.core.engine.engine import Engine, known_queues
from turnwheel_worker.core.engine.isolation.source import Code, Source
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.store.grants import Member
from turnwheel_worker.store.work import WorkStore


class _OwnSettings(Settings):
    """Celery's own lets CELERY_BROKER_URL and its kin, which are the host's, override the configuration."""

    @property
    def broker_url(self) -> str:
        return str(self.first("broker_url"))

    broker_read_url = broker_write_url = broker_url

    @property
    def result_backend(self) -> None:
        return None


class NoBackend(DisabledBackend):
    """Results are on receipts. Celery's own stand-in raises when a revoke asks it for a task's state."""

    def get_state(self, task_id: str) -> str:
        return str(states.REVOKED)


class App(Celery):
    backend_cls = f"{__name__}:NoBackend"

    def __init__(
        self,
        settings: WorkerSettings,
        code: Code,
    ) -> None:
        super().__init__(
            "turnwheel",
            loader="celery.loaders.app:AppLoader",
            amqp="turnwheel_worker.core.celery_app.broker:Broker",
            events="turnwheel_worker.core.celery_app.events:Events",
            set_as_current=False,
            fixups=[],
        )
        self.tools, self.lifespan, self.around_call = code.tools, code.lifespan, code.around_call
        self.providers = code.providers
        self.source = Source(code, self)
        self.settings = settings
        #: The name of the worker in this process, once there is one.
        self.node = "turnwheel"
        self.partitions = Partitions(settings)
        self.conf.update(celery_config(settings, self.partitions, known_queues(code.tools)))
        object.__setattr__(self.conf, "__class__", _OwnSettings)
        for task in (StepTask(), CallTask()):
            # Or Celery would make one for each thread, and look it up twice for each task.
            self.register_task(task).backend = NoBackend(self)
        self._errand_task = self.register_task(ErrandTask())
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self.running_engine: Engine | None = None
        self._engine_lock = threading.Lock()
        self._stopped = False

    def set_current(self) -> None:
        """A worker would call this, and the host's `shared_task`s, sent from tools, would come to us."""

    def set_default(self) -> None:
        """As `set_current`."""

    @cached_property
    def Worker(self) -> Any:
        return self.subclass_with_self("turnwheel_worker.core.celery_app.stock:StockWorker")

    @cached_property
    def _control_links(self) -> Links:
        return Links(self.partitions, "control")

    def control_store(self, receipt_id: str) -> WorkStore:
        """For Celery's own thread, which must not wait long for Redis."""
        return WorkStore(self._control_links.of_turn(receipt_id), Member(self.node))

    @property
    def engine(self) -> Engine:
        """This process's engine, started at first use."""
        return self.running_engine or self.start_engine()

    def stop_engine(self) -> None:
        engine, self.running_engine, self._stopped = self.running_engine, None, True
        if engine:
            engine.close()

    def start_engine(self) -> Engine:
        with self._engine_lock:
            if self._stopped:
                raise UnavailableError("The worker has stopped.")
            self.running_engine = self.running_engine or Engine(
                self.settings,
                self.source,
                node=self.node,
                queues=list(self.amqp.queues.consume_from),
                errands_as_tasks=self._errand_task.run_here,
            )
            return self.running_engine
