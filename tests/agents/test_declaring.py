"""Mistakes in an agent are found before any turn runs."""

import pytest

from turnwheel import ConfigurationError
from turnwheel_worker import Agent, Runtime, Tools, tool

MODEL = "anthropic/claude-sonnet-5"


def named(name):
    return tool(lambda: name, name=name)


def nested(levels):
    agent = Agent("level0", model=MODEL)
    for level in range(1, levels + 1):
        agent = Agent(f"level{level}", model=MODEL, tools=[agent])
    return agent


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("two words", {}, "not a portable"),
        ("exec", {}, "reserved"),
        (None, {}, "must be a string"),
        ("a", {"model": None}, "model: is required"),
        ("a", {"description": 3}, "description must be a string"),
        ("a", {"instructions": ["Be kind."]}, "instructions"),
        ("a", {"tools": ["refund"]}, "is not a tool"),
        ("a", {"tools": [named("x"), named("x")]}, "same name"),
        ("a", {"tools": [named("x")], "client_tools": [{"name": "x"}]}, "both a tool and a client tool"),
        ("a", {"session": "chat"}, "give it to submit"),
        ("a", {"temprature": 1}, "temprature"),
        ("a", {"limits": {"max_iterations": 0}}, "limits.max_iterations"),
        ("a", {"end_on_output": True}, "needs `structured_output`"),
        ("a", {"structured_output": {"json_schema": {"type": "thing"}}}, "json_schema"),
        ("a", {"tools": [nested(4)]}, "nested 5 deep"),
    ],
)
def test_a_bad_agent_is_refused_as_it_is_made(name, options, message):
    with pytest.raises(ConfigurationError, match=f"Agent {name!r}: .*{message}"):
        Agent(name, **{"model": MODEL, **options})


def test_a_runtime_refuses_what_would_be_ambiguous():
    one, other = Agent("twin", model=MODEL), Agent("twin", model=MODEL)
    with pytest.raises(ConfigurationError, match="Two agents are named 'twin'"):
        Runtime(agents=[one, other])
    with pytest.raises(ConfigurationError, match="Two agents are named 'twin'"):
        Runtime(agents=[one, Agent("boss", model=MODEL, tools=[other])])
    with pytest.raises(ConfigurationError, match="'x': another tool has the same name"):
        Runtime(Tools([named("x")]), agents=[Agent("a", model=MODEL, tools=[named("x")])])
    with pytest.raises(ConfigurationError, match="nested 5 deep"):
        Runtime(Tools([nested(4)]))
    for agents in (one, ["twin"]):
        with pytest.raises(ConfigurationError, match="a list of Agent"):
            Runtime(agents=agents)


def test_agents_may_share_tools_methods_and_built_ins():
    class Desk:
        @tool
        def refund(self) -> None: ...

    desk, lookup = Desk(), named("lookup")
    agents = [Agent(name, model=MODEL, tools=Tools.defaults([lookup, desk.refund])) for name in "ab"]
    assert {"lookup", "refund", "read_file"} <= {spec.name for spec in Runtime(agents=agents).tools.specs}
    with pytest.raises(ConfigurationError, match="same name"):
        Runtime(Tools([Desk().refund]), agents=agents)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "nobody/x"}, "model"),
        ({"temperature": 9}, "temperature"),
        ({"fallback_models": ["nobody/x"]}, "nobody"),
        ({"tool_choice": {"name": "missing"}}, "no such tool"),
        ({"model": "openai/unheard-of", "limits": {"max_estimated_cost_usd": 1}}, "no known prices"),
    ],
)
def test_a_worker_does_not_start_with_an_agent_that_could_not_run(turnwheel, options, message):
    broken = Agent("broken", **{"model": MODEL, **options})
    with pytest.raises(ConfigurationError, match=f"Agent 'broken': .*{message}"):
        turnwheel.start(Runtime(agents=[Agent("boss", model=MODEL, tools=[broken])]))
