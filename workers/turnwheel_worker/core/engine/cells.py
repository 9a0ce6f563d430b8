"""Running one round of a Code Mode cell, and answering `tool_search`."""

from collections.abc import Sequence

from turnwheel.plumbing.jsontext import check_readable
from turnwheel.request import TurnOptions
from turnwheel.store.keys import partition_in, turn_of
from turnwheel.transcript import prose
from turnwheel.transcript.results import fit
from turnwheel_worker.core.engine.claims import Claim, TaskResult
from turnwheel_worker.core.engine.services import Services
from turnwheel_worker.core.turn.dispatch import SEARCH_ARGUMENTS, Dispatcher, closed_call
from turnwheel_worker.core.turn.progress import Progress
from turnwheel_worker.store.grants import CallEnding, CallGrant, PlannedCall
from turnwheel_worker.store.journal import CellJournal
from turnwheel_worker.tools.codemode import (
    Cell,
    Finished,
    NestedCall,
    Round,
    Settlement,
)
from turnwheel_worker.tools.codemode.search import DEFAULT_LIMIT


class CellRunner:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._sandbox = services.commons.sandbox
        self._dispatchers = services.commons.dispatchers

    def run(self, claim: Claim, grant: CallGrant) -> TaskResult | None:
        assert grant.round is not None
        dispatcher = self._dispatcher(claim)
        if dispatcher is None:
            return TaskResult("cancelled")
        journal = _Journal(
            CellJournal(self._services.link, claim.receipt_id, grant.scope), claim, grant, dispatcher
        )
        try:
            result = self._sandbox.advance(claim.receipt_id, grant.round, journal, claim.signal)
        except _ClosedError:
            return TaskResult("unknown")
        if not claim.conclude():
            return None
        if isinstance(result, Finished):
            return self._finish(claim, result)
        calls = [_plan(dispatcher, call) for call in result.calls]
        with self._services.handovers.for_calls(claim, calls) as handover:
            wake_at = result.wake_at_ms or 0
            suspended = self._store.suspend_cell(
                claim, calls, wake_at, result.checkpoint, result.snapshot, handover
            )
        if not suspended:
            return TaskResult("unknown")
        if not calls and result.wake_at_ms:
            self._services.expect_timer(0)
        return TaskResult("running", is_round_over=True)

    def search(self, claim: Claim, grant: CallGrant) -> TaskResult | None:
        dispatcher = self._dispatcher(claim)
        if dispatcher is None:
            return TaskResult("cancelled")
        if problem := SEARCH_ARGUMENTS.mistake_in(grant.input):
            return self._finish(claim, Finished(False, prose.INVALID_ARGUMENTS % problem, {}))
        limit = int(grant.input.get("limit", DEFAULT_LIMIT))
        return self._finish(
            claim, Finished(True, dispatcher.tools.index.search(grant.input["query"], limit), {})
        )

    def _finish(self, claim: Claim, finished: Finished) -> TaskResult:
        status = "completed" if finished.ok else "failed"
        try:
            result = fit(finished.result)
        except ValueError:
            status, result = "failed", fit(prose.RESULT_TOO_DEEP % "cell")
        return self._services.committer.finish(claim, CallEnding(status, result, stored=finished.stored))

    def _dispatcher(self, claim: Claim) -> Dispatcher | None:
        """`None` if the turn has been deleted."""
        turn_id = turn_of(claim.receipt_id)
        known = self._dispatchers.take(turn_id)
        if known is None:
            options, progress = self._store.request_of(turn_id)
            if not (options and progress):
                return None
            toolset = self._services.toolsets.find(Progress.decode(progress).toolset)
            dispatcher = Dispatcher(toolset, TurnOptions.model_validate_json(options), partition_in(turn_id))
            known = dispatcher, len(options)
        self._dispatchers.put(turn_id, known, known[1])
        return known[0]


def _plan(dispatcher: Dispatcher, call: NestedCall) -> PlannedCall:
    planned = dispatcher.plan(call.name, call.input, nested=True)
    try:
        check_readable(planned.input)
    except ValueError:
        return closed_call(call.name, {}, "failed", prose.INPUT_TOO_DEEP)
    return planned


class _ClosedError(Exception):
    """The cell was closed while it ran, and its journal went with it."""


class _Journal:
    def __init__(self, stored: CellJournal, claim: Claim, grant: CallGrant, dispatcher: Dispatcher) -> None:
        self._stored = stored
        self._claim = claim
        self._grant = grant
        self._dispatcher = dispatcher

    def cell(self) -> Cell:
        tools = self._dispatcher.tools.in_cells
        return Cell(
            self._claim.receipt_id, self._grant.input["code"], tools, self._stored.stored(), self._grant.seed
        )

    def rounds(self, start: int) -> Sequence[Round]:
        last = self._grant.round or 0
        rounds = []
        settlements: list[Settlement] = []
        for entry in self._stored.entries(start, last):
            if entry.call is None:
                rounds.append(Round(entry.at_ms, settlements))
                settlements = []
            else:
                settlements.append(Settlement(entry.call, entry.completed, entry.result, entry.at_ms))
        if len(rounds) != last - start + 1:
            raise _ClosedError
        return rounds

    def checkpoint(self) -> str:
        return self._grant.checkpoint

    def snapshot(self) -> tuple[int, bytes] | None:
        return self._stored.snapshot()
