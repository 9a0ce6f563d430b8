"""The client for asyncio. Each method is its namesake on `Client` or `Turn`, awaited."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, Generic, Self, TypeVar, Unpack

from turnwheel.activity import Activity, Every
from turnwheel.admission.agents import AgentDescriptor
from turnwheel.catalog import ModelDescriptor
from turnwheel.client.agents import list_agents
from turnwheel.client.blocking import Turn
from turnwheel.client.core import Core, TurnHandle, completed
from turnwheel.client.offload import Offload
from turnwheel.events import TypedEvent
from turnwheel.filters import Filters, Statuses
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel.quota import Quota
from turnwheel.report import Output, Receipt, StoredMedia, TurnReport
from turnwheel.request import Limits, LimitsDict
from turnwheel.spend import DailySpend
from turnwheel.store.listing import Filter, Page
from turnwheel.submit_options import SubmitInput, SubmitOptions, Untyped

T = TypeVar("T")


class AsyncTurn(Generic[Output]):
    def __init__(self, handle: TurnHandle, offload: Offload) -> None:
        self.id = handle.id
        self._handle = handle
        self._offload = offload

    def __repr__(self) -> str:
        return f"<AsyncTurn {self.id}>"

    async def report(self) -> TurnReport[Output | None]:
        return await self._offload(self._handle.report)

    async def wait(self, timeout: float | None = None) -> TurnReport[Output | None]:
        return self._handle.typed(await self._handle.ending.awaited(timeout, self._offload))

    async def result(self, timeout: float | None = None) -> TurnReport[Output]:
        return completed(await self.wait(timeout))

    async def events(
        self, after: str | None = None, *, timeout: float | None = None
    ) -> AsyncIterator[TypedEvent]:
        follower = self._handle.events(after)
        while batch := await follower.awaited(timeout, self._offload):
            for event in batch:
                yield event

    async def receipts(self, *, brief: bool = False) -> list[Receipt]:
        return await self._offload(self._handle.store.receipts, self.id, brief)

    async def receipt(self, receipt_id: str) -> Receipt:
        return await self._offload(self._handle.store.receipt, self.id, receipt_id)

    async def request(self) -> JsonObject:
        return await self._offload(self._handle.store.request, self.id)

    async def model_request(self, receipt_id: str) -> JsonObject:
        return await self._offload(Turn(self._handle).model_request, receipt_id)

    async def children(self) -> list["AsyncTurn"]:
        return [AsyncTurn(handle, self._offload) for handle in await self._offload(self._handle.children)]

    async def media(self, digest: str) -> StoredMedia:
        return await self._offload(self._handle.store.media, self.id, digest)

    async def cancel(self) -> TurnReport[Output | None]:
        return await self._offload(self._handle.cancel)

    async def resume(
        self, model: str | None = None, limits: Limits | LimitsDict | Untyped | None = None
    ) -> "AsyncTurn[Output]":
        handle = await self._offload(self._handle.resume, {"model": model, "limits": limits})
        return AsyncTurn(handle, self._offload)

    async def approve(
        self, receipt_id: str, *, input: Mapping[str, Any] | None = None, by: str | None = None
    ) -> None:
        await self._offload(self._handle.approve, receipt_id, by, input)

    async def deny(
        self, receipt_id: str, reason: str | None = None, *, by: str | None = None, job: bool = False
    ) -> None:
        await self._offload(self._handle.deny, receipt_id, reason, by, job)

    async def answer(self, receipt_id: str, result: Any, *, by: str | None = None) -> None:
        await self._offload(self._handle.answer, receipt_id, result, by)

    async def reconcile(
        self, receipt_id: str, happened: bool, note: str | None = None, by: str | None = None
    ) -> None:
        await self._offload(self._handle.reconcile, receipt_id, happened, note, by)


class AsyncClient:
    """`Client` for asyncio. It belongs to no one event loop."""

    def __init__(self, url: str | None = None, *, prefix: str | None = None) -> None:
        self._core = Core(url, prefix)
        self._offload = Offload()

    @classmethod
    def over(cls, core: Core, offload: Offload) -> Self:
        """For a server that brings its own of each."""
        client = cls.__new__(cls)
        client._core, client._offload = core, offload
        return client

    def for_tenant(self, name: str) -> Self:
        return self.over(self._core.for_tenant(name), self._offload)

    async def submit(
        self, input: SubmitInput, *, model: str | None = None, **options: Unpack[SubmitOptions[Output]]
    ) -> AsyncTurn[Output]:
        handle = await self._offload(self._core.submit, {"input": input, "model": model, **options})
        return AsyncTurn(handle, self._offload)

    async def turn(self, turn_id: str) -> AsyncTurn:
        return AsyncTurn(await self._offload(self._core.turn, turn_id), self._offload)

    async def find(self, reference: str) -> AsyncTurn:
        return AsyncTurn(await self._offload(self._core.find, reference), self._offload)

    def turns(self, status: Statuses = None, **filters: Unpack[Filters]) -> AsyncIterator[TurnReport]:
        return self._paged(self._core.listing.reports, Filter.for_turns(status, **filters))

    def calls(self, status: Statuses = None, **filters: Unpack[Filters]) -> AsyncIterator[Receipt]:
        return self._paged(self._core.listing.calls, Filter.for_calls(status, **filters))

    async def _paged(self, read: Callable[[Filter, str | None], Page[T]], wanted: Filter) -> AsyncIterator[T]:
        after = None
        while True:
            items, after = await self._offload(read, wanted, after)
            for item in items:
                yield item
            if after is None:
                return

    async def pending(self, session: str) -> list[AsyncTurn]:
        return [
            AsyncTurn(handle, self._offload) for handle in await self._offload(self._core.pending, session)
        ]

    async def session_turn_ids(self, session: str) -> list[str]:
        return await self._offload(self._core.store.session_turns, session)

    async def transcript(self, session: str, *, start: int = 0, limit: int | None = None) -> list[JsonObject]:
        return await self._offload(self._core.store.transcript, session, start, limit)

    async def media(self, session: str, digest: str) -> StoredMedia:
        return await self._offload(self._core.store.session_media, session, digest)

    async def import_session(self, session: str, messages: Sequence[Any]) -> None:
        await self._offload(self._core.import_session, session, messages)

    async def fork_session(self, session: str, new_session: str, before: str | None = None) -> None:
        await self._offload(self._core.fork_session, session, new_session, before)

    async def delete_session(self, session: str) -> bool:
        return await self._offload(self._core.store.delete_session, session)

    async def spend(self, tenant: str, since: date | None = None) -> list[DailySpend]:
        return await self._offload(self._core.spend, tenant, since)

    async def activity(self, every: Every = "minute", periods: int = 60) -> Activity:
        return await self._offload(self._core.activity, every, periods)

    async def set_quota(
        self,
        tenant: str,
        usd_per_day: Decimal | float | str | None = None,
        max_running: int | None = None,
        max_queued: int | None = None,
    ) -> None:
        fields = {"usd_per_day": usd_per_day, "max_running": max_running, "max_queued": max_queued}
        await self._offload(self._core.set_quota, tenant, fields)

    async def quota(self, tenant: str) -> Quota:
        return await self._offload(self._core.quota, tenant)

    async def list_agents(self) -> list[AgentDescriptor]:
        return await self._offload(list_agents, self._core.publications)

    async def delete_tenant(self, tenant: str) -> None:
        await self._offload(self._core.delete_tenant, tenant)

    async def list_models(self, provider: str | None = None) -> list[ModelDescriptor]:
        return (await self._offload(self._core.catalog_with, provider)).list_models(provider)

    async def get_model(self, provider: str, id: str) -> ModelDescriptor:
        return (await self._offload(self._core.catalog_with, provider)).get_model(provider, id)

    async def ping(self) -> None:
        await self._offload(self._core.ping)

    async def close(self) -> None:
        self._core.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
