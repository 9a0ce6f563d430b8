"""Clients and workers. Each act goes to the store and to the model, and their answers must agree."""

from functools import partial
from itertools import count

import pytest

from tests.machine import model
from tests.machine.checks import check_history, responses_in
from tests.machine.rig import planned
from turnwheel.errors import AdmissionError, ConflictError
from turnwheel.plumbing.jsontext import dumps, loads
from turnwheel.spend import Spend
from turnwheel.store.chores import do_batch
from turnwheel.store.keys import STEPS_QUEUE, TOOLS_QUEUE, turn_of
from turnwheel.transcript.results import fit
from turnwheel.usage import Usage
from turnwheel_worker.store.grants import Attempt, CallEnding, Delta, Failure, Handover, NotGranted, Streamed

#: It never falls silent, and it finishes what the others leave.
SURVIVOR = "survivor#0"
MORTALS = ["first#0", "second#0"]
#: Its commits take on the work that they send.
EAGER = MORTALS[0]
SHORT_LIMIT_SECONDS = 8


class World:
    def __init__(self, rig):
        self.rig = rig
        self.turns, self.sessions, self.requests = {}, {}, {}
        #: Every claim that was granted, and every request that a worker has sent and could send again.
        self.claims, self.sent = [], []
        self.silent = set()
        #: The first turn of each session that may have a chore.
        self.chores = []
        self.is_out_of_memory = False
        self._serial = count(1)
        rig.reset()
        for worker in (SURVIVOR, *MORTALS):
            rig.enrol(worker)
            rig.beat(worker)

    def receipt(self, receipt_id):
        return self.turns[turn_of(receipt_id)].receipts[receipt_id]

    def receipts(self, *phases):
        return [
            each for turn in self.turns.values() for each in turn.receipts.values() if each.phase in phases
        ]

    def holds(self, claim):
        return self.receipt(claim.receipt_id).is_held_by(claim)

    # Clients.

    def submit(self, request, reply_lost):
        turn_id, request_id = f"turn_{next(self._serial):024x}", request.get("request_id")
        known_request, known = self.requests.get(request_id, (None, None))
        lineage = self.sessions.get(request.get("session"), [])
        if known and not known.deleted:
            if known_request != request:
                return self._expect_refusal(turn_id, request, "request_conflict")
            assert self.rig.submit(turn_id, request) == known.id
            return None
        if not request["model"].startswith("anthropic/"):
            return self._expect_refusal(turn_id, request, "provider_not_configured")
        if request.get("if_busy") == "reject" and model.unfinished(lineage):
            return self._expect_refusal(turn_id, request, "session_busy")

        if request.get("if_busy") == "steer" and (turn := model.steered_by(lineage, request["limits"])):
            for _ in range(1 + reply_lost):
                assert self.rig.submit(turn_id, request) == turn.id
            if request_id:
                self.requests[request_id] = request, turn
            return model.steer(turn, request["input"])

        for _ in range(1 + reply_lost):
            assert self.rig.submit(turn_id, request) == turn_id
        if request.get("if_busy") == "supersede":
            model.supersede(lineage)
            self.chores += model.unfinished(lineage) and lineage[:1]
        limits = request["limits"]
        turn = model.Turn(turn_id, lineage, limits["max_tool_calls"], "timeout_seconds" in limits)
        self.turns[turn_id], turn.limits = turn, limits
        if request_id:
            self.requests[request_id] = request, turn
        if "session" in request:
            self.sessions[request["session"]] = lineage
        return model.admit(turn)

    def resume(self, stopped):
        turn_id = f"turn_{next(self._serial):024x}"
        if stopped.resumed_by:
            assert self.rig.resume(turn_id, stopped.id) == stopped.resumed_by.id
        elif model.may_resume(stopped):
            assert self.rig.resume(turn_id, stopped.id) == turn_id
            self.turns[turn_id] = model.resume(stopped, turn_id)
        else:
            with pytest.raises(ConflictError):
                self.rig.resume(turn_id, stopped.id)

    def _expect_refusal(self, turn_id, request, code):
        before = self.rig.stored_keys()
        with pytest.raises(AdmissionError) as refusal:
            self.rig.submit(turn_id, request)
        assert refusal.value.code == code
        assert self.rig.stored_keys() <= before, "a refused turn left something behind"

    def cancel(self, turn):
        self.rig.turns.cancel(turn.id)
        while turn.doomed and not turn.ending:
            model.end_a_superseded_turn(turn.lineage)
        if not turn.ending:
            model.finish(turn, "cancelled", "cancelled")
        while turn.descendants and turn.lineage[0].abandoned:
            model.end_an_abandoned_child(turn.lineage[0])

    def delete_session(self, session, caller_lost):
        lineage = self.sessions.pop(session, [])
        trees = [each for turn in lineage for each in turn.tree]
        may_abandon = any(turn.call and (not turn.ending or turn.is_abandoned) for turn in trees)
        model.delete(lineage)
        if lineage and caller_lost and not may_abandon:
            self.rig.begin_deleting(session)
            self.chores.append(lineage[0])
        else:
            assert self.rig.turns.delete_session(session) == bool(lineage)
            self.check_erased(trees)
            for turn in trees * may_abandon:
                while do_batch(self.rig.link, "abandon", turn.id):
                    pass

    def check_erased(self, turns):
        assert not [name for name in self.rig.stored_keys() for turn in turns if turn.id in name]

    def do_chore(self, first_turn):
        model.end_a_superseded_turn(first_turn.lineage)
        if not do_batch(self.rig.link, "delete" if first_turn.deleted else "supersede", first_turn.id):
            self.chores.remove(first_turn)

    def with_abandoned_children(self):
        return [turn for turn in self.turns.values() if turn.abandoned]

    def end_an_abandoned_child(self, first_turn):
        model.end_an_abandoned_child(first_turn)
        assert do_batch(self.rig.link, "abandon", first_turn.id) == bool(first_turn.abandoned)

    def decide(self, call, verdict):
        result = None if verdict == "approved" else fit(verdict)
        decide = partial(self.rig.turns.decide, call.turn.root.id, call.id, verdict, result, None)
        suits = {"approved": "approval", "answered": "answer"}.get(verdict) in (None, call.tool.waits_for)
        is_for_job = call.answer or model.may_have_job(call) if verdict == "answered" else False
        if call.has_job and call.verdict and verdict == "denied":
            with pytest.raises(ConflictError):
                decide()
            self._answer_job(call, verdict, partial(decide, job=True))
        elif is_for_job or (call.has_job and verdict != "approved"):
            self._answer_job(call, verdict, decide)
        elif call.verdict == verdict:
            decide()
        elif call.phase == "waiting" and suits and not call.has_job:
            decide()
            call.verdict = verdict
            if verdict == "approved":
                model.put_back(call, "ready")
            elif verdict == "answered":
                model.settle(call, "completed", verdict)
            else:
                fate = "failed" if call.tool.waits_for == "answer" else "was denied and did not run"
                model.settle(call, "failed", f"This call {fate}: {verdict}")
        else:
            with pytest.raises(ConflictError):
                decide()

    def _answer_job(self, call, verdict, decide):
        is_late = call.status == "unknown" and verdict == "answered" and not call.late
        if call.answer == verdict:
            decide()
        elif not call.answer and (call.phase or is_late):
            decide()
            call.answer = verdict
            if is_late:
                model.keep_late_result(call)
            elif call.phase == "waiting":
                model.settle(call, "completed" if verdict == "answered" else "failed")
        else:
            with pytest.raises(ConflictError):
                decide()

    def steer(self, turn, request_id, reply_lost):
        [session] = [name for name, lineage in self.sessions.items() if lineage is turn.lineage]
        request = {"input": f"Message {next(self._serial)}.", "model": "anthropic/claude-sonnet-5"}
        request |= {"session": session, "if_busy": "steer", "limits": turn.limits, "request_id": request_id}
        self.submit(request, reply_lost)

    def reconcile(self, call, happened):
        reconcile = partial(self.rig.turns.reconcile, call.turn.root.id, call.id, happened, None, None)
        if call.status != "unknown" or call.happened not in (None, happened):
            with pytest.raises(ConflictError):
                reconcile()
            return
        reconcile()
        if call.happened is None:
            call.happened = happened
            model.tell_of(call)

    def revoke(self, receipt):
        self.rig.work().revoke(receipt.id)
        if receipt.phase not in (None, "held"):
            model.revoke(receipt)

    # Workers.

    def deliver(self, receipt_id, worker):
        """Gives the claim, if it is granted."""
        claim = model.Claim(receipt_id, f"{next(self._serial):016x}", worker, worker in self.silent)
        self.sent.append(partial(self._claim, claim))
        return claim if self._claim(claim) else None

    def claim_again(self, claim):
        """A copy of its request was held up on the way."""
        self._claim(claim)

    def _claim(self, claim):
        receipt, work = self.receipt(claim.receipt_id), self.rig.work(claim.worker)
        claim.neglected |= claim.worker in self.silent
        if receipt.parent:
            [reply] = work.claim_calls([claim])
        else:
            reply = work.claim_step(claim, None)
        return self._check_answer(claim, reply)

    def _check_answer(self, claim, reply):
        receipt = self.receipt(claim.receipt_id)
        if (
            receipt.phase == "ready"
            and claim not in receipt.granted
            and self._yields_to_a_chore(receipt, reply)
        ):
            return False
        is_spared = receipt.parent and receipt.attempts
        if (
            self.is_out_of_memory
            and receipt.phase == "ready"
            and claim not in receipt.granted
            and not is_spared
        ):
            assert isinstance(reply, NotGranted)
            in_session = any(receipt.turn.lineage is each for each in self.sessions.values())
            model.run_out_of_memory(receipt, in_session=in_session)
            return False
        is_due = receipt.parent and receipt.phase == "ready" and claim not in receipt.granted
        if is_due and (status := model.refusal_of(receipt)):
            assert reply == NotGranted(status)
            model.settle(receipt, status)
            return False
        put_off = isinstance(reply, NotGranted) and reply.delay is not None
        assert (put_off or not isinstance(reply, NotGranted)) == model.may_claim(receipt, claim)
        if put_off:
            model.put_back(receipt, "delayed")
        if isinstance(reply, NotGranted):
            return False

        if claim not in self.claims:
            self.claims.append(claim)
        model.grant(receipt, claim)
        if receipt.tool is model.STEP:
            past = self.rig.work().entries(reply.scope, 0, reply.turn_from)
            check_history(map(loads, [*past, *reply.entries]), receipt.turn.lineage)
            spent = [each.get("spent", {}).get("output_tokens", 0) for each in reply.allowances]
            assert spent == [responses_in(turn) for turn in receipt.turn.upwards[1:]]
        elif receipt.tool is model.CELL:
            told = [(number, call.status == "completed") for number, call in enumerate(receipt.children, 1)]
            assert (reply.round, self.rig.told_to_cell(receipt.id, reply)) == (receipt.rounds, told)
        else:
            assert reply.input == {"key": receipt.key}
            assert reply.approved == (receipt.verdict == "approved")
        return True

    def _yields_to_a_chore(self, receipt, reply):
        """Nothing starts in an abandoned child, or in the turn that follows its root."""
        turn = receipt.turn
        if any(each.is_abandoned for each in turn.upwards):
            assert isinstance(reply, NotGranted)
            model.finish(turn, "cancelled", "cancelled")
            return True
        if turn.lineage[0].abandoned and not turn.started:
            assert isinstance(reply, NotGranted)
            model.put_back(receipt, "delayed")
            return True
        return False

    def deliver_without_memory(self, deliver):
        self.is_out_of_memory = True
        with self.rig.out_of_memory():
            deliver()
        self.is_out_of_memory = False

    def commit(self, claim, calls=(), ending=None):
        """Finish the claim's work. A step or a cell that makes no `calls` gives its final answer."""
        receipt, work = self.receipt(claim.receipt_id), self.rig.work(claim.worker)
        text = f"from {claim.token}"
        calls = [(tool, self._plan() if tool.kind == "agent" else key) for tool, key in calls]
        if receipt.tool is model.STEP:
            self._respond(claim, text, calls, ending if calls else ("completed", "end_turn"))
        elif receipt.tool is model.CELL and calls:
            calls = [(tool, key) for tool, key in calls if tool is not model.CELL]
            # With no call left, it waits for a timer.
            wake_at, plans = self.rig.pass_time(0) + 500, [planned(*call) for call in calls]
            send = partial(work.suspend_cell, claim, plans, wake_at, "checkpoint", None)
            self._fenced(claim, send, partial(model.suspend, receipt, calls))
        else:
            outcome = CallEnding("failed" if ending else "completed", fit(text), stored={"kept": b"1"})

            def send(handover):
                return work.commit_calls([(claim, outcome)], handover)[0]

            if not self._fenced(claim, send, partial(model.settle, receipt, outcome.status, text)):
                work.keep_late_result(claim, outcome)
                if receipt.status == "unknown" and receipt.granted[-1] is claim:
                    model.keep_late_result(receipt)

    def start_job(self, claim):
        """The tool returns `Deferred`."""

        def send(handover):
            return self.rig.work(claim.worker).commit_calls(
                [(claim, CallEnding.waiting("answer"))], handover
            )[0]

        self._fenced(claim, send, partial(model.await_job, self.receipt(claim.receipt_id)))

    def _plan(self):
        return model.Plan(f"turn_{next(self._serial):024x}", self.turns)

    def stream(self, claim):
        """Gives the deltas."""
        text = f"from {claim.token}"
        deltas = [Delta("assistant.delta", 0, dumps(text)[1:-1], opens=True)]
        self.rig.work().stream([Streamed(claim, deltas)], "an-inbox")
        if self.holds(claim):
            self.receipt(claim.receipt_id).shown = text
        return deltas

    def _respond(self, claim, text, calls, ending):
        step = self.receipt(claim.receipt_id)
        deltas = self.stream(claim)
        send = partial(
            self.rig.work(claim.worker).commit_step,
            claim,
            Attempt(
                deltas,
                entries=[dumps({"kind": "response", "text": text})],
                events=[("assistant.message", {"text": text, "receipt_id": step.id})],
                spent=Spend(Usage(output_tokens=1)),
            ),
            status="completed",
            calls=[planned(*call) for call in calls],
            ending=ending and dict(zip(("status", "stop_reason"), ending, strict=True)),
            answer=fit(text),
        )

        def apply():
            step.result = text
            model.respond(step, calls, ending)

        self._fenced(claim, send, apply)

    def retry(self, claim, slow_down):
        """A provider failed, or a worker had no room for a tool and did not enter it."""
        receipt, work = self.receipt(claim.receipt_id), self.rig.work(claim.worker)
        put_back = partial(model.put_back, receipt, "delayed")
        if receipt.tool is model.STEP:
            failure = Failure("rate" if slow_down else "provider", "overloaded", "", most_attempts=99)
            send = partial(work.fail_step, claim, Attempt(), failure)
            self._fenced(claim, lambda handover: send().status == "queued", put_back)
        elif receipt.tool is not model.CELL:
            self._fenced(claim, lambda handover: work.defer_call(claim, 0.1), partial(model.defer, receipt))

    def _fenced(self, claim, send, apply):
        """Says whether the commit took effect."""
        receipt, token, handed = self.receipt(claim.receipt_id), f"{next(self._serial):016x}", {}
        slots = {STEPS_QUEUE: 1, TOOLS_QUEUE: 2} if claim.worker == EAGER else {}

        def attempt():
            holds = receipt.is_held_by(claim)
            repeated = receipt.committed_by is claim and not receipt.turn.deleted
            handover = Handover(token, slots, {})
            # A deleted turn that is still being erased may know the repeat, or not.
            assert send(handover=handover) == (holds or repeated) or (
                receipt.turn.deleted and receipt.committed_by is claim
            )
            if holds:
                receipt.committed_by = claim
                apply()
            for _, receipt_id, its_token, answer in handover.handed:
                new = model.Claim(receipt_id, its_token, claim.worker, claim.worker in self.silent)
                self._check_answer(handed.setdefault(its_token, new), answer)
            if repeated:
                again = {each.token for each in handover.handed if not isinstance(each.answer, NotGranted)}
                assert again == {each.token for each in handed.values() if self.holds(each)}
            return holds

        self.sent.append(attempt)
        return attempt()

    def interrupt(self, claim, how):
        def attempt():
            holds = self.holds(claim)
            assert self.rig.work().interrupt(claim, "it was stopped", **how) == holds
            if holds:
                model.interrupt(self.receipt(claim.receipt_id), **how)

        self.sent.append(attempt)
        attempt()

    # Time.

    def silence(self, worker):
        self.silent.add(worker)
        for claim in self.claims:
            claim.neglected |= claim.worker == worker

    def wake(self, worker):
        self.silent.discard(worker)
        self.rig.beat(worker)

    def pass_time(self, milliseconds, *, fire=True):
        """Every live worker beats. Without `fire`, they drop the timers that they are handed."""
        self.rig.pass_time(milliseconds)
        beats = [self.rig.beat(worker) for worker in (SURVIVOR, *MORTALS) if worker not in self.silent]
        for timer in (timer for beat in beats for timer in beat.timers):
            self.sent.append(partial(self._fire, timer))
            if fire:
                self._fire(timer)

    def _fire(self, timer):
        kind, subject, *detail = timer.split()
        if not self.rig.fire(timer):
            return
        if kind == "gate":
            for step in self.receipts("delayed"):
                if step.tool is model.STEP and self.rig.blocked_by(step.turn) == "worker":
                    step.phase = "ready"
            return
        turn = self.turns[turn_of(subject)]
        receipt = turn.receipts.get(subject)
        if kind == "deadline":
            # An outage that lasts for the whole time limit also ends a turn that it has kept from starting.
            turn.started = turn.started or any(step.phase == "delayed" for step in turn.receipts.values())
            assert (turn.hurried, turn.status) == (True, "running")
            model.finish(turn, "incomplete", "timeout_seconds")
        elif kind == "wait":
            assert (turn.hurried, receipt.phase) == (True, "waiting")
            model.settle(receipt, "unknown" if receipt.has_job else "failed")
        elif kind == "lost":
            assert (receipt.phase, [receipt.granted[-1].token]) == ("claimed", detail[:1])
            assert receipt.granted[-1].neglected, "a live worker's claim was taken over"
            model.interrupt(receipt, beside_calls="beside_calls" in detail)
        else:
            assert receipt.phase == ("delayed" if kind == "send" else "ready")
            receipt.phase = "ready"
            if self.rig.blocked_by(turn) in ("provider", "rate"):
                model.put_back(receipt, "delayed")
