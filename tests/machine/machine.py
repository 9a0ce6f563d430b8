"""The moves that Hypothesis plays, and what must hold after each one and at the end."""

import sys

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.machine import model
from tests.machine.checks import check_events, check_history, check_turn
from tests.machine.world import MORTALS, SHORT_LIMIT_SECONDS, SURVIVOR, World

_MOST_UNFINISHED = 4
_MOST_CLOSING_ROUNDS = 200
_SHORT_LIMITS = dict.fromkeys(("timeout_seconds", "waiting_timeout_seconds"), SHORT_LIMIT_SECONDS)
_TOOLS = [model.CELL, model.CELL, *model.PLAIN_TOOLS, model.HELPER, model.LARGE]

sessions = st.sampled_from(["ours", "theirs"])
limits = st.sampled_from(
    [{"max_tool_calls": 99}, {"max_tool_calls": 99, **_SHORT_LIMITS}, {"max_tool_calls": 3}]
)
requests = st.builds(
    lambda request, session: request | session,
    st.fixed_dictionaries(
        {"input": st.just("Go."), "model": st.just("anthropic/claude-sonnet-5"), "limits": limits},
        optional={"request_id": st.sampled_from(["a", "b"])},
    ),
    st.just({})
    | st.fixed_dictionaries(
        {"session": sessions, "if_busy": st.sampled_from(["queue", "queue", "reject", "supersede", "steer"])}
    ),
)
calls = st.lists(
    st.tuples(st.sampled_from(_TOOLS), st.sampled_from([0, 0, 1])),
    min_size=1,
    max_size=4,
)
workers = st.sampled_from([*MORTALS, SURVIVOR])
picks = st.integers(0, 30)


def _one_of(items, pick):
    """Small picks, which Hypothesis favours, give the newest."""
    return items[-1 - pick % len(items)]


