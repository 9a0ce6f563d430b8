"""What the guarantees say must happen to turns and receipts. It knows nothing of Redis or of the scripts."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

MOST_LOSSES = 3
DEEPEST_CHILD = 4
#: The rig lowers it, so that play reaches it.
MOST_CHILDREN = 6


class Tool(NamedTuple):
    name: str
    kind: str = "call"
    parallel: bool = False
    idempotent: bool = False
    waits_for: str | None = None


CELL = Tool("exec", kind="cell")
#: A call to it is closed as soon as it is recorded.
MISSING = Tool("missing")
PLAIN_TOOLS = [
    Tool("refund"),
    Tool("notify", parallel=True),
    Tool("lookup", parallel=True, idempotent=True),
    Tool("wire", parallel=True, waits_for="approval"),
    Tool("ask", parallel=True, waits_for="answer"),
    MISSING,
]
STEP = Tool("model", kind="step")
HELPER = Tool("helper", kind="agent", parallel=True)
#: The rig treats it as a part of a tree too large to end in one script. It has a limit on calls of its own.
LARGE = Tool("large", kind="agent", parallel=True)
CALLS_OF_LARGE = 4


class Plan(NamedTuple):
    """The key of a sub-agent's call: its turn's id, and where to enter that turn if it is created."""

    turn_id: str
    turns: dict


@dataclass(eq=False)
class Claim:
    """One worker's attempt at a receipt, whether or not it was granted."""

    receipt_id: str
    token: str
    worker: str
    #: Whether its worker has been silent since it was made. No other claim may be taken over.
    neglected: bool = False


@dataclass(eq=False)
class Receipt:
    id: str
    turn: "Turn" = field(repr=False)
    tool: Tool
    parent: "Receipt | None" = field(default=None, repr=False)
    key: int = 0
    #: One of held, ready, delayed, claimed, waiting and joining; `None` once it is closed.
    phase: str | None = "held"
    status: str = "queued"
    #: The result that a worker or a client gave, if one did.
    result: str | None = None
    verdict: str | None = None
    #: Whether its tool has started a job, and the verdict that came for that, perhaps before.
    has_job: bool = False
    answer: str | None = None
    attempts: int = 0
    losses: float = 0
    #: Whether a worker has given it back before. The first time, it is sent again at once.
    deferred: bool = False
    rounds: int = 0
    claimed_round: int = 0
    granted: list[Claim] = field(default_factory=list)
    committed_by: Claim | None = None
    children: list["Receipt"] = field(default_factory=list, repr=False)
    #: For a step: the messages and updates that it was first to be sent, and what it has streamed.
    told: list[str] = field(default_factory=list)
    shown: str | None = None
    #: For an unknown call: whether it has a late result, and what it was reconciled as.
    late: bool = False
    happened: bool | None = None
    child: "Turn | None" = field(default=None, repr=False)

    @property
    def effect(self):
        """What must not happen twice, if anything."""
        return (
            (self.tool.name, self.key)
            if self.parent and not self.tool.idempotent and self.tool.kind != "agent"
            else None
        )

    @property
    def repeatable(self):
        """A cell is, because it goes on from its journal."""
        return self.tool.kind != "call" or self.tool.idempotent

    def is_held_by(self, claim):
        return self.phase == "claimed" and self.granted[-1] is claim


