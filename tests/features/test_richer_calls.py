"""Approval functions, edited inputs, progress and deferred results."""

import pytest

from tests.cli.command import run
from tests.support.features import afresh, cell, new_session, run_calls, running, submit_calls, told, waiting
from tests.support.fleets import calls_of
from turnwheel import AdmissionError, ConfigurationError, ConflictError
from turnwheel.plumbing.jsontext import loads
from turnwheel_worker import Deferred, ToolContext, tool
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply

JOBS = "tests.support.apps.jobs:runtime"


@pytest.fixture(scope="module")
def _jobs(redis_server, tmp_path_factory):
    with running(redis_server, tmp_path_factory, JOBS) as fleet:
        yield fleet


@pytest.fixture
def jobs(_jobs):
    with afresh(_jobs) as fleet:
        yield fleet


def pay(amount, tool="pay", **more):
    return Call(tool, {"amount": amount, **more})


@pytest.mark.parametrize("name", ["pay", "pay_async"])
def test_a_function_says_which_calls_wait_and_is_not_asked_again(jobs, name):
    turn = submit_calls(jobs, pay(5, name), pay("many", name), pay(500, name), pay(0, name))
    for amount in (500, 0):  # For 0 it raises.
        [call] = waiting(turn)
        assert (call.input, call.waits_for, call.started_at) == ({"amount": amount}, "approval", None)
        turn.approve(call.id)
    assert [result.is_error for result in told(jobs, turn)] == [False, True, False, False]
    assert (jobs.effects.keys("pay"), len(jobs.effects.keys("screened"))) == (["5", "500", "0"], 3)
    assert [(call.attempts, bool(call.started_at)) for call in calls_of(turn)][::2] == [(1, True)] * 2


def test_a_call_is_not_unknown_while_its_function_decides(fleet):
    first = fleet.start_worker(JOBS)
    turn = submit_calls(fleet, pay(5), metadata={"gate": "g"})
    fleet.effects.wait_for("start", "g")
    cancelled = submit_calls(fleet, pay(6), metadata={"gate": "g"})
    fleet.effects.wait_for("start", "g", 2)
    cancelled.cancel()
    first.kill()
    fleet.effects.open("g")
    fleet.start_worker(JOBS)
    assert told(fleet, turn)[0].text == "paid 5"
    assert (calls_of(cancelled)[0].status, fleet.effects.keys("pay")) == ("cancelled", ["5"])


@pytest.mark.parametrize("approval", ["yes", 1, None, lambda input: True])
def test_an_unusable_approval_is_refused_at_once(approval):
    with pytest.raises(ConfigurationError, match="a function of"):
        tool(approval=approval)(pay)


def test_an_approver_changes_the_input(jobs):
    turn = submit_calls(jobs, pay(500))
    [call] = waiting(turn)
    for bad in ({"amount": "many"}, {}, {"amount": 1, "to": "me"}, [1], {"amount": object()}):
        with pytest.raises(AdmissionError, match="input"):
            turn.approve(call.id, input=bad)
    turn.approve(call.id, input={"amount": "200"}, by="ann")
    assert run(jobs.environ, "approve", call.id, "--input", '{"amount": 200}').returncode == 0
    for other in (None, {"amount": 300}):
        with pytest.raises(ConflictError, match="differently"):
            turn.approve(call.id, input=other)

    [result] = told(jobs, turn)
    assert result.text == '[An approver changed this call\'s input to: {"amount":200}]\npaid 200'
    [call] = calls_of(turn)
    assert (call.input, call.decision.input, call.decision.by) == ({"amount": 500}, {"amount": 200}, "ann")


def test_only_the_very_same_input_is_no_edit(jobs):
    for given, edit in (({"amount": 500}, None), ({"amount": 500, "currency": "EUR"},) * 2):
        turn = submit_calls(jobs, pay(500))
        turn.approve(waiting(turn)[0].id, input=given)
        assert calls_of(turn)[0].decision.input == edit


def test_the_model_hears_of_a_change_inside_a_cell(jobs):
    turn = submit_calls(jobs, cell("await tools.pay({amount: 500})"))
    turn.approve(waiting(turn)[0].id, input={"amount": 200})
    assert 'changed its input to {"amount":200}' in told(jobs, turn)[0].cell_calls


def test_an_unknown_call_is_refused_as_asked_as_edited_and_as_edited_into(jobs):
    lost = {"amount": 200, "currency": "lost"}
    turn = submit_calls(jobs, pay(500), pay(500), pay(**lost), pay(700))
    for _ in range(2):
        turn.approve(waiting(turn)[0].id, input=lost)
    turn.result(timeout=30)
    assert [call.status for call in calls_of(turn)] == ["unknown", "failed", "failed", "failed"]
    assert jobs.effects.keys("pay") == ["200"]


def delegating(call):
    def script(request):
        if request.prompts[0] == "Pay.":
            return Reply(calls=[call]) if request.step == 0 else "Tried."
        tasks = [Call("clerk", {"task": "Pay."}), call, Call("clerk", {"task": "Pay."})]
        return Reply(calls=tasks) if request.step == 0 and len(request.prompts) == 1 else "ok"

    return script


