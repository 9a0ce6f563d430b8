"""Everything that the clients do, as short blocking operations."""

import copy
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cached_property, partial
from typing import Any

from pydantic import ValidationError

from turnwheel.activity import Activity, Every
from turnwheel.admission import Admitted, admit, readmit
from turnwheel.admission.admit import FindAgent
from turnwheel.admission.importing import read_history
from turnwheel.catalog import PROVIDERS, Catalog
from turnwheel.catalog.names import name_problem
from turnwheel.catalog.published import models_of
from turnwheel.client.agents import find_agent
from turnwheel.client.fleet_catalog import FleetCatalog
from turnwheel.client.following import EndingFollower, EventFollower
from turnwheel.client.inbox import Inbox
from turnwheel.errors import AdmissionError, NotFoundError, TurnError, TurnwheelError, UnavailableError
from turnwheel.plumbing import tracing
from turnwheel.plumbing.jsontext import JsonObject, well_formed
from turnwheel.quota import Quota
from turnwheel.report import ErrorDetail, TurnReport, TurnStatus
from turnwheel.request import EditedInput, ForkRequest, SessionName
from turnwheel.schemas.explain import explain, validated
from turnwheel.schemas.fields import brief
from turnwheel.schemas.output import parse_output
from turnwheel.settings import Settings
from turnwheel.spend import DailySpend
from turnwheel.store.activity import read_activity
from turnwheel.store.branching import Branches
from turnwheel.store.errands import Errands
from turnwheel.store.link import Link
from turnwheel.store.listing import Listing
from turnwheel.store.partition import Links, Partitions
from turnwheel.store.publications import Publications, Reading
from turnwheel.store.requests import MODEL_REQUEST
from turnwheel.store.submitting import StoredTurn, Submissions, new_turn_id
from turnwheel.store.tenants import TenantStore
from turnwheel.store.turns import TurnStore, turn_named_by
from turnwheel.transcript.results import fit

CONNECTIONS = 6
_PATIENCE_SECONDS = 1.0
_LONGEST_NAME = 256
LONGEST_NOTE = 4096


