"""Secrets that expire: fetched off the step's thread, once for all who wait, and ahead of time."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TypeAlias

from turnwheel_worker.outbound.providers.adapter import Headers
from turnwheel_worker.outbound.providers.exchange import ProviderError
from turnwheel_worker.plumbing.interrupt import Interrupt

FETCH_SECONDS = 15.0
#: A source that fails is not asked again for this long, so that a crowd of steps cannot swamp it.
_RETRY_SECONDS = 0.25

#: Gives the headers to add to a request, from its URL, its headers and its body.
Signer: TypeAlias = Callable[[str, Headers, bytes], Headers]


@dataclass(frozen=True)
class Secret:
    """What proves the right to make a request."""

    #: To keep out of errors.
    values: tuple[str, ...] = field(default=(), repr=False)
    headers: Headers = field(default=(), repr=False)
    sign: Signer | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Lease:
    secret: Secret | None
    #: In seconds from now. Between the two, the secret is used while the next is fetched.
    renew_in: float
    expires_in: float


class Renewing:
    """`explain` turns what `fetch` raised, or a `TimeoutError`, into an error that holds no secret."""

    def __init__(self, fetch: Callable[[], Lease], explain: Callable[[BaseException], ProviderError]) -> None:
        self._fetch = fetch
        self._explain = explain
        self._lock = threading.Lock()
        self._secret: Secret | None = None
        self._renew_at = self._expires_at = 0.0
        self._fetching: Future[Secret | None] = Future()

    def get(self, interrupt: Interrupt) -> Secret | None:
        """It waits only when it has no secret that is still good."""
        fetching = self.renew_if_due()
        with self._lock:
            if time.monotonic() < self._expires_at:
                return self._secret
        woken = threading.Event()
        fetching.add_done_callback(lambda _: woken.set())
        with interrupt.calling(woken.set):
            woken.wait(FETCH_SECONDS)
        if error := fetching.exception() if fetching.done() else TimeoutError():
            raise self._explain(error)
        return fetching.result()

    def renew_if_due(self) -> Future[Secret | None]:
        with self._lock:
            if (now := time.monotonic()) >= self._renew_at:
                # A fetch that hangs is left behind when this time is up.
                self._renew_at, self._fetching = now + FETCH_SECONDS, Future()
                threading.Thread(
                    target=self._renew, args=(self._fetching,), name="turnwheel-credentials", daemon=True
                ).start()
            return self._fetching

    def discard(self, refused: Secret) -> None:
        with self._lock:
            if self._secret is refused and self._expires_at:
                self._renew_at = self._expires_at = 0.0

    def _renew(self, fetching: Future[Secret | None]) -> None:
        try:
            lease = self._fetch()
        except BaseException as error:
            with self._lock:
                if fetching is self._fetching:
                    self._renew_at = time.monotonic() + _RETRY_SECONDS
            fetching.set_exception(error)
            return
        with self._lock:
            if fetching is self._fetching:
                now, self._secret = time.monotonic(), lease.secret
                self._renew_at, self._expires_at = now + lease.renew_in, now + lease.expires_in
        fetching.set_result(lease.secret)
