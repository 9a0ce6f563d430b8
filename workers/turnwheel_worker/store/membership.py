"""A worker's standing in the fleet: enrolling, heartbeats, timers and leaving."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.settings import DAY, Settings, milliseconds
from turnwheel.store.link import Link
from turnwheel.store.scripts import Script
from turnwheel.store.submitting import newer_format

_ENROL = Script("enrol")
_HEARTBEAT = Script("heartbeat")
_FIRE = Script("fire")
_LEAVE = Script("leave")

HEARTBEAT_SECONDS = 0.5
#: An offer that no worker renews by enrolling again is forgotten after this long.
OFFER_SECONDS = 300
_TOOLSET_SECONDS = 30 * DAY


class Offer(NamedTuple):
    """What a worker can do, for admission to check requests against."""

    digest: str
    #: "model steps" and each "provider NAME", if it runs them; and for each tool "taken NAME",
    #: "tool NAME" unless it is hidden, and "direct NAME" if the model may call it so.
    names: list[str]
    toolset_digest: str
    toolset: bytes


class Beat(NamedTuple):
    #: Seconds until something is next due.
    wait: float
    #: How many of the worker's presence connections Redis sees.
    listeners: int
    enrolled: bool
    #: Each claim that Redis has under the worker's name, as "receipt token".
    claims: set[str]
    timers: list[str]
    #: The server is short of a replica, which may have been promoted in its place.
    doubtful: bool


class Membership:
    def __init__(self, link: Link, worker: str) -> None:
        self._link = link
        self._worker = worker

    def enrol(
        self,
        settings: Settings,
        description: JsonObject,
        offer: Offer,
        rates: Mapping[str, Mapping[str, float]] | None,
        *,
        first: bool,
    ) -> str:
        """Give the store's id. On the `first` call, this worker's policy and rates replace the fleet's."""
        outcome, detail = self._link.run(
            _ENROL,
            worker=self._worker,
            description={**description, "offer": offer.digest},
            names=offer.names,
            offer_time=milliseconds(OFFER_SECONDS),
            toolset_digest=offer.toolset_digest,
            toolset=offer.toolset,
            toolset_time=milliseconds(_TOOLSET_SECONDS),
            policy=settings.policy,
            rates=rates,
            first=first,
            new_store_id=os.urandom(4).hex(),
        )
        if outcome != b"enrolled":
            raise newer_format(detail)
        return str(detail.decode())

    def beat(self, offer: str, queues: list[str] | None, freeze_seconds: float, *, first: bool) -> Beat:
        """`queues` are those that the worker's code names. They need saying only every few seconds."""
        wait, listeners, enrolled, claims, timers, doubtful = self._link.run(
            _HEARTBEAT,
            worker=self._worker,
            offer=offer,
            queues=queues,
            interval=milliseconds(HEARTBEAT_SECONDS),
            freeze_time=milliseconds(freeze_seconds),
            first=first,
        )
        return Beat(
            wait / 1000,
            listeners,
            bool(enrolled),
            {claim.decode() for claim in claims},
            [timer.decode() for timer in timers],
            bool(doubtful),
        )

    def fire(self, timers: Sequence[str]) -> list[str]:
        """Act on timers, and give those that changed anything."""
        acted = self._link.run_each(_FIRE, [{"timer": timer} for timer in timers])
        return [timer for timer, changed in zip(timers, acted, strict=True) if changed]

    def leave(self) -> None:
        self._link.run(_LEAVE, worker=self._worker)

    def live_scopes(self, scopes: Sequence[str]) -> set[str]:
        found = self._link.commands([("EXISTS", self._link.keys.transcript + scope) for scope in scopes])
        return {scope for scope, exists in zip(scopes, found, strict=True) if exists}