class Core:
    def __init__(self, url: str | None, prefix: str | None, *, patience: float = _PATIENCE_SECONDS) -> None:
        """`patience` is for how many seconds an operation is tried while Redis is away."""
        self._settings = Settings.from_environ(redis_url=url, prefix=prefix)
        self.partitions = Partitions(self._settings, patience=patience)
        self.links = Links(self.partitions, "client", size=CONNECTIONS, patience=patience)
        self._inboxes: dict[int, Inbox] = {}
        self.publications = Publications(self.links.of_tenant(None))
        weakref.finalize(self, _close_all, self._inboxes)
        #: For a tenant's core, the operator's, whose connections it uses.
        self._owner: Core | None = None
        self._act_for(None)

    def _act_for(self, tenant: str | None) -> None:
        self.tenant = tenant
        #: To the partition of this tenant, or of the operator's own turns. A turn's id may lead to another.
        self.link = self.links.of_tenant(tenant)
        self.publications = self.publications.at(self.link)
        self.errands = Errands(self.link)
        self.store = TurnStore(self.link, tenant)
        self.listing = Listing(self.links, tenant)
        self._submissions = Submissions(self.link, self._settings, tenant)

    def store_of(self, turn_id: str) -> TurnStore:
        """Like `store`, in the partition that holds this turn."""
        link = self.links.of_turn(turn_id)
        return self.store if link is self.link else TurnStore(link, self.tenant)

    def inbox_of(self, partition: int) -> Inbox:
        inboxes = self._inboxes
        return inboxes.get(partition) or inboxes.setdefault(partition, Inbox(self.links.numbered(partition)))

    def for_tenant(self, name: str) -> "Core":
        core = copy.copy(self)
        core._owner = self._owner or self
        core._act_for(self._allowed_tenant(name))
        return core

    @cached_property
    def catalog(self) -> Catalog:
        return self._owner.catalog if self._owner else Catalog.load(self._settings.catalog)

    def catalog_with(self, provider: str | None) -> Catalog:
        """Only a provider that the workers declare is looked up in Redis."""
        if provider is None or provider in PROVIDERS or name_problem(provider):
            return self.catalog
        self.publications.read(models_of(provider))
        return self.publications.relying(
            lambda reading: FleetCatalog(self.catalog, reading).of(provider, "provider")
        )

    def submit(self, arguments: JsonObject) -> "TurnHandle":
        return self.publications.relying(lambda reading: self._submit(arguments, reading))

    def try_out(self, arguments: JsonObject) -> None:
        """Check a request as `submit` would, the fleet's tools and keys included, and store nothing."""
        self.publications.relying(lambda reading: self._submissions.try_out(self._admit(arguments, reading)))

    def _admit(self, arguments: JsonObject, reading: Reading) -> Admitted:
        return _relying_on(reading, admit(arguments, *self._as_published(reading)))

    def _submit(self, arguments: JsonObject, reading: Reading) -> "TurnHandle":
        request = self._admit(arguments, reading)
        options = request.options
        with tracing.span("invoke_agent", options.agent or "") as span:
            span.describe({"gen_ai.agent.name": options.agent})
            context = {"metadata": options.metadata, "trace": span.carrier()}
            context = {name: value for name, value in context.items() if value}
            turn = self._new_turn(
                self.link,
                lambda id, inbox: self._submissions.admit(id, request, context, inbox),
                request.output_type,
            )
            span.describe({"turnwheel.turn.id": turn.id, "turnwheel.tenant": self.tenant})
            span.describe(tracing.model_attributes(options.model, options.session))
        return turn

    def resume(self, stopped: "TurnHandle", changes: JsonObject) -> "TurnHandle":
        publications = self.publications.at(self.links.of_turn(stopped.id))
        return publications.relying(lambda reading: self._resume(stopped, changes, reading))

    def _resume(self, stopped: "TurnHandle", changes: JsonObject, reading: Reading) -> "TurnHandle":
        request = _relying_on(
            reading,
            readmit(stopped.store.stored_request(stopped.id).options, changes, *self._as_published(reading)),
        )
        link = self.links.of_turn(stopped.id)
        submissions = Submissions(link, self._settings, self.tenant)
        return self._new_turn(
            link, lambda id, inbox: submissions.resume(id, stopped.id, request, inbox), stopped.output_type
        )

    def _as_published(self, reading: Reading) -> tuple[FleetCatalog, FindAgent]:
        return FleetCatalog(self.catalog, reading), partial(find_agent, self.publications, reading)

    def _new_turn(
        self, link: Link, store: Callable[[str, str | None], StoredTurn], output_type: Any
    ) -> "TurnHandle":
        turn = TurnHandle(self, new_turn_id(link.keys.number), output_type)
        # Signing up here saves `wait` a round trip. A client that never waits has no inbox to sign up.
        version = turn.ending.feed.version
        stored = store(turn.id, turn.inbox.id if turn.inbox.subscription else None)
        if stored.id != turn.id:
            return TurnHandle(self, stored.id, output_type)
        if stored.signed_up:
            turn.ending.signed_up_at = version
        return turn

    def turn(self, turn_id: str) -> "TurnHandle":
        turn = TurnHandle(self, turn_id)
        turn.report()
        return turn

    def find(self, reference: str) -> "TurnHandle":
        # A tool may have submitted a turn with its own receipt's id as the `request_id`, so ids go first.
        with suppress(NotFoundError):
            return self.turn(turn_named_by(reference))
        if turn_id := self.store.turn_with_request_id(reference):
            return self.turn(turn_id)
        hint = "It may have expired" + ("." if self.tenant else ", or be a tenant's `request_id`.")
        raise NotFoundError(f"There is no turn {brief(reference)}. {hint}", code="turn_not_found")

    def pending(self, session: str) -> list["TurnHandle"]:
        return [TurnHandle(self, turn_id) for turn_id in self.store.pending(session)]

    def import_session(self, session: str, messages: Any) -> None:
        history = read_history(validated(SessionName, {"session": session}).session, messages)
        Branches(self.link, self._settings, self.tenant).import_history(history)

    def fork_session(self, session: str, new_session: str, before: str | None) -> None:
        source = validated(SessionName, {"session": session}).session
        request = validated(ForkRequest, {"new_session": new_session, "before": before})
        Branches(self.link, self._settings, self.tenant).fork(source, request)

    def spend(self, tenant: str, since: date | None) -> list[DailySpend]:
        if isinstance(since, datetime):
            since = since.astimezone(UTC).date()
        return self._tenant_store(tenant).spend(since)

    def activity(self, every: Every, periods: int) -> Activity:
        return read_activity(self._visible_links(), self.tenant, every, periods)

    def quota(self, tenant: str) -> Quota:
        return self._tenant_store(tenant).quota()

    def set_quota(self, tenant: str, fields: JsonObject) -> None:
        store = self.administer(tenant)
        try:
            quota = Quota.model_validate(fields)
        except ValidationError as error:
            raise explain(error, Quota) from None
        store.set_quota(quota)

    def delete_tenant(self, tenant: str) -> None:
        store = self.administer(tenant)
        store.begin_deleting()
        while store.erase_some():
            pass

    def administer(self, tenant: str) -> TenantStore:
        """A tenant could otherwise lift its own budget."""
        if self.tenant is not None:
            raise AdmissionError("invalid_value", "tenant", "only the operator's client may do this")
        return self._tenant_store(tenant)

    def ping(self) -> None:
        """For the operator, any partition will do: while one is away, the others' tenants are served."""
        *others, last = self._visible_links()
        for link in others:
            with suppress(UnavailableError):
                link.command("PING")
                return
        last.command("PING")

    def close(self) -> None:
        if self._owner is None:
            _close_all(self._inboxes)
            self.links.close()

    def _visible_links(self) -> list[Link]:
        return self.links.all() if self.tenant is None else [self.link]

    def _tenant_store(self, tenant: str) -> TenantStore:
        return TenantStore(self.links.of_tenant(self._allowed_tenant(tenant)), tenant)

    def _allowed_tenant(self, name: str) -> str:
        check_tenant(name)
        if self.tenant not in (None, name):
            raise AdmissionError("invalid_value", "tenant", f"this client acts only for {brief(self.tenant)}")
        return name