@dataclass(eq=False)
class Turn:
    id: str
    #: The turns that share its history, in the order admitted, itself among them.
    lineage: list["Turn"] = field(repr=False)
    max_calls: int
    #: Whether its time limits are short enough to be reached.
    hurried: bool
    started: bool = False
    ending: tuple[str, str] | None = None
    deleted: bool = False
    is_out_of_calls: bool = False
    #: Whether it has been superseded. It ends when the turns before it have, one batch later.
    doomed: bool = False
    resumed_by: "Turn | None" = field(default=None, repr=False)
    has_own_input: bool = True
    #: The id in its first entry. One that resumes a turn which never started takes that turn's input over.
    input_of: str | None = None
    steps: list[Receipt] = field(default_factory=list)
    receipts: dict[str, Receipt] = field(default_factory=dict)
    #: What a message must share with it, to steer it.
    limits: dict | None = None
    #: The steering messages that no step has been sent.
    unread: list[str] = field(default_factory=list)
    #: The unknown calls that its caller could have heard of, from a turn that had completed.
    heard_of: set = field(default_factory=set, repr=False)
    #: On a lineage's first turn: the unknown calls with news that no step has been sent.
    updates: list[str] = field(default_factory=list)
    #: If it completed: the unknown calls that it could tell of.
    told_of: set = field(default_factory=set, repr=False)
    #: For a child: the call that it answers, and whether that was closed before the child could be ended.
    call: Receipt | None = field(default=None, repr=False)
    is_abandoned: bool = False
    #: On a root: how many children have been allowed in its tree.
    descendants: int = 0
    #: On a lineage's first turn: the abandoned children that a chore has yet to look at.
    abandoned: list["Turn"] = field(default_factory=list, repr=False)

    @property
    def upwards(self):
        return [self, *self.call.turn.upwards] if self.call else [self]

    @property
    def root(self):
        return self.upwards[-1]

    @property
    def children(self):
        return [call.child for call in self.receipts.values() if call.child]

    @property
    def tree(self):
        return [self, *(turn for child in self.children for turn in child.tree)]

    @property
    def calls(self):
        return [receipt for receipt in self.receipts.values() if receipt.parent]

    @property
    def status(self):
        if self.ending:
            return self.ending[0]
        if any(receipt.phase == "waiting" for turn in self.tree for receipt in turn.receipts.values()):
            return "waiting"
        return "running" if self.started else "queued"

    @property
    def is_in_history(self):
        """The input of a superseded turn is, even if the turn never started."""
        if self.ending and self.unread:
            return True
        return self.started or (self.ending == ("cancelled", "superseded") and self.has_own_input)

    def add(self, tool, parent=None, key=0):
        siblings = parent.children if parent else self.steps
        receipt = Receipt(f"{(parent or self).id}-{len(siblings) + 1}", self, tool, parent, key)
        siblings.append(receipt)
        self.receipts[receipt.id] = receipt
        return receipt


def unfinished(lineage):
    return [turn for turn in lineage if not turn.ending]


def unknown_calls(turns):
    turns = dict.fromkeys(each for turn in turns for each in turn.tree)
    return [call for turn in turns for call in turn.calls if call.status == "unknown"]


def tell_of(call):
    """Something has become known of an unknown call."""
    call.turn.root.lineage[0].updates.append(call.id)
    if call.turn.call and not call.turn.ending:
        call.turn.updates.append(call.id)


def repeats_unknown_call(call):
    turn = call.turn.root
    return call.effect and any(
        each.effect == call.effect and each.happened is not False and each not in turn.heard_of
        for each in unknown_calls(turn.lineage)
    )


def steered_by(lineage, limits):
    """The turn that a message would steer, if any."""
    match unfinished(lineage):
        case [turn] if turn.limits == limits and not turn.doomed:
            return turn
    return None


def steer(turn, text):
    turn.unread.append(text)
    unstarted = [call for call in turn.calls if call.phase and not call.attempts]
    for call in unstarted:
        _close(call, "cancelled")
    for parent in dict.fromkeys(call.parent for call in unstarted):
        _advance(parent)
    for call in list(_waiting_below(turn)):
        if call.phase:
            settle(call, "cancelled")


def _waiting_below(turn):
    for child in (child for child in turn.children if child.call.phase):
        yield from (call for call in child.calls if call.phase == "waiting" and not call.attempts)
        yield from _waiting_below(child)


