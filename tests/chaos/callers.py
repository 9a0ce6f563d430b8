"""A backend service's part: submitting a turn, following it, deciding, steering, cancelling and resuming."""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from tests.chaos import records
from tests.chaos.patience import PATIENCE_SECONDS, persist
from tests.chaos.plans import Plan, Task
from turnwheel import Turn
from turnwheel.errors import ConflictError, NotFoundError, WaitTimeoutError

_LOOK_AGAIN_SECONDS = 10
#: So that the run ends, even if a turn ahead never does.
_LONGEST_IN_LINE_SECONDS = 400
_MOST_RESUMPTIONS = 3


@dataclass
class Sighting:
    """A root turn, as its caller knows it."""

    turn: Turn
    #: What it answers, if it completes.
    task: Task
    is_resumption: bool = False
    #: What it read as the turn ended, with the final report that it was given.
    told: records.Record | None = None


@dataclass
class Visit:
    """What one caller saw."""

    plan: Plan
    turns: list[Sighting] = field(default_factory=list)
    was_steered: bool = False
    was_deleted: bool = False
    #: What it did that the records do not show.
    features: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def visit(rig, model, plan):
    caller = _Caller(rig, model, plan)
    try:
        caller.act()
    except Exception as error:
        caller.visit.problems.append(f"its caller got {error!r}")
    return caller.visit


class _Caller:
    def __init__(self, rig, model, plan):
        self.visit = Visit(plan)
        self._rig, self._model, self._plan = rig, model, plan
        self._client = rig.client_of(plan.tenant)

    def act(self):
        plan, seen = self._plan, self.visit.turns
        session = plan.tenant, plan.options.get("session")
        if history := self._model.answered.get(session):
            self._model.must_recall[plan.number] = history
            if persist(self._rig.is_history_archived, *session):
                self.visit.features.append("archived sessions continued")
        seen.append(Sighting(self._once(self._client.submit, plan.task.prompt, **plan.options), plan.task))
        if plan.cancels:
            time.sleep(plan.pause)
            persist(seen[0].turn.cancel)
        elif plan.correction:
            time.sleep(plan.pause)
            self._steer()
        for sighting in seen:
            sighting.told = self._record(sighting)

        for _ in range(_MOST_RESUMPTIONS if plan.resumes_after is not None else 0):
            if seen[-1].told.report.status == "completed" or not (turn := self._resume(seen[-1].turn)):
                break
            seen.append(Sighting(turn, seen[-1].task, is_resumption=True))
            seen[-1].told = self._record(seen[-1])
        if plan.shares_session and seen[-1].told.report.status == "completed":
            self._model.answered[session] = seen[-1].task.prompt
        if plan.deletes_after is not None:
            self._delete()

    def _delete(self):
        """About when the archive is copying it. What was read by then is all that the audit has."""
        time.sleep(self._plan.deletes_after)
        # Cancelling an ended turn changes nothing, but its answer is one that no failover undoes.
        if all(
            each.told.is_final and persist(each.turn.cancel) == each.told.report for each in self.visit.turns
        ):
            persist(self._client.delete_session, self._plan.options["session"])
            self.visit.was_deleted = True

    def _once(self, operation, *arguments, **options):
        turn = persist(operation, *arguments, **options)
        if self._plan.submits_twice and (again := persist(operation, *arguments, **options)).id != turn.id:
            self.visit.problems.append(f"one request became two turns: {turn.id} and {again.id}")
        return turn

    def _steer(self):
        """A message that comes too late to steer has a turn of its own."""
        plan, first = self._plan, self.visit.turns[0]
        options = plan.options | {
            "if_busy": "steer",
            "request_id": plan.options["request_id"] + "-correction",
        }
        turn = self._once(self._client.submit, plan.correction.prompt, **options)
        if turn.id != first.turn.id:
            self.visit.turns.append(Sighting(turn, plan.correction))
        else:
            self.visit.was_steered, first.task = True, plan.correction

    def _resume(self, turn):
        time.sleep(self._plan.resumes_after)
        is_archived = persist(self._rig.is_archived, turn.id)
        try:
            resumed = self._once(turn.resume, limits={"max_iterations": 50})
        except ConflictError as error:
            if error.code == "session_moved_on" and self._plan.shares_session:
                return None
            # The ending that the caller heard of was lost in a failover.
            if error.code == "not_resumable" and self._rig.fails_over:
                self._follow(turn)
                return None
            raise
        if is_archived:
            self.visit.features.append("archived turns resumed")
        return resumed

    def _record(self, sighting):
        return records.read(sighting.turn, sighting.task, self._plan, self._follow(sighting.turn))

    def _follow(self, turn):
        if not self._plan.reads_events:
            with suppress(WaitTimeoutError):
                return turn.wait(_LOOK_AGAIN_SECONDS)
        cursor = None
        began = heard_at = time.monotonic()
        while time.monotonic() - heard_at < PATIENCE_SECONDS:
            with suppress(WaitTimeoutError):
                for event in turn.events(cursor, timeout=_LOOK_AGAIN_SECONDS):
                    cursor, heard_at = event.cursor, time.monotonic()
                    if event.type == "turn.waiting":
                        self._decide(turn, [call["receipt_id"] for call in event.data["calls"]])
                if (report := persist(turn.report)).status.ended:
                    return report
                cursor = None
            # A failover can lose events that were heard, and put others behind the cursor.
            if self._rig.fails_over:
                self._decide(turn, _waiting_in(turn))
            if time.monotonic() - began < _LONGEST_IN_LINE_SECONDS and self._is_behind_another(turn):
                heard_at = time.monotonic()
        blocked_by = persist(turn.report).blocked_by
        raise TimeoutError(f"{turn.id} is stuck: no event for {PATIENCE_SECONDS} s, blocked by {blocked_by}")

    def _is_behind_another(self, turn):
        """Then it is rightly silent. If the one ahead is stuck, its own caller says so."""
        options = self._plan.options
        # A tenant at its quota gives nearly every place to its interactive turns, for as long as they come.
        if options.get("priority") == "batch" and persist(turn.report).blocked_by == "quota":
            return persist(lambda: any(self._client.turns("running")))
        line = persist(self._client.pending, options["session"]) if "session" in options else []
        return turn.id in [each.id for each in line[1:]]

    def _decide(self, root, receipt_ids):
        for receipt_id in receipt_ids:
            # The turn may have been steered or superseded meanwhile, or the receipt lost in a failover.
            with suppress(ConflictError, NotFoundError):
                persist(root.approve if self._plan.approves else root.deny, receipt_id)


def _waiting_in(turn):
    own = [receipt.id for receipt in persist(turn.receipts) if receipt.status == "waiting"]
    return own + [receipt_id for child in persist(turn.children) for receipt_id in _waiting_in(child)]
