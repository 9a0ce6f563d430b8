"""A worker's part in webhooks. One with a URL sends them, and every one helps to keep the outbox clean."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from turnwheel.errors import TurnwheelError
from turnwheel.store.partition import Partition
from turnwheel_worker.outbound.webhooks.endpoint import Endpoint
from turnwheel_worker.outbound.webhooks.sender import Sender
from turnwheel_worker.outbound.webhooks.settings import WebhookSettings
from turnwheel_worker.store.outbox import Outbox

log = logging.getLogger("turnwheel.webhooks")

_LONGEST_SWEEP_INTERVAL = 10.0
_STARTUP_PATIENCE = 3.0
_TIMEOUT = 1.5


@contextmanager
def webhooks_running(partition: Partition) -> Iterator[None]:
    settings = WebhookSettings.from_environ()
    link = partition.link("webhooks", patience=_STARTUP_PATIENCE, timeout=_TIMEOUT)
    outbox, closed = Outbox(link), threading.Event()
    with ExitStack() as resources:
        resources.callback(link.close)
        if settings.webhook_url:
            sender = Sender(outbox, Endpoint(settings.webhook_url, settings))
            # Before the worker takes any work, so that its first turn is announced too.
            outbox.lease(0)
            sender.start()
            resources.callback(sender.close)
        link.patience = 0
        threading.Thread(
            target=_keep_sweeping, args=(outbox, settings, closed), name="turnwheel-outbox", daemon=True
        ).start()
        resources.callback(closed.set)
        yield


def _keep_sweeping(outbox: Outbox, settings: WebhookSettings, closed: threading.Event) -> None:
    abandon = settings.webhook_abandon_seconds
    while not closed.wait(min(_LONGEST_SWEEP_INTERVAL, settings.turn_retention_seconds, abandon / 2)):
        try:
            dropped = outbox.sweep(None if settings.webhook_url else abandon)
        except TurnwheelError as error:
            # The keeper reports an outage.
            if not error.retryable:
                log.warning("The outbox was not swept: %s", error)
            continue
        if dropped is not None:
            message = "No worker has had TURNWHEEL_WEBHOOK_URL for %g s. Webhooks are off; %d were dropped."
            log.warning(message, abandon, dropped)
