"""Sub-agents. Each agent's instructions are its name, by which the script knows who is asking."""

import threading
from decimal import Decimal

import pytest
from pydantic import BaseModel

from turnwheel import AdmissionError, ConflictError, NotFoundError, Usage
from turnwheel_worker import Agent, Runtime, ToolContext, Tools, tool
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Failure, Reply
from turnwheel_worker.tools.base import Payment

MODEL = "anthropic/claude-sonnet-5"


@tool(parallel=True)
def whoami(ctx: ToolContext) -> list:
    return [ctx.tenant, ctx.session, ctx.metadata, ctx.scope]


@tool
def refund(order: int = 0) -> str:
    return "refunded"


@tool(approval=True)
def wire() -> str:
    return "sent"


def agent(name, *tools, **options):
    return Agent(name, **{"model": MODEL, "instructions": name, "tools": tools, **options})


def ask(name, *tasks):
    return [Call(name, {"task": task}) for task in tasks or ["Help."]]


def by_agent(**scripts):
    """Each is a list of replies, whose last is repeated, or a function."""

    def script(request):
        own = scripts[request.instructions]
        return own(request) if callable(own) else own[min(request.step, len(own) - 1)]

    return script


def heard_by(turnwheel, name):
    return [request for request in turnwheel.model.requests if request.instructions == name][-1].results


def chain(**options):
    """boss calls middle, which calls leaf."""
    return Runtime(agents=[agent("boss", agent("middle", agent("leaf", refund, wire, whoami), **options))])


DOWN = {"boss": [Reply(calls=ask("middle")), "Done."], "middle": [Reply(calls=ask("leaf")), "Passed on."]}


def test_children_run_in_parallel_with_fresh_histories(turnwheel):
    turnwheel.start(Runtime(agents=[agent("boss", agent("helper", whoami), whoami)]))
    together = threading.Barrier(3)

    def helper(request):
        if request.step:
            return f"On {request.prompt}"
        together.wait(10)
        assert (len(request.prompts), request.tools) == (1, ["whoami", "exec"])
        return Reply(calls=[Call("whoami")])

    first = Reply(calls=[*ask("helper", "a", "b", "c"), Call("whoami")])
    turnwheel.model.script = by_agent(boss=[first, "Done."], helper=helper)
    acme = turnwheel.client.for_tenant("acme")
    turn = acme.submit("Go.", agent="boss", session="s", metadata={"user": 1}, labels={"plan": "pro"})
    run = turnwheel.follow(turn)

    assert [result.text for result in heard_by(turnwheel, "boss")[:3]] == ["On a", "On b", "On c"]
    seen = [call.result for call in run.calls if call.name == "whoami"]
    assert seen == [["acme", "s", {"user": 1}, seen[0][3]]] * 4
    reports = [child.report() for child in turn.children()]
    for report in reports:
        assert (report.parent_id, report.agent, report.session) == (turn.id, "helper", None)
        assert (report.tenant, report.labels) == ("acme", {"plan": "pro"})
    started = [event.data for event in turn.events() if event.type == "agent.started"]
    assert [(each["receipt_id"], each["turn_id"]) for each in started] == [
        (call.id, call.child_id) for call in run.calls if call.name == "helper"
    ]
    assert [each["turn_id"] for each in started] == [report.id for report in reports]
    own = sum((receipt.usage for receipt in turn.receipts() if receipt.usage), Usage())
    assert run.usage == sum((report.usage for report in reports), own)
    assert acme.spend("acme")[0].usage == run.usage
    with pytest.raises(NotFoundError):
        turnwheel.client.for_tenant("other").turn(reports[0].id)


def test_a_child_waits_for_the_calls_before_it(turnwheel):
    turnwheel.start(Runtime(Tools([wire, agent("helper")])))
    script = by_agent(plain=[Reply(calls=[Call("wire"), *ask("helper")]), "Done."], helper=["Helped."])
    run = turnwheel.run("Go.", script, instructions="plain")
    assert run.turn.children() == []
    run.turn.approve(run.waiting[0].id)
    assert [call.result for call in turnwheel.follow(run.turn).calls] == ["sent", "Helped."]


