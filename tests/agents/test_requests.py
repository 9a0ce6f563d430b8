"""Requests that name an agent."""

import pytest
from pydantic import BaseModel, field_validator

from turnwheel import AdmissionError, Limits
from turnwheel_worker import Agent, Runtime, Tools, tool
from turnwheel_worker.testing import Call, Reply

MODEL = "anthropic/claude-sonnet-5"
refund, lookup, clock = (
    tool(lambda: "ok", name=name, exposure="direct_only") for name in ("refund", "lookup", "clock")
)
billing = Agent(
    "billing",
    model=MODEL,
    description="Handles money.",
    instructions="Be exact.",
    tools=[refund, lookup],
    fallback_models=["openai/gpt-5.5"],
    limits={"max_iterations": 3},
)
RUNTIME = Runtime(Tools([clock, lookup]), agents=[billing, Agent("bare", model=MODEL)])


def again_and_again(request):
    return Reply(calls=[Call("lookup")])


def test_an_agents_tools_are_offered_to_it_alone(turnwheel):
    turnwheel.start(RUNTIME)
    script = [Reply(calls=[Call("refund"), Call("clock")]), "Done."]
    for options, instructions, offered, statuses in [
        ({"agent": "billing"}, "Be exact.", ["refund", "lookup"], ["completed", "failed"]),
        (
            {"agent": "billing", "tools": ["lookup"], "instructions": "Hush."},
            "Hush.",
            ["lookup"],
            ["failed"] * 2,
        ),
        (
            {"agent": "billing", "model": "openai/gpt-5.5"},
            "Be exact.",
            ["refund", "lookup"],
            ["completed", "failed"],
        ),
        ({}, None, ["clock", "lookup"], ["failed", "completed"]),
    ]:
        run = turnwheel.run("Go.", script, **options)
        request = turnwheel.model.requests[-1]
        assert (request.instructions, request.tools) == (instructions, offered)
        assert [call.status for call in run.calls] == statuses
        assert (run.agent, run.model) == (options.get("agent"), options.get("model", MODEL))


def test_limits_only_fall(turnwheel):
    turnwheel.start(RUNTIME)
    for limits, steps in [
        (None, 3),
        ({"max_iterations": 9}, 3),
        (Limits(max_tool_calls=9), 3),
        ({"max_iterations": 2}, 2),
    ]:
        run = turnwheel.run("Go.", again_and_again, agent="billing", limits=limits)
        assert (run.stop_reason, len(run.calls)) == ("max_iterations", steps)
    resumed = turnwheel.follow(run.turn.resume(limits={"max_iterations": 9}))
    assert (resumed.agent, len(resumed.calls)) == ("billing", 3)
    assert turnwheel.model.requests[-1].instructions == "Be exact."


def test_a_bad_request_is_refused_and_stores_nothing(turnwheel, raw_redis):
    with pytest.raises(AdmissionError, match=r"no worker has an agent .billing. \(none has any"):
        turnwheel.submit("Go.", agent="billing")
    turnwheel.start(RUNTIME)
    for options, code, message in [
        ({"agent": "biling"}, "unknown_agent", "agents: bare, billing"),
        ({"agent": 7}, "invalid_value", "agent"),
        ({"agent": "billing", "tools": ["clock"]}, "unknown_tool", "tools: refund, lookup"),
        ({"agent": "billing", "tool_choice": {"name": "clock"}}, "unknown_tool", "no direct tool"),
        ({"agent": "billing", "client_tools": [{"name": "refund"}]}, "tool_name_taken", "billing"),
        ({"agent": "billing", "temperature": 9}, "unsupported_control", "temperature"),
        ({"tools": ["refund"]}, "unknown_tool", "refund"),
        ({"model": None}, "missing_field", "model"),
    ]:
        with pytest.raises(AdmissionError, match=message) as refusal:
            turnwheel.submit("Go.", **options)
        assert refusal.value.code == code
    assert raw_redis.keys(f"{turnwheel.fleet.prefix}:*turn_*") == []


