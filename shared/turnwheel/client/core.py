"""Everything that the clients do, as short blocking operations."""

import weakref
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from turnwheel.admission import admit
from turnwheel.catalog import Catalog
from turnwheel.client.following import EndingFollower, EventFollower
from turnwheel.client.inbox import Inbox
from turnwheel.errors import TurnError, TurnwheelError
from turnwheel.plumbing import tracing
from turnwheel.plumbing.jsontext import JsonObject, well_formed
from turnwheel.report import ErrorDetail, TurnReport, TurnStatus
from turnwheel.schemas.output import parse_output
from turnwheel.settings import Settings
from turnwheel.store.link import Link
from turnwheel.store.submitting import new_turn_id, store_turn
from turnwheel.store.turns import TurnStore
from turnwheel.transcript.results import fit

CONNECTIONS = 6
_PATIENCE_SECONDS = 1.0
_LONGEST_NAME = 256


class Core:
    def __init__(self, url: str | None, prefix: str | None) -> None:
        self._settings = Settings.from_environ(redis_url=url, prefix=prefix)
        self.link = Link(self._settings, name="client", size=CONNECTIONS, patience=_PATIENCE_SECONDS)
        self.store = TurnStore(self.link)
        self.inbox = Inbox(self.link)
        weakref.finalize(self, self.inbox.close)

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog.load(self._settings.catalog)

    def submit(self, arguments: JsonObject) -> "TurnHandle":
        request = admit(arguments, self.catalog)
        options = request.options
        turn = TurnHandle(self, new_turn_id(), request.output_type)
        # Signing up here saves `wait` a round trip. A client that never waits has no inbox to sign up.
        version, inbox = turn.ending.feed.version, self.inbox.id if self.inbox.subscription else None
        with tracing.span("invoke_agent", "") as span:
            context = {"metadata": options.metadata, "trace": span.carrier()}
            context = {name: value for name, value in context.items() if value}
            stored = store_turn(self.link, self._settings, turn.id, request, context, inbox)
            span.describe(
                {"turnwheel.turn.id": stored.id, **tracing.model_attributes(options.model, options.session)}
            )
        if stored.id != turn.id:
            return TurnHandle(self, stored.id, request.output_type)
        if stored.signed_up:
            turn.ending.signed_up_at = version
        return turn

    def turn(self, turn_id: str) -> "TurnHandle":
        turn = TurnHandle(self, turn_id)
        turn.report()
        return turn

    def pending(self, session: str) -> list["TurnHandle"]:
        return [TurnHandle(self, turn_id) for turn_id in self.store.pending(session)]

    def close(self) -> None:
        self.inbox.close()
        self.link.close()


class TurnHandle:
    def __init__(self, core: Core, turn_id: str, output_type: type[BaseModel] | None = None) -> None:
        self.id = turn_id
        self.store = core.store
        self.ending = EndingFollower(core.store, core.inbox, turn_id)
        self._core = core
        self._output_type = output_type

    def events(self, after: str | None) -> EventFollower:
        return EventFollower(self.store, self._core.inbox, self.id, after)

    def report(self) -> TurnReport:
        return self.typed(self.store.report(self.id)[0])

    def cancel(self) -> TurnReport:
        return self.typed(self.store.cancel(self.id))

    def typed(self, report: TurnReport) -> TurnReport:
        if self._output_type is None or report.output is None:
            return report
        try:
            return replace(report, output=parse_output(self._output_type, report.output))
        except TurnwheelError as error:
            # The class's own validators refused what its schema allowed. The report must stay readable.
            return replace(report, error=report.error or ErrorDetail(error.code, error.message))

    def approve(self, receipt_id: str, by: str | None) -> None:
        self.store.decide(self.id, receipt_id, "approved", None, _who(by))

    def deny(self, receipt_id: str, reason: str | None, by: str | None) -> None:
        self.store.decide(self.id, receipt_id, "denied", fit(str(reason)) if reason else None, _who(by))

    def answer(self, receipt_id: str, result: Any, by: str | None) -> None:
        try:
            sized = fit(result)
        except (TypeError, ValueError, RecursionError) as error:
            raise TurnwheelError(f"An answer must be JSON data: {error}", code="invalid_answer") from None
        if sized.too_large_for_cell:
            raise TurnwheelError("An answer may be at most 8 MiB.", code="invalid_answer")
        self.store.decide(self.id, receipt_id, "answered", sized, _who(by))


def completed(report: TurnReport) -> TurnReport:
    if report.status != TurnStatus.COMPLETED or report.error:
        raise TurnError(report)
    return report


def _who(by: str | None) -> str | None:
    if by is not None and not (isinstance(by, str) and len(by) <= _LONGEST_NAME):
        raise TurnwheelError(f"`by` must be text of up to {_LONGEST_NAME} characters.", code="invalid_value")
    return by and well_formed(by)
