"""Webhooks that are yet to be delivered, and those that have failed.

A delivery is an event of a turn, and its attempts are recorded in that turn's hash. The fleet's two sorted
sets hold only ids, so nothing of a turn's content outlives the turn.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from turnwheel.errors import ConfigurationError, NotFoundError
from turnwheel.plumbing.jsontext import JsonObject, loads, well_formed
from turnwheel.schemas.fields import brief
from turnwheel.settings import milliseconds
from turnwheel.store.link import Link
from turnwheel.store.records import moment
from turnwheel_worker.store.scripts import worker_script

_LEASE = worker_script("outbox_lease")
_SETTLE = worker_script("outbox_settle")
_SWEEP = worker_script("outbox_sweep")
_FAILURE = worker_script("outbox_failure")
_RETRY = worker_script("outbox_retry")

LEASE_SECONDS = 5.0


@dataclass(frozen=True, eq=False)
class Delivery:
    turn_id: str
    cursor: str
    lease: str
    #: How many have failed so far.
    attempts: int
    type: str
    #: The event's data, as JSON.
    data: bytes
    session: str | None
    request_id: str | None
    tenant: str | None

    @property
    def id(self) -> str:
        return _delivery_id(self.turn_id, self.cursor)

    @property
    def occurred_at(self) -> datetime:
        return moment(int(self.cursor.partition("-")[0]))


class Attempt(NamedTuple):
    delivery: Delivery
    #: `None` if it was delivered.
    error: str | None = None
    #: Seconds until the next attempt, if there is to be one.
    retry_in: float | None = None


@dataclass(frozen=True)
class FailedDelivery:
    id: str
    turn_id: str
    type: str
    attempts: int
    error: str
    failed_at: datetime


class Outbox:
    def __init__(self, link: Link) -> None:
        self._link = link

    def lease(self, count: int) -> list[Delivery]:
        """Take up to `count` deliveries that are due. Even for none, this turns the fleet's webhooks on."""
        lease = os.urandom(8).hex()
        rows = self._link.run(_LEASE, count=count, lease=lease, lease_time=milliseconds(LEASE_SECONDS))
        return [_delivery(lease, *row) for row in rows]

    def renew(self, deliveries: Sequence[Delivery]) -> None:
        lease_time = milliseconds(LEASE_SECONDS)
        self._link.run_each(_SETTLE, [_held(each) | {"lease_time": lease_time} for each in deliveries])

    def settle(self, attempts: Sequence[Attempt]) -> list[bool]:
        """Record these, and say of each whether its delivery has now failed for good."""
        calls = [
            {
                **_held(delivery),
                "delivered": error is None,
                "error": error,
                "retry_in": None if retry_in is None else milliseconds(retry_in),
            }
            for delivery, error, retry_in in attempts
        ]
        return [bool(final) for final in self._link.run_each(_SETTLE, calls)]

    def sweep(self, abandon_seconds: float | None) -> int | None:
        """Forget the deliveries of turns that are gone.

        With `abandon_seconds`, also turn webhooks off if nobody has leased for so long, and give how many
        deliveries that dropped.
        """
        dropped: int | None = self._link.run(
            _SWEEP, abandon_time=abandon_seconds and milliseconds(abandon_seconds)
        )
        return dropped

    def failures(self) -> list[FailedDelivery]:
        """Newest first."""
        found = self._link.command("ZRANGE", self._link.keys.undelivered, 0, -1, "REV", "WITHSCORES")
        events = [member.decode().split() for member in found[::2]]
        details = self._link.run_each(_FAILURE, [{"turn": turn, "cursor": cursor} for turn, cursor in events])
        failures = []
        for (turn_id, cursor), failed_at, detail in zip(events, found[1::2], details, strict=True):
            # Without an error, it has been queued again since it was listed.
            if detail and "error" in (record := loads(detail[0])):
                failures.append(
                    FailedDelivery(
                        id=_delivery_id(turn_id, cursor),
                        turn_id=turn_id,
                        type=detail[1].decode(),
                        attempts=record["attempts"],
                        error=record["error"],
                        failed_at=moment(float(failed_at)),
                    )
                )
        return failures

    def retry(self, delivery_id: str) -> None:
        """Have a failed delivery sent again."""
        turn_id, _, cursor = well_formed(delivery_id).rpartition("_")
        outcome = self._link.run(_RETRY, turn=turn_id, cursor=cursor)
        if outcome == b"not_found":
            message = f"No failed webhook has the id {brief(delivery_id)}. Its turn may have expired."
            raise NotFoundError(message, code="webhook_not_found")
        if outcome == b"off":
            raise ConfigurationError("No worker sends webhooks. Start one with TURNWHEEL_WEBHOOK_URL.")


def _delivery_id(turn_id: str, cursor: str) -> str:
    return f"{turn_id}_{cursor}"


def _delivery(
    lease: str, turn_id: bytes, cursor: bytes, attempts: int, kind: bytes, data: bytes, state: bytes
) -> Delivery:
    names = map(loads(state).get, ("session", "request_id", "tenant"))
    return Delivery(turn_id.decode(), cursor.decode(), lease, attempts, kind.decode(), data, *names)


def _held(delivery: Delivery) -> JsonObject:
    return {"turn": delivery.turn_id, "cursor": delivery.cursor, "lease": delivery.lease}