def admit(turn):
    turn.heard_of = {call for each in turn.lineage for call in each.told_of}
    turn.lineage.append(turn)
    _start_next(turn.lineage)


def may_resume(turn):
    later = turn.lineage[turn.lineage.index(turn) + 1 :]
    has_gone_on = unfinished(turn.lineage) or any(each.is_in_history for each in later)
    return turn.ending and turn.ending[0] != "completed" and not has_gone_on and not turn.call


def resume(stopped, turn_id):
    turn = Turn(turn_id, stopped.lineage, stopped.max_calls, stopped.hurried)
    turn.has_own_input = stopped.has_own_input and not stopped.is_in_history
    turn.input_of = (stopped.input_of or stopped.id) if turn.has_own_input else None
    turn.limits, stopped.resumed_by = stopped.limits, turn
    admit(turn)
    return turn


def delete(lineage):
    for turn in reversed(unfinished(lineage)):
        finish(turn, "cancelled", "cancelled")
    while lineage and lineage[0].abandoned:
        end_an_abandoned_child(lineage[0])
    for turn in (each for root in lineage for each in root.tree):
        turn.deleted = True


def supersede(lineage):
    for turn in unfinished(lineage):
        turn.doomed = True
    end_a_superseded_turn(lineage)


def end_a_superseded_turn(lineage):
    for turn in unfinished(lineage)[:1]:
        if turn.doomed:
            finish(turn, "cancelled", "superseded")


def end_an_abandoned_child(first_turn):
    if first_turn.abandoned and not (child := first_turn.abandoned.pop()).ending:
        finish(child, "cancelled", "cancelled")


def run_out_of_memory(receipt, *, in_session):
    """For a receipt that is due. A call that has begun before is allowed to finish."""
    turn = receipt.turn
    if receipt.parent:
        settle(receipt, "cancelled")
    else:
        turn.started |= in_session
        finish(turn, "incomplete", "out_of_memory")


def finish(turn, status, stop_reason):
    turn.ending = status, stop_reason
    for step in turn.steps:
        _abort(step)
    if status == "completed":
        turn.told_of = set(unknown_calls(turn.lineage))
    _start_next(turn.lineage)
    if turn.call and turn.call.phase:
        if status == "completed":
            settle(turn.call, status, turn.steps[-1].result)
        else:
            settle(turn.call, "failed", "The agent did not finish")


def may_claim(receipt, claim):
    return receipt.is_held_by(claim) or (receipt.phase == "ready" and claim not in receipt.granted)


def grant(receipt, claim):
    if not receipt.is_held_by(claim):
        receipt.granted.append(claim)
        receipt.phase, receipt.status, receipt.turn.started = "claimed", "running", True
        # A cell's next round goes on with the same attempt.
        receipt.attempts += receipt.claimed_round == receipt.rounds
        receipt.claimed_round = receipt.rounds
        if receipt.tool is STEP:
            turn, first = receipt.turn, receipt.turn.lineage[0]
            receipt.told += first.updates + turn.unread
            first.updates, turn.unread = [], []


def respond(step, calls, ending):
    _close(step, "completed")
    _add_calls(step, calls)
    if ending and not (ending[0] == "completed" and step.turn.unread):
        finish(step.turn, *ending)
    else:
        _advance(step)


def suspend(cell, calls):
    cell.rounds, cell.losses = cell.rounds + 1, 0
    cell.phase = "joining" if calls else "delayed"
    if calls:
        _add_calls(cell, calls)
        _advance(cell)


def settle(call, status, result=None):
    call.result = result
    _close(call, status)
    _advance(call.parent)


def await_job(call):
    call.has_job = True
    if call.answer:
        settle(call, "completed", call.answer)
    else:
        call.phase = call.status = "waiting"


def may_have_job(call):
    return call.tool.kind == "call" and call.attempts and (call.phase or call.status == "unknown")


def keep_late_result(call):
    if not call.late:
        call.late = True
        tell_of(call)


