"""The client for threaded code."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, Generic, Self, TypeVar, Unpack

from turnwheel.activity import Activity, Every
from turnwheel.admission.agents import AgentDescriptor
from turnwheel.catalog import ModelDescriptor
from turnwheel.client.agents import list_agents
from turnwheel.client.core import Core, TurnHandle, completed
from turnwheel.events import TypedEvent
from turnwheel.filters import Filters, Statuses
from turnwheel.plumbing.jsontext import JsonObject, loads
from turnwheel.quota import Quota
from turnwheel.report import Output, Receipt, StoredMedia, TurnReport
from turnwheel.request import Limits, LimitsDict
from turnwheel.spend import DailySpend
from turnwheel.store.listing import Filter, Page
from turnwheel.submit_options import SubmitInput, SubmitOptions, Untyped

T = TypeVar("T")


class Turn(Generic[Output]):
    """A handle on a stored turn. Dropping it changes nothing."""

    def __init__(self, handle: TurnHandle) -> None:
        self.id = handle.id
        self._handle = handle

    def __repr__(self) -> str:
        return f"<Turn {self.id}>"

    def report(self) -> TurnReport[Output | None]:
        """The turn as it stands now."""
        return self._handle.report()

    def wait(self, timeout: float | None = None) -> TurnReport[Output | None]:
        """The final report, whatever its status. A `WaitTimeoutError` does not cancel the turn."""
        return self._handle.typed(self._handle.ending.block(timeout))

    def result(self, timeout: float | None = None) -> TurnReport[Output]:
        """Like `wait`, but raises `TurnError` unless the turn completed."""
        return completed(self.wait(timeout))

    def events(self, after: str | None = None, *, timeout: float | None = None) -> Iterator[TypedEvent]:
        """Every event after the cursor `after`, up to `turn.ended`. `timeout` bounds each silence."""
        follower = self._handle.events(after)
        while batch := follower.block(timeout):
            yield from batch

    def receipts(self, *, brief: bool = False) -> list[Receipt]:
        """Its steps and calls, in the order they were made. Brief ones lack `input`, `result` and `media`."""
        return self._handle.store.receipts(self.id, brief)

    def receipt(self, receipt_id: str) -> Receipt:
        """One of its own, or of its sub-agents'."""
        return self._handle.store.receipt(self.id, receipt_id)

    def request(self) -> JsonObject:
        """What was submitted, with its agent's options filled in. `input` is blocks, with media by digest."""
        return self._handle.store.request(self.id)

    def model_request(self, receipt_id: str) -> JsonObject:
        """The JSON body that a model step sent, with `sha256:DIGEST` for each file. It needs a worker."""
        body: JsonObject = loads(self._handle.model_request(receipt_id))
        return body

    def children(self) -> list["Turn"]:
        """The turns of its own sub-agents, in the order they began."""
        return [Turn(handle) for handle in self._handle.children()]

    def media(self, digest: str) -> StoredMedia:
        """An image or PDF of the turn's input or results."""
        return self._handle.store.media(self.id, digest)

    def cancel(self) -> TurnReport[Output | None]:
        """End the turn now, and give its final report. A turn that has ended stays as it is."""
        return self._handle.cancel()

    def resume(
        self, model: str | None = None, limits: Limits | LimitsDict | Untyped | None = None
    ) -> "Turn[Output]":
        """A new turn that goes on from this stopped one, and repeats nothing. Asking again gives the same."""
        return Turn(self._handle.resume({"model": model, "limits": limits}))

    def approve(
        self, receipt_id: str, *, input: Mapping[str, Any] | None = None, by: str | None = None
    ) -> None:
        """Let a call that waits for approval run, with `input` in place of the model's if it is given."""
        self._handle.approve(receipt_id, by, input)

    def deny(
        self, receipt_id: str, reason: str | None = None, *, by: str | None = None, job: bool = False
    ) -> None:
        """Fail a waiting call. The model reads `reason`. With `job`, it is the call's job that has failed."""
        self._handle.deny(receipt_id, reason, by, job)

    def answer(self, receipt_id: str, result: Any, *, by: str | None = None) -> None:
        """Give the result of a call to one of the request's `client_tools`, or of a `Deferred` one."""
        self._handle.answer(receipt_id, result, by)

    def reconcile(
        self, receipt_id: str, happened: bool, note: str | None = None, by: str | None = None
    ) -> None:
        """Record whether an `unknown` call took effect. The model is told, and reads `note`."""
        self._handle.reconcile(receipt_id, happened, note, by)


