"""MCP servers behind a real worker."""

import base64
import json

import pytest

from tests.support.features import (
    CONNECTED,
    afresh,
    cell,
    mcp_servers,
    run_calls,
    running,
    strings_in,
    submit_calls,
    told,
    waiting,
)
from tests.support.fleets import calls_of
from tests.support.mcp_servers import (
    entries,
    everything_command,
    everything_http,
    filesystem_command,
    lab_command,
    png,
)
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply


@pytest.fixture(scope="module")
def _reference(redis_server, tmp_path_factory):
    root = tmp_path_factory.mktemp("files")
    with everything_http() as remote:
        environ = mcp_servers(
            near={"command": everything_command()},
            far={"url": remote.url},
            files={"command": filesystem_command(root)},
        )
        with running(redis_server, tmp_path_factory, CONNECTED, environ) as fleet:
            fleet.root = root
            yield fleet


@pytest.fixture
def reference(_reference):
    with afresh(_reference) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def _lab(redis_server, tmp_path_factory):
    journal = tmp_path_factory.mktemp("lab") / "journal"
    direct = {"command": lab_command(journal), "exposure": "direct_and_code_mode"}
    environ = mcp_servers(
        lab=direct, safe={**direct, "idempotent": True}, down={"command": [str(journal.with_name("absent"))]}
    )
    with running(redis_server, tmp_path_factory, CONNECTED, environ) as fleet:
        fleet.journal = journal
        yield fleet


@pytest.fixture
def lab(_lab):
    _lab.journal.write_text("")
    with afresh(_lab) as fleet:
        yield fleet


def search_and_call(fleet, query, input):
    """The model searches, and calls the best match from a cell. Gives that tool's name and its result."""

    def script(request):
        if request.step == 0:
            return Reply(calls=[Call("tool_search", {"query": query, "limit": 1})])
        [name] = (value for value in strings_in(request.results[0].json) if value.startswith("mcp__"))
        code = f"return tools[{json.dumps(name)}]({json.dumps(input)})"
        return Reply(calls=[cell(code)]) if request.step == 1 else "ok"

    turn = fleet.submit("Go.", script)
    result = told(fleet, turn)[-1]
    assert {tuple(request.tools) for request in fleet.model.requests} == {("exec", "tool_search")}
    return calls_of(turn)[-1].name, result


@pytest.mark.parametrize("server", ["near", "far"], ids=["stdio", "http"])
def test_everything_is_found_by_search_and_called_from_a_cell(reference, server):
    name, result = search_and_call(reference, f"{server} sum of two numbers", {"a": 19, "b": 23})
    assert name == f"mcp__{server}__get-sum"
    assert "42" in result.text


@pytest.mark.parametrize("server", ["near", "far"], ids=["stdio", "http"])
def test_a_servers_progress_becomes_events(reference, server):
    name = f"mcp__{server}__trigger-long-running-operation"
    turn = submit_calls(reference, cell(f'await tools["{name}"]({{duration: 0.4, steps: 2}})'))
    first = next(event.data for event in turn.events(timeout=30) if event.type == "tool.progress")
    assert (first["name"], first["data"]["total"], first["data"]["progress"] in (1, 2)) == (name, 2, True)
    turn.result(timeout=30)


def test_the_filesystem_server_is_found_by_search_and_called_from_a_cell(reference):
    path = reference.root / "note.txt"
    search_and_call(reference, "write_file", {"path": str(path), "content": "héllo"})
    assert path.read_text() == "héllo"
    assert search_and_call(reference, "read_text_file", {"path": str(path)})[1].json == {"content": "héllo"}


def test_a_deferred_tool_cannot_be_called_directly_or_found_outside_the_requests_tools(reference):
    calls = Call("mcp__near__echo", {"message": "hi"}), Call("tool_search", {"query": "sum of two numbers"})
    direct, found = run_calls(reference, *calls, tools=["mcp__near__echo"])
    assert "Call it from exec" in direct.text
    assert "get-sum" not in found.text


def test_an_image_result_reaches_the_model_and_the_client(lab):
    turn = submit_calls(lab, Call("mcp__lab__picture"))
    told(lab, turn)
    assert base64.b64encode(png()).decode() in strings_in(lab.model.requests[-1].body)
    [image] = calls_of(turn)[0].media
    assert turn.media(image["digest"]).data == png()


def test_an_image_that_a_cell_received_goes_to_the_model_with_its_result(lab):
    run_calls(lab, cell("return tools.mcp__lab__picture({})"))
    assert base64.b64encode(png()).decode() in strings_in(lab.model.requests[-1].body)


def test_a_cell_gets_json_text_parsed(lab):
    code = """const issue = await tools.mcp__lab__echo({text: '{"id": 1234567890123456789}'}); [issue.id]"""
    assert run_calls(lab, cell(code))[0].json == [1234567890123456789]


def test_a_cancel_is_passed_on_to_the_server(lab):
    turn = submit_calls(lab, Call("mcp__lab__wait"))
    until(lambda: entries(lab.journal, "call"))
    turn.cancel()
    until(lambda: entries(lab.journal, "cancelled"))
    assert calls_of(turn)[0].status == "unknown"


@pytest.mark.parametrize(("server", "attempts"), [("lab", 1), ("safe", 3)])
def test_a_lost_connection_is_unknown_and_is_repeated_only_if_idempotent(lab, server, attempts):
    turn = submit_calls(lab, Call(f"mcp__{server}__crash"), Call(f"mcp__{server}__echo", {"text": "back"}))
    lost, after = told(lab, turn)
    assert "outcome of this call is unknown" in lost.text
    assert (after.text, entries(lab.journal, "call").count("crash")) == ("back", attempts)


def test_a_server_that_is_down_is_reported_and_spares_the_others(lab):
    [warning, *_] = (line for line in lab.workers[0].output.splitlines() if "down" in line)
    assert json.loads(warning)["level"] == "warning"
    absent, present = run_calls(lab, Call("mcp__down__echo"), Call("mcp__lab__echo", {"text": "up"}))
    assert ("Unknown tool" in absent.text, present.text) == (True, "up")


def test_a_changed_list_waits_for_the_next_turn(lab):
    offered = [
        {"name": "fresh", "inputSchema": {"type": "object"}},
        {"name": "either", "inputSchema": {"type": "object", "anyOf": [{"required": ["a"]}]}},
    ]
    calls = Call("mcp__lab__offer", {"tools": offered}), Call("ask")
    turn = submit_calls(lab, *calls, client_tools=[{"name": "ask"}])
    [call] = waiting(turn)

    def new_turns_tools():
        lab.submit("Hello.", ["ok", "ok"]).result(timeout=30)
        return lab.model.requests[-1].tools

    until(lambda: "mcp__lab__fresh" in new_turns_tools())
    assert "mcp__lab__either" in new_turns_tools()
    turn.answer(call.id, None)
    told(lab, turn)
    assert lab.model.requests[-1].body["tools"] == lab.model.requests[0].body["tools"]
