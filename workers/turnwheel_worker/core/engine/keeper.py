"""The thread that keeps a worker's claims in one partition alive, and repairs what others have dropped."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from redis.connection import AbstractConnection
from redis.exceptions import RedisError

from turnwheel.errors import TurnwheelError, UnavailableError
from turnwheel.plumbing.forks import reset_after_fork
from turnwheel.settings import milliseconds
from turnwheel.store.partition import Partition
from turnwheel.transcript import prose
from turnwheel_worker.core.engine.claims import Claim, Claims, Stopped
from turnwheel_worker.core.engine.liveness.vitals import Vitals
from turnwheel_worker.core.engine.toolsets import Toolsets
from turnwheel_worker.core.settings import WorkerSettings
from turnwheel_worker.store.grants import Member
from turnwheel_worker.store.membership import HEARTBEAT_SECONDS, OFFER_SECONDS, Beat, Membership, Offer

log = logging.getLogger("turnwheel.worker")

# Short enough to reconnect before the other workers give this one up.
_TIMEOUT = 0.9
_RECONNECT_PAUSE = 0.1
_QUEUES_INTERVAL = 3.0
# Two, so that one dropped connection cannot make a worker that is busy in the GIL look dead.
_PRESENCE_CONNECTIONS = 2


class Keeper:
    def __init__(
        self,
        settings: WorkerSettings,
        partition: Partition,
        member: Member,
        claims: Claims,
        toolsets: Toolsets,
        vitals: Vitals,
        known_queues: list[str],
        served_queues: list[str],
        is_here: Callable[[Claim], bool],
    ) -> None:
        """`is_here` says which of the worker's claims are in this partition."""
        self._settings = settings
        self._member = member
        self._claims = claims
        self._toolsets = toolsets
        self._vitals = vitals
        self._known_queues = known_queues
        self._is_here = is_here
        self._link = partition.link("keeper", size=2, timeout=_TIMEOUT)
        self.membership = Membership(self._link, member.id)
        self._description = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "queues": served_queues,
            "started_at": milliseconds(time.time()),
            "freeze_time": milliseconds(settings.freeze_seconds),
        }
        self._presence: list[AbstractConnection] = []
        self._enrolled: Offer | None = None
        self._enrolled_at = self._queues_named_at = -float("inf")
        self._strays: set[str] = set()
        self._wake_at = 0.0
        self._woken = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="turnwheel-keeper", daemon=True)
        #: Monotonic times, for health checks: the loop's last turn, and Redis's last answer.
        self.ran_at = self.heard_at = time.monotonic()
        #: The queues of work that other workers could not do, and this one can.
        self.detours: list[str] = []
        #: Told of them when they change, and again every few seconds.
        self.on_detours: Callable[[list[str]], None] | None = None
        #: Whether the worker has joined, and the store has not moved to a newer format since.
        self.is_member = False
        self.is_stopping = False
        reset_after_fork(self)

    def after_fork(self) -> None:
        # A child that kept these open would hide its parent's death.
        self._drop_presence()

    def start(self) -> str:
        """Join the fleet, and give the store's id."""
        store_id = self._enrol(first=True)
        self._subscribe()
        self._beat(first=True)
        self._vitals.pulse()
        self._thread.start()
        return store_id

    def close(self) -> None:
        self._closing = True
        self._woken.set()
        if self._thread.is_alive():
            self._thread.join()
        with suppress(TurnwheelError):
            self.membership.leave()
        self._drop_presence()
        self._link.close()

    def expect_timer(self, delay: float) -> None:
        if time.monotonic() + delay < self._wake_at:
            self._wake_at = time.monotonic() + delay
            self._woken.set()

    def _run(self) -> None:
        away = False
        while not self._closing:
            if self._woken.wait(self._wake_at - time.monotonic()):
                self._woken.clear()
                continue
            self.ran_at = time.monotonic()
            self._wake_at = self.ran_at + HEARTBEAT_SECONDS
            try:
                self._vitals.pulse()
                self._beat(first=False)
            except Exception as error:
                if isinstance(error, TurnwheelError) and error.code == "store_format_too_new":
                    self._stand_down()
                if not away:
                    known = isinstance(error, TurnwheelError)
                    log.warning("No heartbeat: %s Retrying.", error, exc_info=not known)
                away, self._wake_at = True, time.monotonic() + _RECONNECT_PAUSE
            else:
                if away:
                    log.warning("Redis is back.")
                away = False

    def _stand_down(self) -> None:
        self.is_member = False
        for claim in filter(self._is_here, self._claims.live()):
            claim.stop(Stopped(prose.TAKEN_OVER))

    def _beat(self, *, first: bool) -> None:
        now, offer = time.monotonic(), self._toolsets.offer()
        if offer is not self._enrolled or now - self._enrolled_at > OFFER_SECONDS / 3:
            self._enrol(first=False)
        granted = [claim for claim in self._claims.all() if claim.granted and self._is_here(claim)]
        queues = self._known_queues if now - self._queues_named_at > _QUEUES_INTERVAL else None
        beat = self.membership.beat(
            offer.digest, queues, self._settings.freeze_seconds, first=first, is_stopping=self.is_stopping
        )
        self.is_member = True
        if self.on_detours and beat.detours and (queues or beat.detours != self.detours):
            self.on_detours(beat.detours)
        self.detours = beat.detours
        self.heard_at = time.monotonic()
        self._wake_at = min(self._wake_at or float("inf"), self.heard_at + beat.wait)
        if queues:
            self._queues_named_at = now
        if not beat.enrolled:
            self._enrol(first=False)
        if beat.listeners < _PRESENCE_CONNECTIONS:
            self._subscribe()
        if beat.may_be_replaced:
            # An old primary knows neither the latest claims nor who is alive. Ask again which is the primary.
            self._link.close()
        elif timers := beat.timers + self._reconcile(granted, beat):
            for timer in self.membership.fire(timers):
                kind, receipt_id, *_ = timer.split(" ")
                if kind == "lost":
                    log.warning("Took over from a lost worker.", extra={"receipt_id": receipt_id})
            # There may be more than one batch of them.
            self._wake_at = min(self._wake_at, time.monotonic() + 0.02)

    def _reconcile(self, granted: list[Claim], beat: Beat) -> list[str]:
        """Stop work that Redis has closed, and give timers for claims that no thread here is working on."""
        for claim in granted:
            if claim.stored_as not in beat.claims:
                self._claims.withdraw(claim, Stopped(prose.TAKEN_OVER))
        strays = self._claims.strays(beat.claims)
        # A claim is stray for a moment whenever its commit overtakes the heartbeat's reply.
        lost, self._strays = strays & self._strays, strays
        return [f"lost {claim}" for claim in lost]

    def _enrol(self, *, first: bool) -> str:
        settings, offer = self._settings, self._toolsets.offer()
        store_id = self.membership.enrol(
            settings, self._description, offer, settings.rate_limits, first=first
        )
        self._toolsets.mark_published()
        self._member.offer = offer.digest
        self._enrolled, self._enrolled_at = offer, time.monotonic()
        return store_id

    def _subscribe(self) -> None:
        # The new ones open before the old ones close, so that Redis never sees none.
        previous, self._presence = self._presence, []
        try:
            for _ in range(_PRESENCE_CONNECTIONS):
                channel = self._link.keys.presence + self._member.id
                self._presence.append(self._link.subscribe("presence", channel, _TIMEOUT))
        except (RedisError, OSError) as error:
            self._presence += previous
            raise UnavailableError(
                f"Redis at {self._link.address} refused a subscription: {error}"
            ) from error
        self._presence, current = previous, self._presence
        self._drop_presence()
        self._presence = current

    def _drop_presence(self) -> None:
        while self._presence:
            self._presence.pop().disconnect()
