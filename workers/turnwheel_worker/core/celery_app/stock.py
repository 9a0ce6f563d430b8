"""What `celery -A module worker` runs: Celery's own worker and pools, with the engine started around them."""

import logging
import os
import signal
import threading
from typing import Any

from celery import _state, signals
from celery.apps.worker import Worker
from celery.concurrency.prefork import TaskPool as PreforkPool
from celery.platforms import EX_FAILURE

from turnwheel.errors import TurnwheelError
from turnwheel.store.partition import Partitions
from turnwheel_worker.core.celery_app.feeder import feed
from turnwheel_worker.core.celery_app.relay import Relay
from turnwheel_worker.store.safety import check_servers

log = logging.getLogger("turnwheel.worker")

_STARTUP_PATIENCE = 3.0
#: Long enough for a failover, since every primary must be checked.
_CLUSTER_PATIENCE = 30.0
_CANNOT_START = "The worker cannot start: %s"


class StockWorker(Worker):
    def on_before_init(self, **kwargs: Any) -> None:
        self._hosts_default_app = _state.default_app
        self._stopped = threading.Event()
        super().on_before_init(**kwargs)

    def start(self) -> None:
        try:
            self.serve()
        except TurnwheelError as error:
            log.critical(_CANNOT_START, error)
            self.exitcode = EX_FAILURE

    def serve(self) -> None:
        """Run until told to stop. Raises `TurnwheelError` if the worker must not start."""
        app = self.app
        app.node = self.hostname
        self._give_back_default_app()
        disposable, replicas = app.settings.redis_disposable, app.settings.redis_replicas
        patience = _CLUSTER_PATIENCE if app.partitions.address.cluster else _STARTUP_PATIENCE
        partitions = Partitions(app.settings, patience=patience)
        self._partitions = partitions.all(fixing=True)
        for warning in check_servers(partitions, disposable=disposable, replicas=replicas, patience=patience):
            log.warning("%s", warning)
        try:
            if issubclass(self.pool_cls, PreforkPool):
                # Each child owns its claims and its heartbeat.
                signals.worker_process_init.connect(self._start_child, weak=False)
                signals.worker_process_shutdown.connect(self._stop_child, weak=False)
            else:
                self._start_engine()
            super().start()
        finally:
            self.before_engine_stops()
            app.stop_engine()

    def on_consumer_ready(self, consumer: Any) -> None:
        self.start_intake(consumer)
        super().on_consumer_ready(consumer)

    def start_intake(self, consumer: Any) -> None:
        def queues() -> list[str]:
            return list(self.app.amqp.queues.consume_from)

        for partition in self._partitions:
            arguments = (partition, queues, self._stopped)
            threading.Thread(target=feed, args=arguments, name="turnwheel-feeder", daemon=True).start()
        if others := self._partitions[1:]:
            Relay(self, queues, self._stopped).start(others)

    def before_engine_stops(self) -> None:
        self._stopped.set()

    def serve_detours(self, detours: list[str]) -> None:
        """By remote control, since the engine may be in a child process. Saying it again changes nothing."""
        for detour in detours:
            self.app.control.add_consumer(detour, destination=[self.hostname])

    def _start_engine(self) -> None:
        for partition in self.app.start_engine().partitions:
            partition.keeper.on_detours = self.serve_detours

    def _start_child(self, **_: Any) -> None:
        self._give_back_default_app()
        try:
            self._start_engine()
        except TurnwheelError as error:
            # Celery would log it and go on, with children that can run nothing.
            log.critical(_CANNOT_START, error)
            os.kill(os.getppid(), signal.SIGINT)

    def _stop_child(self, **_: Any) -> None:
        self.app.stop_engine()

    def _give_back_default_app(self) -> None:
        _state.set_default_app(self._hosts_default_app)