class Count(BaseModel):
    letters: int


def test_a_cell_gets_its_childrens_outputs_and_errors(turnwheel):
    turnwheel.start(
        Runtime(agents=[agent("boss", agent("count", structured_output=Count, end_on_output=True))])
    )
    code = """
        const settled = await Promise.allSettled(["a", "abc", "bad"].map(task => tools.count({task})));
        return settled.map(each => each.value?.letters ?? each.reason.message);
    """

    def count(request):
        good = Reply(calls=[Call("submit_output", {"letters": len(request.prompt)})])
        return Failure("quota") if request.prompt == "bad" else good

    script = by_agent(boss=[Reply(calls=[Call("exec", {"code": code})]), "Done."], count=count)
    turnwheel.run("Go.", script, agent="boss")
    assert heard_by(turnwheel, "boss")[0].text.startswith('[1,3,"The agent did not finish')


@pytest.mark.parametrize("input", [{}, {"task": ""}, {"task": " \n"}, {"task": ["a"]}, {"task": "a", "b": 1}])
def test_a_bad_task_starts_nothing(turnwheel, input):
    turnwheel.start(chain())
    run = turnwheel.run("Go.", [Reply(calls=[Call("middle", input)]), "Done."], agent="boss")
    assert (run.status, run.turn.children()) == ("completed", [])
    assert run.calls[0].result.startswith("Invalid arguments")


def test_a_failed_child_is_a_tool_error_that_lists_its_calls(turnwheel):
    turnwheel.start(chain())
    turnwheel.crash_in("refund")
    leaf = [Reply(calls=[Call("refund", {"order": 1}), Call("refund", {"order": 2}), Call("nope")]), "Done."]
    script = by_agent(boss=DOWN["boss"], middle=[Reply(calls=ask("leaf")), Failure("quota")], leaf=leaf)
    run = turnwheel.run("Go.", script, agent="boss")
    [result] = heard_by(turnwheel, "boss")
    assert (run.status, result.is_error) == ("completed", True)
    assert result.text.endswith(
        "[Its calls: leaf completed (1), other calls refused (1), refund completed (1), "
        'refund unknown (1) with {"order":1}.]'
    )
    with pytest.raises(ConflictError, match="root"):
        run.turn.children()[0].resume()


def test_approvals_are_decided_through_the_root_and_stop_its_clock(turnwheel):
    turnwheel.start(chain())
    script = by_agent(**DOWN, leaf=[Reply(calls=[Call("wire")]), "Wired."])
    run = turnwheel.run("Go.", script, agent="boss")
    assert (run.status, run.blocked_by) == ("waiting", "approval")
    [call] = next(event for event in run.turn.events() if event.type == "turn.waiting").data["calls"]
    assert [call["receipt_id"]] == [each.id for each in run.waiting]

    other = turnwheel.run("Go.", script, agent="boss").turn
    with pytest.raises(NotFoundError):
        other.approve(call["receipt_id"])
    run.turn.approve(call["receipt_id"])
    assert [each.result for each in turnwheel.follow(run.turn).calls] == ["Passed on.", "Wired.", "sent"]

    limits = {"timeout_seconds": 1, "waiting_timeout_seconds": 1.5}
    assert turnwheel.submit("Go.", agent="boss", limits=limits).wait(10).status == "completed"
    assert "no approval came in time" in heard_by(turnwheel, "leaf")[0].text


