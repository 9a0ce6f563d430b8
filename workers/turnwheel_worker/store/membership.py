"""A worker's standing in the fleet: enrolling, heartbeats, timers and leaving."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.settings import DAY, Settings, milliseconds
from turnwheel.store.link import Link
from turnwheel_worker.store.scripts import worker_script

_ENROL = worker_script("enrol")
_HEARTBEAT = worker_script("heartbeat", reads_info=True)
_VOUCH = worker_script("vouch")
_FIRE = worker_script("fire")
_FIND_SCOPES = worker_script("find_scopes")
_LEAVE = worker_script("leave")

HEARTBEAT_SECONDS = 0.5
#: An offer that no worker renews by enrolling again is forgotten after this long.
OFFER_SECONDS = 300
TOOLSET_SECONDS = 30 * DAY


class Offer(NamedTuple):
    """What a worker can do, for admission to check requests against, and for work to find it by."""

    digest: str
    #: Made by `Need`.
    names: list[str]
    toolset_digest: str
    toolset: bytes
    #: Documents for admission, by name.
    publications: Mapping[str, bytes] = {}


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
    may_be_replaced: bool
    #: The queues of work that other workers could not do, and this one can.
    detours: list[str]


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
        """Give the store's id. The `first` time, a policy and rates that were set replace the fleet's."""
        store_id = self._link.run(
            _ENROL,
            worker=self._worker,
            description={**description, "offer": offer.digest, "toolset": offer.toolset_digest},
            names=offer.names,
            offer_time=milliseconds(OFFER_SECONDS),
            toolset_digest=offer.toolset_digest,
            toolset=offer.toolset,
            publications=dict(offer.publications),
            first=first,
            toolset_time=milliseconds(TOOLSET_SECONDS),
            policy=settings.policy(replacing=first),
            rates=rates if first else None,
            partitions=self._link.keys.count,
            new_store_id=os.urandom(4).hex(),
        )
        return str(store_id.decode())

    def beat(
        self,
        offer: str,
        queues: list[str] | None,
        freeze_seconds: float,
        *,
        first: bool,
        is_stopping: bool = False,
    ) -> Beat:
        """`queues` are those that the worker's code names. They need saying only every few seconds."""
        wait, listeners, enrolled, claims, timers, may_be_replaced, detours = self._link.run(
            _HEARTBEAT,
            worker=self._worker,
            offer=offer,
            queues=queues,
            interval=milliseconds(HEARTBEAT_SECONDS),
            freeze_time=milliseconds(freeze_seconds),
            first=first,
            is_stopping=is_stopping,
        )
        return Beat(
            wait / 1000,
            listeners,
            bool(enrolled),
            {claim.decode() for claim in claims},
            [timer.decode() for timer in timers],
            bool(may_be_replaced),
            [detour.decode() for detour in detours],
        )

    def vouch(self) -> None:
        """Say, from another process, that the worker is alive."""
        self._link.run(_VOUCH, worker=self._worker, offer_time=milliseconds(OFFER_SECONDS))

    def fire(self, timers: Sequence[str]) -> list[str]:
        """Act on timers, and give those that changed anything."""
        acted = self._link.run_each(_FIRE, [{"timer": timer} for timer in timers])
        return [timer for timer, changed in zip(timers, acted, strict=True) if changed]

    def leave(self) -> None:
        self._link.run(_LEAVE, worker=self._worker)

    def live_scopes(self, scopes: Sequence[str]) -> set[str]:
        # A script, since in a store of another format none of them would be found.
        found = self._link.run(_FIND_SCOPES, scopes=list(scopes))
        return {scope for scope, exists in zip(scopes, found, strict=True) if exists}