class TurnHandle:
    def __init__(self, core: Core, turn_id: str, output_type: Any = None) -> None:
        self.id = turn_id
        self.store = core.store_of(turn_id)
        self.inbox = core.inbox_of(core.partitions.number_of_turn(turn_id))
        self.ending = EndingFollower(self.store, self.inbox, turn_id)
        self._core = core
        self.output_type = output_type

    def events(self, after: str | None) -> EventFollower:
        return EventFollower(self.store, self.inbox, self.id, after)

    def report(self) -> TurnReport:
        return self.typed(self.store.report(self.id)[0])

    def model_request(self, receipt_id: str) -> bytes:
        provider = self.store.stored_request(self.id, receipt_id).model_asked.partition("/")[0]
        arguments = {"tenant": self._core.tenant, "turn": self.id, "receipt": receipt_id}
        errands = Errands(self._core.links.of_turn(self.id))
        return bytes(errands.run(MODEL_REQUEST + provider, arguments))

    def cancel(self) -> TurnReport:
        return self.typed(self.store.cancel(self.id))

    def children(self) -> list["TurnHandle"]:
        return [TurnHandle(self._core, id) for id in self.store.children(self.id)]

    def resume(self, changes: JsonObject) -> "TurnHandle":
        return self._core.resume(self, changes)

    def typed(self, report: TurnReport) -> TurnReport:
        if self.output_type is None or report.output is None:
            return report
        try:
            return replace(report, output=parse_output(self.output_type, report.output))
        except TurnwheelError as error:
            # The class's own validators refused what its schema allowed. The report must stay readable.
            return replace(report, error=report.error or ErrorDetail(error.code, error.message))

    def approve(self, receipt_id: str, by: str | None, input: Any) -> None:
        edited = None if input is None else validated(EditedInput, {"input": input}).input
        self.store.decide(self.id, receipt_id, "approved", None, _who(by), edited)

    def deny(self, receipt_id: str, reason: str | None, by: str | None, job: bool) -> None:
        sized = fit(str(reason)) if reason else None
        self.store.decide(self.id, receipt_id, "denied", sized, _who(by), job=job)

    def answer(self, receipt_id: str, result: Any, by: str | None) -> None:
        try:
            sized = fit(result)
        except (TypeError, ValueError, RecursionError) as error:
            raise TurnwheelError(f"An answer must be JSON data: {error}", code="invalid_answer") from None
        if sized.too_large_for_cell:
            raise TurnwheelError("An answer may be at most 8 MiB.", code="invalid_answer")
        self.store.decide(self.id, receipt_id, "answered", sized, _who(by))

    def reconcile(self, receipt_id: str, happened: bool, note: str | None, by: str | None) -> None:
        # Taking "no" for true, or `None` for false, would record the opposite of what was meant.
        if not isinstance(happened, bool):
            raise TurnwheelError("`happened` must be True or False.", code="invalid_value")
        self.store.reconcile(self.id, receipt_id, happened, _text(note, "note", LONGEST_NOTE), _who(by))


def check_tenant(name: str, path: str = "tenant") -> None:
    is_text = isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()
    # HTTP drops the spaces around a header's value, which would make one tenant's name another's.
    if not is_text or name != name.strip():
        reason = f"must be 1 to {_LONGEST_NAME} printable characters with no space at either end"
        raise AdmissionError("invalid_value", path, f"{reason}, not {brief(name)}")


def completed(report: TurnReport) -> TurnReport:
    if report.status != TurnStatus.COMPLETED or report.error:
        raise TurnError(report)
    return report


def _close_all(inboxes: dict[int, Inbox]) -> None:
    for inbox in list(inboxes.values()):
        inbox.close()


def _relying_on(reading: Reading, request: Admitted) -> Admitted:
    return replace(request, relies_on=reading.needs)


def _who(by: str | None) -> str | None:
    return _text(by, "by", _LONGEST_NAME)


def _text(text: str | None, name: str, longest: int) -> str | None:
    if text is not None and not (isinstance(text, str) and len(text) <= longest):
        raise TurnwheelError(f"`{name}` must be text of up to {longest} characters.", code="invalid_value")
    return text and well_formed(text)
