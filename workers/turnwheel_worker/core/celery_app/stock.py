"""What `celery -A module worker` runs: Celery's own worker and pools, with the engine started around them."""

import logging
import os
import signal
from typing import Any

from celery import _state, signals
from celery.apps.worker import Worker
from celery.concurrency.prefork import TaskPool as PreforkPool
from celery.platforms import EX_FAILURE

from turnwheel.errors import TurnwheelError
from turnwheel.store.link import Link
from turnwheel_worker.store.safety import check_server

log = logging.getLogger("turnwheel.worker")

_STARTUP_PATIENCE = 3.0
_CANNOT_START = "The worker cannot start: %s"


class StockWorker(Worker):
    def on_before_init(self, **kwargs: Any) -> None:
        self._hosts_default_app = _state.default_app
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
        link = Link(app.settings, name="check", size=1, patience=_STARTUP_PATIENCE)
        for warning in check_server(link, disposable=app.settings.redis_disposable):
            log.warning("%s", warning)
        link.close()
        try:
            if issubclass(self.pool_cls, PreforkPool):
                # Each child owns its claims and its heartbeat.
                signals.worker_process_init.connect(self._start_child, weak=False)
                signals.worker_process_shutdown.connect(self._stop_child, weak=False)
            else:
                app.start_engine()
            super().start()
        finally:
            self.before_engine_stops()
            app.stop_engine()

    def before_engine_stops(self) -> None:
        pass

    def _start_child(self, **_: Any) -> None:
        self._give_back_default_app()
        try:
            self.app.start_engine()
        except TurnwheelError as error:
            # Celery would log it and go on, with children that can run nothing.
            log.critical(_CANNOT_START, error)
            os.kill(os.getppid(), signal.SIGINT)

    def _stop_child(self, **_: Any) -> None:
        self.app.stop_engine()

    def _give_back_default_app(self) -> None:
        _state.set_default_app(self._hosts_default_app)