@pytest.mark.parametrize("how", ["cancel", "timeout", "supersede", "delete"])
def test_no_child_outlives_its_root(turnwheel, raw_redis, how):
    turnwheel.start(chain())
    script = by_agent(**DOWN, leaf=[Reply(calls=[Call("refund")]), Reply("Hm", hold=threading.Event())])
    limits = {"timeout_seconds": 1.5} if how == "timeout" else None
    root = turnwheel.submit("Go.", script, agent="boss", session="s", limits=limits)
    until(lambda: len(turnwheel.model.requests) == 4, what="the leaf's second step")
    [middle] = root.children()
    [leaf] = middle.children()

    if how == "delete":
        turnwheel.client.delete_session("s")
        assert raw_redis.keys(f"{turnwheel.fleet.prefix}:*turn_*") == []
    else:
        if how == "cancel":
            root.cancel()
        elif how == "supersede":
            turnwheel.submit(
                "Stop.", by_agent(new=["Ok."]), instructions="new", session="s", if_busy="supersede"
            )
        root.wait(10)
        assert [turn.report().status for turn in (middle, leaf)] == ["cancelled"] * 2
        assert root.receipts()[1].result.endswith("[Its calls: leaf failed (1), refund completed (1).]")
    assert turnwheel.model.requests[3].closed.wait(10)


def test_a_parent_goes_on_when_its_child_is_stopped(turnwheel):
    turnwheel.start(chain(limits={"timeout_seconds": 1}))
    script = by_agent(**DOWN, leaf=[Reply("Hm", hold=threading.Event())])
    root = turnwheel.submit("Go.", script, agent="boss")
    assert root.wait(10).status == "completed"
    assert "timeout_seconds" in heard_by(turnwheel, "boss")[0].text

    root = turnwheel.submit("Go.", agent="boss")
    until(root.children, what="a child")
    root.children()[0].cancel()
    assert root.wait(10).status == "completed"
    assert "it was cancelled" in heard_by(turnwheel, "boss")[0].text


#: Each response writes 1,000 tokens.
BUSY = Usage(output_tokens=1000)
SPENDING = by_agent(
    boss=[Reply(calls=ask("middle"), usage=BUSY)],
    middle=[Reply(calls=ask("leaf", *"abcd"), usage=BUSY)],
    leaf=[Reply(calls=[Call("whoami")], usage=BUSY)],
)


@pytest.mark.parametrize("limit", ["max_estimated_cost_usd", "max_output_tokens", "max_tool_calls"])
def test_a_tree_shares_its_roots_limits(turnwheel, limit):
    turnwheel.start(chain())
    each = turnwheel.client.get_model(*MODEL.split("/")).pricing.cost(BUSY)
    cap = {"max_estimated_cost_usd": 20 * each, "max_output_tokens": 20_000, "max_tool_calls": 23}[limit]
    run = turnwheel.run("Go.", SPENDING, agent="boss", limits={limit: cap})
    assert (run.status, run.stop_reason) == ("incomplete", limit)
    # Each of the four leaves may have had a response in flight.
    assert 20 <= len(turnwheel.model.requests) <= 24
    assert run.estimated_cost_usd == each * len(turnwheel.model.requests)
    if limit == "max_tool_calls":
        assert sum(call.status != "cancelled" for call in run.calls) == cap


def test_an_agents_own_limits_hold_for_each_of_its_turns(turnwheel):
    turnwheel.start(chain(limits={"max_output_tokens": 9_000}))
    run = turnwheel.run("Go.", SPENDING, agent="boss", limits={"max_iterations": 3})
    assert run.stop_reason == "max_iterations"
    reports = [child.report() for child in run.turn.children()]
    assert [report.stop_reason for report in reports] == ["max_output_tokens"] * 2
    assert all(9_000 <= report.usage.output_tokens <= 12_000 for report in reports)


def test_a_cap_is_never_blind_to_a_child(turnwheel):
    unpriced = agent("helper", model="openai/unheard-of")
    turnwheel.start(Runtime(Tools([unpriced]), agents=[agent("boss", unpriced)]))
    limits = {"max_estimated_cost_usd": Decimal(1)}
    with pytest.raises(AdmissionError, match="a sub-agent's model"):
        turnwheel.submit("Go.", agent="boss", limits=limits)
    run = turnwheel.run("Go.", [Reply(calls=ask("helper")), "Done."], limits=limits)
    assert run.turn.children()[0].report().error.code == "pricing_unavailable"
    assert {request.provider for request in turnwheel.model.requests} == {"anthropic"}