def test_agents_are_listed(turnwheel):
    assert turnwheel.client.list_agents() == []
    turnwheel.start(RUNTIME)
    bare, listed = turnwheel.client.list_agents()
    assert (bare.name, bare.tools, bare.options) == ("bare", [], {})
    assert (listed.description, listed.model, listed.tools) == ("Handles money.", MODEL, ["refund", "lookup"])
    assert listed.options == {"fallback_models": ["openai/gpt-5.5"], "limits": {"max_iterations": 3}}


@pytest.mark.parametrize("is_async", [False, True])
def test_a_functions_first_instructions_are_kept(turnwheel, is_async):
    asked = []

    def prompt(ctx):
        asked.append(ctx.turn_id)
        return f"{len(asked)}: {ctx.tenant}, {ctx.session}, {ctx.metadata['user']}"

    async def async_prompt(ctx):
        return prompt(ctx)

    instructions = async_prompt if is_async else prompt
    agent = Agent("a", model=MODEL, instructions=instructions, tools=[lookup], limits={"max_iterations": 2})
    turnwheel.start(Runtime(agents=[agent]))
    turnwheel.model.script = again_and_again
    turn = turnwheel.client.for_tenant("acme").submit("Go.", agent="a", session="s", metadata={"user": "u"})
    turn.wait(10)
    turn.resume().wait(10)
    assert [request.instructions for request in turnwheel.model.requests] == ["1: acme, s, u"] * 4
    assert asked == [turn.id]


@pytest.mark.parametrize(
    ("instructions", "message"),
    [(lambda ctx: ctx.metadata["user"], "KeyError"), (lambda ctx: None, "NoneType")],
)
def test_a_turn_fails_without_its_instructions(turnwheel, instructions, message):
    turnwheel.start(Runtime(agents=[Agent("a", model=MODEL, instructions=instructions)]))
    run = turnwheel.run("Go.", ["Hello."], agent="a")
    assert (run.status, run.error.code, turnwheel.model.requests) == ("failed", "instructions_failed", [])
    assert message in run.error.message


def test_the_error_of_an_instructions_function_holds_no_credentials(turnwheel):
    def instructions(ctx):
        raise ConnectionError("cannot reach postgresql://app:hunter2hunter2@db/prompts")

    turnwheel.start(Runtime(agents=[Agent("a", model=MODEL, instructions=instructions)]))
    message = turnwheel.run("Go.", ["Hello."], agent="a").error.message
    assert ("cannot reach" in message, "hunter2" in message) == (True, False)


class Refund(BaseModel):
    order: str

    @field_validator("order")
    @classmethod
    def _known(cls, order):
        if not {"A": True, "B": False}[order]:
            raise ValueError("that order is closed")
        return order


def test_the_model_hears_an_output_classs_validators(turnwheel):
    turnwheel.start(Runtime(agents=[Agent("a", model=MODEL, structured_output=Refund, end_on_output=True)]))
    script = [Reply(calls=[Call("submit_output", {"order": order})]) for order in "BCA"]
    run = turnwheel.run("Go.", script, agent="a")
    assert (run.status, run.output) == ("completed", {"order": "A"})
    closed, unheard_of = turnwheel.model.requests[-1].results
    assert "that order is closed" in closed.text
    assert "KeyError" in unheard_of.text
    assert turnwheel.run("Go.", script, agent="a", structured_output=Refund).output == Refund(order="A")


DATABASE = "postgres://shop:hunter2-hunter2@db/shop"


@pytest.mark.parametrize("kind", [ValueError, AssertionError, OSError, SystemExit])
def test_a_validators_error_is_heard_without_its_credentials(turnwheel, caplog, kind):
    class Order(BaseModel):
        number: int

        @field_validator("number")
        @classmethod
        def _look_up(cls, number):
            if number:
                raise kind(f"{DATABASE} is down")
            return number

    turnwheel.start(Runtime(agents=[Agent("a", model=MODEL, structured_output=Order, end_on_output=True)]))
    script = [Reply(calls=[Call("submit_output", {"number": number})]) for number in (1, 0)]
    run = turnwheel.run("Go.", script, agent="a")
    assert run.output == {"number": 0}
    assert "postgres://shop:[redacted]@db/shop is down" in turnwheel.model.requests[-1].results[0].text
    assert "hunter2" not in f"{run.calls} {caplog.text}"