def put_back(receipt, phase):
    receipt.phase, receipt.status = phase, "running" if receipt.rounds else "queued"
    receipt.shown = None


def defer(call):
    put_back(call, "delayed" if call.deferred else "ready")
    call.attempts, call.deferred = call.attempts - 1, True


def interrupt(receipt, *, blameless=False, final=False, beside_calls=False):
    receipt.losses += 0 if blameless else 0.25 if beside_calls else 1
    if not final and receipt.repeatable and receipt.losses < MOST_LOSSES:
        put_back(receipt, "ready")
    elif final or receipt.parent:
        revoke(receipt)
    else:
        finish(receipt.turn, "failed", "error")


def revoke(receipt):
    if receipt.parent:
        _abort(receipt)
        _advance(receipt.parent)
    else:
        finish(receipt.turn, "cancelled", "cancelled")


def _start_next(lineage):
    for turn in unfinished(lineage)[:1]:
        if not turn.steps and not turn.doomed:
            turn.add(STEP).phase = "ready"


def _close(receipt, status):
    receipt.phase, receipt.status = None, status
    if status == "unknown" and receipt.answer:
        keep_late_result(receipt)


def _abort(receipt):
    for child in receipt.children:
        _abort(child)
    if receipt.phase and receipt.child:
        _close(receipt, "failed")
        if receipt.tool is LARGE:
            receipt.child.is_abandoned = True
            receipt.turn.root.lineage[0].abandoned.append(receipt.child)
        else:
            finish(receipt.child, "cancelled", "cancelled")
    elif receipt.phase:
        _close(receipt, "unknown" if receipt.attempts else "cancelled")


def _add_calls(parent, calls):
    turn = parent.turn
    for tool, key in calls:
        call = turn.add(tool, parent, key)
        if turn.unread:
            _close(call, "cancelled")
        elif tool is MISSING:
            _close(call, "failed")
        elif passed := [
            each for each in turn.upwards if sum(len(t.calls) for t in each.tree) > each.max_calls
        ]:
            _close(call, "cancelled")
            for each in passed:
                each.is_out_of_calls = True
        elif tool.kind == "agent":
            if len(turn.upwards) > DEEPEST_CHILD or turn.root.descendants >= MOST_CHILDREN:
                _close(call, "failed")
            else:
                turn.root.descendants += 1


def _start_child(call):
    turn_id, turns = call.key
    max_calls = CALLS_OF_LARGE if call.tool is LARGE else math.inf
    call.child = turns[turn_id] = Turn(turn_id, [], max_calls, call.turn.hurried, call=call)
    call.phase, call.status, call.attempts = "joining", "running", 1
    admit(call.child)


def refusal_of(call):
    """The status of a call that is due but must not start."""
    if call.attempts:
        return None
    holds_up_a_message = call.tool.waits_for and not call.verdict and call.turn.root.unread
    return (
        "cancelled"
        if call.turn.unread or holds_up_a_message
        else "failed"
        if repeats_unknown_call(call)
        else None
    )


def _advance(parent):
    """Once no call is under way: the next calls that run together, or else what follows them all."""
    turn, stage = parent.turn, []
    if any(call.phase not in (None, "held") for call in parent.children):
        return
    for call in (call for call in parent.children if call.phase):
        if stage and not (call.tool.parallel and stage[0].tool.parallel):
            break
        if status := refusal_of(call):
            _close(call, status)
        else:
            stage.append(call)
    for call in stage:
        call.phase, call.status = ("waiting", "waiting") if call.tool.waits_for else ("ready", "queued")
        if call.tool.kind == "agent":
            _start_child(call)
    if stage:
        return
    if parent.parent:
        parent.phase = "ready"
    elif any(each.is_out_of_calls for each in turn.upwards):
        finish(turn, "incomplete", "max_tool_calls")
    else:
        turn.add(STEP).phase = "ready"