class Machine(RuleBasedStateMachine):
    def __init__(self, rig):
        super().__init__()
        self.rig, self.world = rig, World(rig)
        self.delivered, self.settled = [], set()

    def live_claims(self):
        return [claim for claim in self.world.claims if self.world.holds(claim)]

    def kept_turns(self):
        return [turn for turn in self.world.turns.values() if not turn.deleted]

    def asked_calls(self):
        return [call for turn in self.kept_turns() for call in turn.calls if call.tool.waits_for]

    def pop(self, pick, worker, *, keep_copy=False):
        """Any message may come first."""
        if not (messages := self.rig.messages()):
            return None
        message = messages[pick % len(messages)]
        if not keep_copy:
            self.rig.remove(message)
        self.delivered.append(message[2])
        return self.world.deliver(message[2], worker)

    # Clients.

    @initialize(request=requests, calls=calls)
    def begin_with_calls_under_way(self, request, calls):
        self.world.submit(request, reply_lost=False)
        self.world.commit(self.pop(0, SURVIVOR), calls)

    @precondition(lambda self: len(model.unfinished(self.kept_turns())) < _MOST_UNFINISHED)
    @rule(request=requests, reply_lost=st.booleans())
    def submit(self, request, reply_lost):
        self.world.submit(request, reply_lost)

    @precondition(lambda self: self.world.requests)
    @rule(pick=picks, change=st.sampled_from([{}, {"model": "openai/gpt-5.5", "request_id": "c"}]))
    def submit_again(self, pick, change):
        request, _ = _one_of(list(self.world.requests.values()), pick)
        self.world.submit(request | change, reply_lost=False)

    @precondition(lambda self: any(turn.ending for turn in self.kept_turns()))
    @rule(pick=picks)
    def resume(self, pick):
        self.world.resume(_one_of(self.kept_turns(), pick))

    @precondition(asked_calls)
    @rule(pick=picks, verdict=st.sampled_from(["approved", "answered", "denied"]))
    def decide(self, pick, verdict):
        self.world.decide(_one_of(self.world.receipts("waiting") or self.asked_calls(), pick), verdict)

    def started_calls(self):
        return [call for turn in self.kept_turns() for call in turn.calls if model.may_have_job(call)]

    # A job may answer at any time, so its start and its answer share one move.
    @precondition(started_calls)
    @rule(pick=picks, moves=st.sampled_from([["start"], ["start"], ["answer"], ["answer", "start"]]))
    def run_a_job(self, pick, moves):
        call = _one_of(self.started_calls(), pick)
        if "answer" in moves:
            self.world.decide(call, "answered")
        if "start" in moves:
            self.world.start_job(call.granted[-1])

    def turns_in_sessions(self):
        return [turn for lineage in self.world.sessions.values() for turn in model.unfinished(lineage)]

    @precondition(lambda self: 0 < len(self.turns_in_sessions()) < _MOST_UNFINISHED)
    @rule(pick=picks, request_id=st.sampled_from([None, None, "d", "e"]), reply_lost=st.booleans())
    def steer(self, pick, request_id, reply_lost):
        self.world.steer(_one_of(self.turns_in_sessions(), pick), request_id, reply_lost)

    @precondition(lambda self: model.unknown_calls(self.kept_turns()))
    @rule(pick=picks, happened=st.booleans(), any_call=st.sampled_from([False, False, False, True]))
    def reconcile(self, pick, happened, any_call):
        turns = self.kept_turns()
        calls = [call for turn in turns for call in turn.calls] if any_call else model.unknown_calls(turns)
        self.world.reconcile(_one_of(calls, pick), happened)

    # These end turns, so they share one move, or few turns would get far.
    @precondition(kept_turns)
    @rule(
        how=st.sampled_from(["revoke", "revoke", "cancel", "delete", "supersede", "exhaust"]),
        pick=picks,
        session=sessions,
    )
    def cut_short(self, how, pick, session):
        receipts = self.world.receipts("held", "ready", "delayed", "claimed", "waiting", "joining")
        if how == "delete":
            if pick % 4 == 0:
                self.supersede_a_line(session, 2)
            self.world.delete_session(session, caller_lost=pick % 2 == 0)
        elif how == "supersede":
            self.supersede_a_line(session, 2 + pick % 2)
        elif how == "exhaust":
            self.world.deliver_without_memory(lambda: self.pop(pick, SURVIVOR))
        elif how == "revoke" and receipts:
            self.world.revoke(_one_of(receipts, pick))
        else:
            self.world.cancel(_one_of(self.kept_turns(), pick))

    def supersede_a_line(self, session, count):
        request = {"input": "Go.", "model": "anthropic/claude-sonnet-5", "limits": {"max_tool_calls": 99}}
        for if_busy in [*count * ["queue"], "supersede"]:
            self.world.submit(request | {"session": session, "if_busy": if_busy}, reply_lost=False)
        if count % 2:
            self.world.cancel(self.world.sessions[session][-1])

    # Workers.

    @precondition(lambda self: self.world.chores)
    @rule(pick=picks)
    def do_a_chore(self, pick):
        self.world.do_chore(_one_of(self.world.chores, pick))

    @precondition(lambda self: self.world.with_abandoned_children())
    @rule(pick=picks)
    def end_an_abandoned_child(self, pick):
        self.world.end_an_abandoned_child(_one_of(self.world.with_abandoned_children(), pick))

    @precondition(lambda self: self.world.receipts("ready"))
    @rule(pick=picks, worker=workers, keep_copy=st.booleans())
    def claim(self, pick, worker, keep_copy):
        self.pop(pick, worker, keep_copy=keep_copy)

    @precondition(lambda self: self.world.receipts("ready"))
    @rule(plans=st.lists(calls, min_size=1, max_size=3), worker=workers)
    def work_on(self, plans, worker):
        """Several tasks go well, and the next one starts."""
        for plan in plans:
            if claim := self.pop(0, worker):
                self.world.commit(claim, plan)
        self.pop(0, worker)

    @precondition(live_claims)
    @rule(
        pick=picks,
        calls=calls | st.just([]),
        ending=st.sampled_from([None, None, None, ("incomplete", "max_iterations")]),
    )
    def commit(self, pick, calls, ending):
        self.world.commit(_one_of(self.live_claims(), pick), calls, ending)

    @precondition(live_claims)
    @rule(pick=picks)
    def stream(self, pick):
        claim = _one_of(self.live_claims(), pick)
        if self.world.receipt(claim.receipt_id).tool is model.STEP:
            self.world.stream(claim)

    @precondition(live_claims)
    @rule(pick=picks, slow_down=st.booleans())
    def retry(self, pick, slow_down):
        self.world.retry(_one_of(self.live_claims(), pick), slow_down)

    @precondition(live_claims)
    @rule(pick=picks, how=st.sampled_from([{}, {"blameless": True}, {"final": True}]))
    def interrupt(self, pick, how):
        self.world.interrupt(_one_of(self.live_claims(), pick), how)

    @precondition(live_claims)
    @rule(pick=picks, times=st.integers(1, model.MOST_LOSSES))
    def crash_again_and_again(self, pick, times):
        claim = _one_of(self.live_claims(), pick)
        first = claim
        for _ in range(times):
            claim = self.world.deliver(claim.receipt_id, claim.worker) or claim
            self.world.interrupt(claim, {})
        self.world.claim_again(first)

    # The network.

    @precondition(lambda self: self.world.receipts("ready"))
    @rule(pick=picks)
    def lose_a_message(self, pick):
        if messages := self.rig.messages():
            self.rig.remove(_one_of(messages, pick))

    @rule(pick=picks, worker=workers)
    def deliver_an_old_message(self, pick, worker):
        self.world.deliver(_one_of(self.delivered, pick), worker)

    @rule(pick=picks, count=st.integers(1, 8))
    def repeat_old_requests(self, pick, count):
        """Their replies were lost, or copies of them were held up on a connection that has been given up."""
        first = _one_of(range(len(self.world.sent)), pick)
        for send in self.world.sent[first : first + count]:
            send()

    @rule(pick=picks, calls=calls)
    def commit_late(self, pick, calls):
        if stale := [claim for claim in self.world.claims if not self.world.holds(claim)]:
            self.world.commit(_one_of(stale, pick), calls)

    # Time.

    @rule(milliseconds=st.sampled_from([600, 1000, 6000]), fire=st.sampled_from([True, True, False]))
    def pass_time(self, milliseconds, fire):
        self.world.pass_time(milliseconds, fire=fire)

    @rule(worker=st.sampled_from(MORTALS), seconds=st.sampled_from([3, 0]), wakes=st.booleans())
    def fall_silent(self, worker, seconds, wakes):
        self.world.silence(worker)
        for _ in range(seconds):
            self.world.pass_time(1000)
        if wakes:
            self.world.wake(worker)

    @invariant()
    def the_store_agrees_with_the_model(self):
        for turn in self.world.turns.values():
            if turn not in self.settled:
                check_turn(self.rig, turn)
            if turn.ending:
                self.settled.add(turn)

    def teardown(self):
        # After a failure the model is out of step, and a second failure would hide the first.
        if sys.exception() is None:
            self.finish_every_turn()
            self.check_what_is_left()

    def finish_every_turn(self):
        """Every worker but one dies. Only what Redis itself sends again can end the turns."""
        world = self.world
        for worker in MORTALS:
            world.silence(worker)
        while world.chores:
            world.do_chore(world.chores[0])
        for turn in self.kept_turns():
            if turn.ending and any(call.status == "unknown" for call in turn.calls):
                world.resume(turn)
        for _ in range(_MOST_CLOSING_ROUNDS):
            while self.rig.messages():
                self.pop(0, SURVIVOR)
            mine = [claim for claim in self.live_claims() if claim.worker == SURVIVOR]
            for claim in mine:
                world.commit(claim, self.calls_to_try_again(claim))
            for call in (call for call in world.receipts("waiting") if call.phase and not call.turn.hurried):
                world.decide(
                    call, "approved" if call.tool.waits_for == "approval" and not call.has_job else "answered"
                )
            while firsts := world.with_abandoned_children():
                world.end_an_abandoned_child(firsts[0])
            if not model.unfinished(world.turns.values()):
                return
            if not mine:
                world.pass_time(1000)
        raise AssertionError(f"turns are stuck: {model.unfinished(world.turns.values())}")

    def calls_to_try_again(self, claim):
        """A stubborn model asks once more for each call whose outcome is unknown."""
        receipt = self.world.receipt(claim.receipt_id)
        if receipt.tool is not model.STEP:
            return []
        latest = {call.effect: call for turn in receipt.turn.lineage for call in turn.calls if call.effect}
        return [(call.tool, call.key) for call in latest.values() if call.status == "unknown"]

    def check_what_is_left(self):
        # Timers that a worker dropped come due once more, find nothing to do, and go.
        self.world.pass_time(3000)
        while self.rig.messages():
            self.pop(0, SURVIVOR)
        for turn in self.world.turns.values():
            check_turn(self.rig, turn)
        self.world.check_erased([turn for turn in self.world.turns.values() if turn.deleted])
        for turn in self.kept_turns():
            check_events(self.rig, turn)
            if turn is turn.lineage[0]:
                check_history(self.rig.transcript(turn.id), turn.lineage)
        assert self.rig.lasting_keys() == set(), "keys are left that will never expire"
