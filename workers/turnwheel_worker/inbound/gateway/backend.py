"""`AsyncClient` as a server needs it: quick to report an outage, and sparing with round trips."""

import asyncio
import copy
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from typing import Annotated, Any, TypeAlias, TypeVar

from fastapi import Depends, Request

from turnwheel import AsyncClient, AsyncTurn, Event
from turnwheel.client.core import CONNECTIONS, Core, TurnHandle
from turnwheel.client.following import EventFollower
from turnwheel.client.offload import Offload
from turnwheel.errors import OverloadedError, UnavailableError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.settings import Settings
from turnwheel.store.errands import before_errands
from turnwheel_worker.inbound.gateway.access import tenant_of
from turnwheel_worker.inbound.gateway.budget import MIB, Share
from turnwheel_worker.inbound.gateway.holds import Holds
from turnwheel_worker.inbound.gateway.memory import shares_of

T = TypeVar("T")

log = logging.getLogger("turnwheel.gateway")

_DEADLINE = 10.0
_USUAL_READ = 2 * MIB


class _BoundedOffload(Offload):
    """While Redis is silent, requests would otherwise queue for its few connections without end."""

    def __init__(self) -> None:
        super().__init__()
        self._away = False
        # Held until the caller has its result, so that results cannot pile up before they are counted.
        self._permits = asyncio.Semaphore(CONNECTIONS)

    async def __call__(self, operation: Callable[..., T], *arguments: Any) -> T:
        try:
            async with asyncio.timeout(_DEADLINE), self._permit():
                result = await super().__call__(operation, *arguments)
        except OverloadedError:
            raise
        except UnavailableError as error:
            raise self._noted(error) from None
        except TimeoutError:
            raise self._noted(UnavailableError(f"Redis did not answer in {_DEADLINE:g} s.")) from None
        # A follower's read gives False where other operations raise.
        if self._away and result is not False:
            self._away = False
            log.warning("Redis is back.")
        return result

    @asynccontextmanager
    async def _permit(self) -> AsyncIterator[None]:
        """It is given back early by an operation that waits for a worker."""
        await self._permits.acquire()
        with ExitStack() as held:
            held.callback(self._permits.release)
            give_back = partial(asyncio.get_running_loop().call_soon_threadsafe, held.close)
            token = before_errands.set((give_back,))
            try:
                yield
            finally:
                before_errands.reset(token)

    def _noted(self, error: UnavailableError) -> UnavailableError:
        if not self._away and error.code not in ("no_worker", "archive_unavailable"):
            self._away = True
            log.warning("%s", error)
        return error


class Read:
    """Runs reads of the store for one long reply, each once there is room for what it brings."""

    def __init__(self, offload: Offload, share: Share) -> None:
        self._offload = offload
        self._share = share

    async def __call__(self, operation: Callable[..., T], *arguments: Any) -> T:
        held = self._share.size
        await self._share.reserve(_USUAL_READ)
        try:
            return await self._offload(operation, *arguments)
        finally:
            # What it brought is counted as it is sent.
            self._share.hold(held)


class EventBatches:
    """A turn's events, as many at a time as are ready. An empty batch means that the turn has ended."""

    def __init__(self, follower: EventFollower, offload: Read) -> None:
        self._follower = follower
        self._offload = offload

    async def first(self) -> list[Event] | None:
        """What is stored already, or `None` if the next event is yet to come."""
        if not await self._offload(self._follower.read):
            raise UnavailableError("Redis is unreachable.")
        return self._follower.take()

    async def next(self, timeout: float) -> list[Event]:
        return await self._follower.awaited(timeout, self._offload)


class Backend:
    def __init__(self, settings: Settings) -> None:
        # Callers are told when to retry, so no request sits out an outage here.
        core = Core(settings.redis_url, settings.prefix, patience=0)
        self.holds = Holds()
        self._offload = _BoundedOffload()
        self._use(core)
        # Loaded now, so that a bad catalog file stops the start.
        core.catalog_with(None)

    def _use(self, core: Core) -> None:
        self._core = core
        self.client = AsyncClient.over(core, self._offload)
        self.store, self.listing, self.administer = core.store, core.listing, core.administer
        self.store_of = core.store_of

    def for_tenant(self, name: str) -> "Backend":
        backend = copy.copy(self)
        backend._use(self._core.for_tenant(name))
        return backend

    async def submit_request(self, request: JsonObject) -> str:
        """`submit`, for fields that may have any name. Gives the turn's id."""
        return (await self._offload(self._core.submit, request)).id

    def handle(self, turn_id: str) -> AsyncTurn:
        """`turn`, leaving it to the first operation to find that there is none."""
        return AsyncTurn(TurnHandle(self._core, turn_id), self._offload)

    def read_for(self, request: Request) -> Read:
        return self.read_within(shares_of(request).work)

    def read_within(self, share: Share) -> Read:
        return Read(self._offload, share)

    def event_batches(self, request: Request, turn_id: str, after: str | None) -> EventBatches:
        return EventBatches(TurnHandle(self._core, turn_id).events(after), self.read_for(request))


async def _backend_of(request: Request) -> Backend:
    """Routes reach the store through this alone, so none can forget whom it acts for."""
    backend: Backend = request.app.state.backend
    tenant = tenant_of(request)
    return backend if tenant is None else backend.for_tenant(tenant)


UsesBackend: TypeAlias = Annotated[Backend, Depends(_backend_of)]
