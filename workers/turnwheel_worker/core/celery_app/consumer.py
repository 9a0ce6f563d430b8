"""Where lanes meet Celery: each message goes through Celery's strategy and tracer, in the lane's slot."""

import logging
from base64 import b64decode
from collections.abc import Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from celery import signals
from celery.concurrency.base import BasePool, apply_target
from celery.utils.functional import noop
from celery.worker import state
from celery.worker.consumer import Consumer

from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.store.keys import CALL_TASK, STEPS_QUEUE, TOOLS_QUEUE
from turnwheel_worker.core.celery_app.lanes import Job, Lane
from turnwheel_worker.core.celery_app.tasks import CLAIM
from turnwheel_worker.core.engine.claims import Claim
from turnwheel_worker.core.engine.partition_engine import PartitionEngine

log = logging.getLogger("turnwheel.worker")

_TASK_SIGNALS = (
    signals.task_received,
    signals.task_prerun,
    signals.task_postrun,
    signals.task_success,
    signals.task_failure,
)
_receivers_of = attrgetter("receivers")


class Message:
    """What Celery's strategy reads of a kombu message. Its body is decoded once, where Celery would twice."""

    content_type = content_encoding = None

    def __init__(self, raw: bytes) -> None:
        frame = loads(raw)
        self.headers: JsonObject = frame["headers"]
        # No custom headers. Told nothing, Celery would sift them out of its own for every task.
        self.headers["headers"] = {}
        self.properties: JsonObject = frame["properties"]
        self.delivery_info: JsonObject = self.properties["delivery_info"]
        # kombu's own producers encode the body, as when an operator sends a task again.
        encoded = self.properties.get("body_encoding") == "base64"
        self.body = self.payload = loads(b64decode(frame["body"]) if encoded else frame["body"])


class LanePool(BasePool):
    body_can_be_buffer = True
    signal_safe = False

    def on_apply(
        self,
        target: Any,
        args: Any = None,
        kwargs: Any = None,
        callback: Any = None,
        accept_callback: Any = None,
        **_: Any,
    ) -> None:
        apply_target(target, args, kwargs, callback, accept_callback)


class LaneConsumer(Consumer):
    def loop_args(self) -> tuple[Any, ...]:
        # The queues stay declared, for `inspect active_queues` and Flower, but the lanes pop them.
        self.task_consumer.consume = noop
        return tuple(super().loop_args())

    def on_close(self) -> None:
        """Celery would sort through its prefetched requests, while the lanes change them. There are none."""

    def prepare(self, popped: list[bytes]) -> list[Job]:
        """Claim the calls among these messages together, and make a job of each message."""
        messages = [message for raw in popped if (message := self._decode(raw))]
        calls = [
            message.headers
            for message in messages
            if message.headers["task"] == CALL_TASK and message.headers["id"] not in state.revoked
        ]
        claims = self.app.engine.claim_calls([headers["id"] for headers in calls])
        for headers, claim in zip(calls, claims, strict=True):
            headers[CLAIM] = claim
        return [self._job(message) for message in messages]

    def job_for(self, raw: bytes, claim: Claim) -> tuple[str, Job]:
        """The queue and the job of a message that a commit has handed over."""
        message = Message(raw)
        message.headers[CLAIM] = claim
        return message.delivery_info["routing_key"], self._job(message)

    def _job(self, message: Message) -> Job:
        engine, claim = self.app.engine, message.headers.get(CLAIM)
        # A host's receivers of Celery's signals may block, or refuse to run beside an event loop.
        on_loop = claim and not any(map(_receivers_of, _TASK_SIGNALS)) and engine.suits_loop(claim)
        return Job(partial(self._handle, message), engine.loop.host if on_loop else None)

    def _decode(self, raw: bytes) -> Message | None:
        try:
            message = Message(raw)
            if message.headers["task"] in self.strategies and isinstance(message.headers["id"], str):
                return message
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        log.error("Dropped a message that is not one of this worker's tasks.")
        return None

    def _handle(self, message: Message) -> None:
        engine = self.app.engine
        try:
            # No acknowledgement: popping was final, and the receipt decides what is sent again.
            self.strategies[message.headers["task"]](message, None, noop, noop, self.on_task_message)
        finally:
            if claim := message.headers.get(CLAIM):
                engine.let_go(claim)


class LaneSlots:
    """Offers a partition's commits the free slots for the two queues that most work goes through."""

    def __init__(self, consumer: LaneConsumer, lanes: Sequence[Lane], partition: PartitionEngine) -> None:
        self._partition = partition
        self._consumer = consumer
        self._lanes = {
            queue: lane for lane in lanes for queue in (STEPS_QUEUE, TOOLS_QUEUE) if queue in lane.queues
        }

    def reserve(self, wanted: Mapping[str, int]) -> dict[str, int]:
        lanes = ((queue, lane) for queue, lane in self._lanes.items() if not lane.is_hampered)
        return {
            queue: count
            for queue, lane in lanes
            if wanted[queue] and (count := lane.reserve(self._partition, wanted[queue]))
        }

    def fill(self, reserved: Mapping[str, int], claimed: list[tuple[bytes, Claim]]) -> None:
        jobs = [self._consumer.job_for(raw, claim) for raw, claim in claimed]
        for queue, count in reserved.items():
            self._lanes[queue].fill(
                self._partition, count, [job for its_queue, job in jobs if its_queue == queue]
            )