class Client:
    """Submits and follows turns. It is safe to share between threads and across a fork, and connects lazily.

    `url` and `prefix` default to `TURNWHEEL_REDIS_URL` and `TURNWHEEL_PREFIX`.
    """

    def __init__(self, url: str | None = None, *, prefix: str | None = None) -> None:
        self._core = Core(url, prefix)

    def for_tenant(self, name: str) -> Self:
        """A client with its own session names and request ids, which sees only its own turns.

        It uses this client's connections, so it is cheap to make and needs no closing.
        """
        client = copy.copy(self)
        client._core = self._core.for_tenant(name)
        return client

    def submit(
        self, input: SubmitInput, *, model: str | None = None, **options: Unpack[SubmitOptions[Output]]
    ) -> Turn[Output]:
        """Store a turn for the workers to run, or raise `AdmissionError` having stored nothing."""
        return Turn(self._core.submit({"input": input, "model": model, **options}))

    def turn(self, turn_id: str) -> Turn:
        """Find a turn again, or raise `NotFoundError`."""
        return Turn(self._core.turn(turn_id))

    def find(self, reference: str) -> Turn:
        """The turn that has this id, receipt id or `request_id`, or raise `NotFoundError`."""
        return Turn(self._core.find(reference))

    def turns(self, status: Statuses = None, **filters: Unpack[Filters]) -> Iterator[TurnReport]:
        """The reports of the turns that match, newest first. They are read a page at a time."""
        return _paged(self._core.listing.reports, Filter.for_turns(status, **filters))

    def calls(self, status: Statuses = None, **filters: Unpack[Filters]) -> Iterator[Receipt]:
        """The calls that are `waiting`, or `unknown` and not reconciled, newest first."""
        return _paged(self._core.listing.calls, Filter.for_calls(status, **filters))

    def pending(self, session: str) -> list[Turn]:
        """A session's unfinished turns, in the order they will run."""
        return [Turn(handle) for handle in self._core.pending(session)]

    def session_turn_ids(self, session: str) -> list[str]:
        """Every turn that a session has had, oldest first. The older ones may have expired."""
        return self._core.store.session_turns(session)

    def transcript(self, session: str, *, start: int = 0, limit: int | None = None) -> list[JsonObject]:
        """A session's history, oldest entry first."""
        return self._core.store.transcript(session, start, limit)

    def media(self, session: str, digest: str) -> StoredMedia:
        """An image or PDF that a session's transcript names."""
        return self._core.store.session_media(session, digest)

    def import_session(self, session: str, messages: Sequence[Any]) -> None:
        """Start a session from Chat Completions messages. Doing so again changes nothing."""
        self._core.import_session(session, messages)

    def fork_session(self, session: str, new_session: str, before: str | None = None) -> None:
        """Start `new_session` from a copy of the history, up to the turn whose id is `before`."""
        self._core.fork_session(session, new_session, before)

    def delete_session(self, session: str) -> bool:
        """Cancel a session's turns and remove all that is stored of it. False if there was none."""
        return self._core.store.delete_session(session)

    def spend(self, tenant: str, since: date | None = None) -> list[DailySpend]:
        """What a tenant's turns have used, by day and model, oldest first."""
        return self._core.spend(tenant, since)

    def activity(self, every: Every = "minute", periods: int = 60) -> Activity:
        """What is unfinished now, and the endings, waits and spend of up to 120 minutes or 744 hours."""
        return self._core.activity(every, periods)

    def set_quota(
        self,
        tenant: str,
        usd_per_day: Decimal | float | str | None = None,
        max_running: int | None = None,
        max_queued: int | None = None,
    ) -> None:
        """Replace a tenant's quota. What is left out is not limited. For the operator's client only."""
        fields = {"usd_per_day": usd_per_day, "max_running": max_running, "max_queued": max_queued}
        self._core.set_quota(tenant, fields)

    def quota(self, tenant: str) -> Quota:
        return self._core.quota(tenant)

    def list_agents(self) -> list[AgentDescriptor]:
        """The agents that requests can name, by name."""
        return list_agents(self._core.publications)

    def delete_tenant(self, tenant: str) -> None:
        """Cancel a tenant's turns and remove all that is stored of it. For the operator's client only."""
        self._core.delete_tenant(tenant)

    def list_models(self, provider: str | None = None) -> list[ModelDescriptor]:
        return self._core.catalog_with(provider).list_models(provider)

    def get_model(self, provider: str, id: str) -> ModelDescriptor:
        return self._core.catalog_with(provider).get_model(provider, id)

    def ping(self) -> None:
        """Raise `UnavailableError` unless Redis answers."""
        self._core.ping()

    def close(self) -> None:
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _paged(read: Callable[[Filter, str | None], Page[T]], wanted: Filter) -> Iterator[T]:
    page = read(wanted, None)
    yield from page.items
    while page.next:
        page = read(wanted, page.next)
        yield from page.items
