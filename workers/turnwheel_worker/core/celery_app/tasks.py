"""The Celery tasks. A step or a call has its receipt's id, and names its turn for Flower."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from celery import Task
from celery.concurrency.prefork import TaskPool as PreforkPool
from celery.exceptions import Ignore, Retry
from celery.worker.request import Request

from turnwheel.errors import TurnwheelError
from turnwheel.store.keys import CALL_TASK, ERRAND_TASK, STEP_TASK
from turnwheel.transcript import prose
from turnwheel_worker.core.engine.claims import Claim, Stopped, TaskResult
from turnwheel_worker.plumbing.logs import current_receipt, current_tenant, withhold_exception_text

log = logging.getLogger("turnwheel.worker")
log.addFilter(withhold_exception_text)

#: The attribute of a request that holds its claim, if the worker made that before the task began.
CLAIM = "turnwheel_claim"


class Unsuccessful(Exception):
    """Shows a receipt that did not complete as a failure. Its only text is the receipt's status."""


_NEVER_STARTED = repr(Unsuccessful("cancelled"))


class ReceiptRequest(Request):
    def send_event(self, type: str, **fields: Any) -> None:
        """The script that closes a receipt announces its ending, unless no worker had ever claimed it."""
        if type == "task-started":
            super().send_event(type, **fields)
        elif type == "task-retried":
            super().send_event(type, exception=fields["exception"])
        elif self._was_cancelled_unclaimed(type, fields):
            super().send_event("task-failed", name=self.name, args=self.argsrepr, exception=_NEVER_STARTED)

    def _was_cancelled_unclaimed(self, type: str, fields: dict[str, Any]) -> bool:
        if type == "task-revoked":
            return not self.time_start and not self.request_dict.get("retries")
        return fields.get("exception") == _NEVER_STARTED

    def terminate(self, pool: Any, signal: Any = None) -> None:
        if isinstance(pool, PreforkPool):
            super().terminate(pool, signal)
            return
        # A thread cannot be killed, so it is signalled, and keeps its slot until it returns.
        if engine := self.app.running_engine:
            engine.claims.stop(self.id, Stopped(prose.REVOKED, final=True))
        self._settle()

    def _announce_revoked(self, *args: Any) -> None:
        super()._announce_revoked(*args)
        self._settle()

    def _settle(self) -> None:
        """When the revoke came from a cancel, the receipt is closed already and this does nothing."""
        revoke, engine = partial(self.app.control_store(self.id).revoke, self.id), self.app.running_engine
        try:
            engine.loop.aside(revoke) if engine else revoke()
        except TurnwheelError as error:
            log.warning("A revoke was not recorded: %s", error, extra={"receipt_id": self.id})


class _ReceiptTask(Task):
    Request = "turnwheel_worker.core.celery_app.tasks:ReceiptRequest"
    throws = (Unsuccessful,)
    typing = False

    def run(self, turn_id: str) -> str:
        request = self.request
        result = self._run_receipt(request.id, request.get(CLAIM))
        if result.retried:
            # Only for the record: the script has already arranged the next attempt.
            raise Retry("sent again by turnwheel")
        if result.status == "completed" or result.is_round_over:
            return result.status
        if result.status in ("failed", "cancelled", "unknown"):
            raise Unsuccessful(result.status)
        # A duplicate of a task that is running elsewhere.
        raise Ignore

    def _run_receipt(self, receipt_id: str, claim: Claim | None) -> TaskResult:
        entered = current_receipt.set(receipt_id)
        try:
            result: TaskResult = self.app.engine.run(receipt_id, claim=claim)
            log.debug("The task is over, and its receipt is %s.", result.status)
        except Exception as error:
            # Celery would log and publish the error's text, which may quote a prompt.
            code = error.code if isinstance(error, TurnwheelError) else "internal_error"
            log.exception("A task broke off (%s). Its receipt will be recovered.", code)
            raise Unsuccessful("unknown") from None
        finally:
            current_receipt.reset(entered)
            current_tenant.set(None)
        return result


class StepTask(_ReceiptTask):
    name = STEP_TASK


class CallTask(_ReceiptTask):
    name = CALL_TASK


class ErrandTask(Task):
    """The engine pops its messages, since any of Celery's pools may be full of slow tools."""

    name = ERRAND_TASK
    typing = False

    def run_here(self, id: str, do: Callable[[], None]) -> None:
        self.apply((do,), task_id=id)

    def run(self, do: Callable[[], None]) -> None:
        do()
