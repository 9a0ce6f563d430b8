"""Agents and their trees on worker processes: crowds, crashes and deploys."""

import re

import pytest

from tests.cli.command import run, run_json
from tests.support.fleets import calls_of
from tests.support.gateways import Gateway
from turnwheel import AdmissionError
from turnwheel_worker.testing import Call, Reply

OLD, NEW = "tests.support.apps.teams:runtime", "tests.support.apps.teams:new"


def delegating(*leafs_tools, middles=0, leaves=1):
    """Each task is its parent's with a number added, and is the key of the leaf's calls."""

    def script(request):
        name = request.instructions.split()[0]
        if name == "leaf" and request.step < len(leafs_tools):
            return Reply(calls=[Call(leafs_tools[request.step], {"key": request.prompt})])
        if name in ("boss", "middle") and request.step == 0:
            child, count = ("middle", middles) if name == "boss" and middles else ("leaf", leaves)
            return Reply(calls=[Call(child, {"task": f"{request.prompt}.{n}"}) for n in range(count)])
        return " ".join(result.text for result in request.results if not result.is_error) or "Nothing."

    return script


def test_200_parents_of_4_finish_on_one_worker_with_4_tool_slots(fleet):
    fleet.start_worker(OLD, "--concurrency", "4")
    turns = [fleet.submit(str(n), delegating("refund", leaves=4), agent="boss") for n in range(200)]
    for n, turn in enumerate(turns):
        assert turn.result(timeout=90).text == " ".join(f"refunded {n}.{child}" for child in range(4))
    assert len(fleet.effects.keys("refund")) == 800


def test_with_every_worker_killed_each_child_exists_once_and_no_call_is_repeated(fleet):
    workers = fleet.start_workers(OLD, 2, "--concurrency", "4")
    script = delegating("refund", "hold", middles=2, leaves=3)
    turns = [fleet.submit(str(n), script, agent="boss") for n in range(10)]
    fleet.effects.wait_for("start")
    for worker in workers:
        worker.kill_group()
    keys = [f"{n}.{middle}.{leaf}" for n in range(10) for middle in range(2) for leaf in range(3)]
    for key in keys:
        fleet.effects.open(key)
    fleet.start_worker(OLD)

    assert {turn.wait(timeout=60).status for turn in turns} == {"completed"}
    leaves = [leaf for turn in turns for middle in turn.children() for leaf in middle.children()]
    assert [[call.input["key"] for call in calls_of(leaf)] for leaf in leaves] == [[key] * 2 for key in keys]
    assert "unknown" in {call.status for leaf in leaves for call in calls_of(leaf)}
    for event in ("refund", "start"):
        assert len(fleet.effects.keys(event)) == len(set(fleet.effects.keys(event)))


def test_a_turn_keeps_its_agent_and_its_sub_agents_through_a_deploy(fleet):
    old = fleet.start_worker(OLD)
    script = delegating(middles=1)
    fleet.submit("Warm.", script, agent="retired").result(timeout=30)
    old.stop()
    kept = fleet.submit("Go.", agent="boss", request_id="once")
    assert [agent.name for agent in fleet.client.list_agents()] == ["boss", "retired"]

    fleet.start_worker(NEW)
    kept.result(timeout=30)
    assert fleet.submit("Go.", agent="boss", request_id="once").id == kept.id
    fleet.submit("Again.", agent="boss").result(timeout=30)
    seen = {(each.prompt[:2], each.instructions, "echo" in each.tools) for each in fleet.model.requests[1:]}
    assert seen == {
        *(("Go", f"{name} 1", False) for name in ("boss", "middle", "leaf")),
        *(("Ag", f"{name} 2", name != "middle") for name in ("boss", "middle", "leaf")),
    }
    with pytest.raises(AdmissionError, match=r"agent .retired. \(agents: boss\)") as refusal:
        fleet.submit("Go.", agent="retired")
    assert refusal.value.code == "unknown_agent"


def test_the_command_line_and_the_gateway_show_agents_and_trees(fleet):
    with Gateway(fleet) as gateway:
        fleet.start_worker(OLD)
        fleet.model.script = delegating("refund", middles=1)
        assert re.search(r"boss +anthropic/\S+ +middle,leaf,hold", run(fleet.environ, "agents").stdout)
        assert gateway.api.get("/v1/agents").json()["agents"] == run_json(fleet.environ, "agents")

        root = run_json(fleet.environ, "submit", "7", "--agent", "boss")["id"]
        shown = run(fleet.environ, "show", root).stdout
        assert re.findall(r"\d m?s  ( *-[\d-]+ tool \w+)", shown) == [
            "  -1-1 tool middle",
            "        -1-1 tool leaf",
            "              -1-1 tool refund",
        ]
        [middle] = run_json(fleet.environ, "show", root)["children"]
        assert gateway.api.get(f"/v1/turns/{root}/children").json() == {"turn_ids": [middle["id"]]}
        turn = gateway.api.post("/v1/turns", json={"input": "8", "agent": "boss"}).headers["Location"]
        assert gateway.ended(turn)["text"] == "refunded 8.0.0"