def test_a_resumption_cannot_add_a_cap_that_is_blind_to_a_child(turnwheel):
    turnwheel.start(Runtime(agents=[agent("boss", agent("helper", model="openai/unheard-of"))]))
    run = turnwheel.run("Go.", [Reply(calls=ask("helper"))], agent="boss", limits={"max_iterations": 1})
    with pytest.raises(AdmissionError, match="a sub-agent's model"):
        run.turn.resume(limits={"max_estimated_cost_usd": 1})


def test_payments_count_against_the_root(turnwheel):
    @tool
    def buy(ctx: ToolContext) -> None:
        ctx.record_payment(Payment(Decimal(6), "usd", cap=Decimal(10), details={}))

    turnwheel.start(Runtime(agents=[agent("boss", agent("buyer", buy))]))
    script = by_agent(
        boss=[Reply(calls=ask("buyer", "a", "b")), "Done."], buyer=[Reply(calls=[Call("buy")]), "Ok."]
    )
    calls = turnwheel.run("Go.", script, agent="boss").calls
    assert sorted(call.status for call in calls if call.name == "buy") == ["completed", "failed"]


def test_a_root_has_at_most_256_children_and_a_cancel_stops_them_all(turnwheel):
    turnwheel.start(chain())
    script = by_agent(
        boss=[Reply(calls=ask("middle", "a", "b"))],
        middle=[Reply(calls=ask("leaf", *["Help."] * 130))],
        leaf=[Reply("Hm", hold=threading.Event())],
    )
    root = turnwheel.submit("Go.", script, agent="boss")
    until(lambda: sum(len(middle.children()) for middle in root.children()) == 254, what="every leaf")
    root.cancel()
    middles = root.children()
    leaves = [leaf for middle in middles for leaf in middle.children()]
    assert {turn.report().status for turn in (*middles, *leaves)} == {"cancelled"}
    refused = [call for middle in middles for call in middle.receipts() if "only 256" in str(call.result)]
    assert (len(leaves), len(refused)) == (254, 6)


def test_children_are_listed_and_stopped_by_a_budget_and_deleted_with_their_tenant(turnwheel, raw_redis):
    turnwheel.start(chain())
    operator, client = turnwheel.client, turnwheel.client.for_tenant("acme")
    script = by_agent(**DOWN, leaf=[Reply(calls=[Call("wire")]), "Sent."])
    first = turnwheel.run("Go.", script, agent="boss", tenant="acme", session="s", labels={"k": "v"})
    assert [report.agent for report in client.turns(labels={"k": "v"})] == ["leaf", "middle", "boss"]
    [leaf], [call] = client.turns(agent="leaf"), client.calls(session="s", agent="leaf")
    assert (call.turn_id, call.name) == (leaf.id, "wire")

    for session in (None, "t"):
        turnwheel.run("Go.", agent="boss", tenant="acme", session=session)
    operator.set_quota("acme", usd_per_day=sum(row.estimated_cost_usd for row in client.spend("acme")))
    asked = len(turnwheel.model.requests)
    first.turn.approve(call.id)
    assert (
        first.turn.wait(timeout=30).stop_reason
        == client.turn(leaf.id).report().stop_reason
        == "quota_exceeded"
    )
    assert len(turnwheel.model.requests) == asked

    ids = [report.id for report in client.turns()]
    operator.delete_tenant("acme")
    left = " ".join(raw_redis.scan_iter(f"{turnwheel.fleet.prefix}:*", count=1000))
    assert (len(ids), [each for each in (*ids, "acme", "index", "tenancy") if each in left]) == (9, [])
