"""Doing errands, in slots of their own: they neither wait for steps and calls, nor hold them up."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from turnwheel.errors import TurnwheelError
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.store.errands import BYTES, ERROR, JSON, encode_error
from turnwheel.store.partition import Partition
from turnwheel_worker.plumbing.logs import withhold_exception_text
from turnwheel_worker.store.errands import ErrandStore
from turnwheel_worker.store.intake import WAIT_SECONDS

log = logging.getLogger("turnwheel.worker")
log.addFilter(withhold_exception_text)

#: Each kind's function. It takes the caller's arguments as keywords, returns bytes or JSON data, and is
#: safe to run twice. The caller gets any `TurnwheelError` that it raises.
ErrandFunctions: TypeAlias = Mapping[str, Callable[..., Any]]
#: Runs `do` as the task with this id.
AsTask: TypeAlias = Callable[[str, Callable[[], None]], None]

SLOTS = 8
_PAUSE = 0.1


def directly(_: str, do: Callable[[], None]) -> None:
    do()


class ErrandDesk:
    """Serves one partition."""

    def __init__(
        self, partition: Partition, worker: str, functions: ErrandFunctions, as_task: AsTask = directly
    ) -> None:
        self._link = partition.link("errands", size=SLOTS, timeout=WAIT_SECONDS + 2)
        self._store = ErrandStore(self._link, worker)
        self._functions = functions
        self._as_task = as_task
        self._slots = threading.Semaphore(SLOTS)
        self._closed = threading.Event()

    def run(self) -> None:
        kinds = deque(self._functions)
        while kinds and self._slots.acquire() and not self._closed.is_set():
            kinds.rotate()
            try:
                popped = self._store.pop(kinds)
                # The caller sends a dropped message again.
                if popped and not self._closed.is_set():
                    name = "turnwheel-errand"
                    threading.Thread(target=self._occupy, args=popped, name=name, daemon=True).start()
                    continue
            except (TurnwheelError, RuntimeError):
                # The keeper reports outages, and the lanes a lack of threads.
                self._closed.wait(_PAUSE)
            self._slots.release()
        self._link.close()

    def close(self) -> None:
        """An errand that is running may yet reply. If not, its caller asks another worker."""
        self._closed.set()

    def _occupy(self, kind: str, message: bytes) -> None:
        try:
            id = loads(message)["headers"]["id"]
            self._as_task(id, lambda: self._do(kind, id))
        finally:
            self._slots.release()

    def _do(self, kind: str, id: str) -> None:
        try:
            if (arguments := self._store.take(id)) is not None:
                self._store.reply(id, *self._outcome(kind, arguments))
        except TurnwheelError as error:
            log.debug("An errand went unanswered: %s", error)

    def _outcome(self, kind: str, arguments: JsonObject) -> tuple[bytes, bytes]:
        try:
            result = self._functions[kind](**arguments)
            return (BYTES, result) if isinstance(result, bytes) else (JSON, dumps(result))
        except TurnwheelError as error:
            return ERROR, encode_error(error)
        except Exception:
            log.exception("The errand %s broke off.", kind, extra={"errand": kind})
            failure = TurnwheelError("The worker failed. Its log has the cause.", code="internal_error")
            return ERROR, encode_error(failure)
