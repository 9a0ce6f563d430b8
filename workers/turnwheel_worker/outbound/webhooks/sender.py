"""Leasing deliveries from the outbox, sending many at once, and recording how each went."""

import asyncio
import logging
import threading
import time
from contextlib import suppress

from turnwheel.errors import TurnwheelError
from turnwheel_worker.outbound.webhooks.endpoint import Endpoint
from turnwheel_worker.store.outbox import LEASE_SECONDS, Attempt, Delivery, Outbox

log = logging.getLogger("turnwheel.webhooks")

_AT_ONCE = 64
_BUSY_PAUSE = 0.02
_IDLE_PAUSE = 0.25
#: How long a stopping worker waits for replies. Another worker repeats the deliveries that it leaves.
_LAST_REPLIES = 1.0


class Sender:
    """Has a thread and an event loop of its own, so that it and the tools cannot hold each other up."""

    def __init__(self, outbox: Outbox, endpoint: Endpoint) -> None:
        self._outbox = outbox
        self._endpoint = endpoint
        self._sending: dict[asyncio.Task[Attempt], Delivery] = {}
        self._renewed_at = 0.0
        self._closing = False
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._run()), name="turnwheel-webhooks", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing = True
        self._thread.join(_IDLE_PAUSE + 2 * _LAST_REPLIES)

    async def _run(self) -> None:
        pause, failing = _IDLE_PAUSE, False
        while not self._closing:
            try:
                self._settle()
                self._renew()
                pause = _BUSY_PAUSE if self._begin() else min(2 * pause, _IDLE_PAUSE)
                failing = False
            except Exception as error:
                if not failing:
                    log.warning(
                        "Webhooks are held up: %s", error, exc_info=not isinstance(error, TurnwheelError)
                    )
                pause, failing = _IDLE_PAUSE, True
            await asyncio.sleep(pause)
        if self._sending:
            await asyncio.wait(self._sending, timeout=_LAST_REPLIES)
        with suppress(TurnwheelError):
            self._settle()
        await self._endpoint.close()

    def _begin(self) -> bool:
        deliveries = self._outbox.lease(_AT_ONCE - len(self._sending))
        for delivery in deliveries:
            self._sending[asyncio.create_task(self._endpoint.attempt(delivery))] = delivery
        return bool(deliveries)

    def _renew(self) -> None:
        if self._sending and time.monotonic() - self._renewed_at > LEASE_SECONDS / 4:
            self._outbox.renew(list(self._sending.values()))
            self._renewed_at = time.monotonic()

    def _settle(self) -> None:
        """Attempts are kept until Redis has them, so that an outage of Redis repeats no delivery."""
        done = [task for task in self._sending if task.done()]
        attempts = [task.result() for task in done]
        finals = self._outbox.settle(attempts) if attempts else []
        for task, attempt, final in zip(done, attempts, finals, strict=True):
            del self._sending[task]
            _report(attempt, final)


def _report(attempt: Attempt, final: bool) -> None:
    delivery, error, _ = attempt
    if final:
        message = "Gave up on webhook %s after attempt %d: %s. `turnwheel webhooks --retry` sends it again."
        log.error(message, delivery.id, delivery.attempts + 1, error)
    elif error:
        log.warning("Webhook %s failed on attempt %d: %s.", delivery.id, delivery.attempts + 1, error)