def test_a_sub_agents_unknown_call_is_refused_in_the_whole_tree_and_reconciled_through_the_root(jobs):
    turn = jobs.submit("Go.", delegating(pay(5, currency="lost")), session=(session := new_session()))
    turn.result(timeout=30)
    [unknown], [refused] = map(calls_of, turn.children())
    assert (unknown.status, calls_of(turn)[1].status, refused.status) == ("unknown", "failed", "failed")
    turn.reconcile(unknown.id, True)
    jobs.submit("Well?", session=session).result(timeout=30)
    assert "did take effect" in jobs.model.requests[-1].prompt


def test_a_sub_agent_does_not_keep_a_steering_message_waiting(jobs):
    turn = jobs.submit("Go.", delegating(pay(500)), session=(session := new_session()))
    next(event for event in turn.events(timeout=30) if event.type == "turn.waiting")
    jobs.submit("Stop.", session=session, if_busy="steer").result(timeout=30)
    assert [call.status for call in calls_of(turn)] == ["completed", "cancelled", "cancelled"]
    assert calls_of(turn.children()[0])[0].status == "cancelled"


@pytest.mark.parametrize("name", ["export", "export_async", "export_isolated"])
def test_a_job_reports_its_progress_and_is_answered_later(jobs, name):
    turn = submit_calls(jobs, Call(name))
    [call] = waiting(turn)
    assert (call.waits_for, turn.report().blocked_by) == ("answer", "answer")
    for _ in range(2):
        turn.answer(call.id, {"url": "u"}, by="job")
    assert told(jobs, turn)[0].json == {"url": "u"}
    assert (len(jobs.effects.keys("export")), calls_of(turn)[0].decision.by) == (1, "job")

    reports = [event.data for event in turn.events() if event.type == "tool.progress"]
    rows = [report["data"]["rows"] for report in reports]
    assert (rows == sorted(set(rows)), len(rows) < 200) == (True, True)
    last = {"rows": 2000, "on": "2026-01-02", "rate": None}
    assert reports[-1] == {"receipt_id": call.id, "name": name, "data": last}


def test_progress_is_seen_while_the_tool_runs_and_an_early_answer_is_kept(jobs):
    turn = submit_calls(jobs, cell('return (await tools.export({gate: "g"})).length'))
    events = (event.data for event in turn.events(timeout=30) if event.type == "tool.progress")
    report = next(each for each in events if each["data"]["rows"] == 2000)
    turn.answer(report["receipt_id"], "x" * 300_000)
    with pytest.raises(ConflictError, match="differently"):
        turn.answer(report["receipt_id"], "other")
    jobs.effects.open("g")
    assert told(jobs, turn)[0].json == 300_000
    assert "turn.waiting" not in [event.type for event in turn.events()]


def test_a_job_with_no_answer_in_time_is_unknown_and_a_late_one_is_told(jobs):
    export, session = Call("export", {"timeout": 0.05}), new_session()
    turn = submit_calls(jobs, export, export, session=session)
    assert "unknown: no answer came in time" in told(jobs, turn)[0].text
    assert [call.status for call in calls_of(turn)] == ["unknown", "failed"]
    turn.answer(calls_of(turn)[0].id, "ready")
    jobs.submit("Well?", ["ok"], session=session).result(timeout=30)
    assert jobs.model.requests[-1].prompt.endswith("Its result: ready")


def test_an_approved_job_outlasts_a_steering_message_and_may_fail(jobs):
    turn = submit_calls(jobs, Call("export_approved"), session=(session := new_session()))
    turn.approve(call := waiting(turn)[0].id, by="ann")
    until(lambda: calls_of(turn)[0].waits_for == "answer", what="the job")
    jobs.submit("And?", ["ok"], session=session, if_busy="steer")
    turn.approve(call)
    turn.deny(call, "The disk is full.", job=True)
    turn.result(timeout=30)
    [receipt] = calls_of(turn)
    assert (receipt.result, receipt.decision.by) == ("This call failed: The disk is full.", "ann")


def test_a_denial_is_never_taken_for_the_other_kind(jobs):
    turn = submit_calls(jobs, Call("export_approved"))
    call = waiting(turn)[0].id
    with pytest.raises(ConflictError, match="waits for an approval"):
        turn.deny(call, job=True)
    turn.approve(call)
    until(lambda: calls_of(turn)[0].waits_for == "answer", what="the job")

    with pytest.raises(ConflictError, match="already approved, and has started a job"):
        turn.deny(call, "Too late.")
    assert "has started a job" in run(jobs.environ, "deny", call).stderr
    assert calls_of(turn)[0].status == "waiting"

    assert run(jobs.environ, "deny", call, "The disk is full.", "--job").stdout == f"{call} denied\n"
    turn.result(timeout=30)
    assert calls_of(turn)[0].result == "This call failed: The disk is full."


def test_a_bad_timeout_does_not_hide_that_the_tool_ran(jobs):
    assert "The tool ran" in run_calls(jobs, Call("export", {"timeout": -1}))[0].text
    assert Deferred().timeout is None


def test_any_progress_becomes_bounded_json():
    sent, endless = [], []
    endless.append(endless)
    ctx = ToolContext("receipt", "turn", send_progress=sent.append)
    for data in (
        object(),
        endless,
        b"\xff",
        "\ud800",
        "🌊" * 100_000,
        list(range(100_000)),
        10**5000,
        {(1, 2): 3},
    ):
        ctx.progress(data)
        assert (len(sent[-1]) < 30_000, bool(loads(sent.pop()))) == (True, True)
