"""Awkward schemas and arguments, through real turns on each provider's strict stand-in."""

from tests.support.fleets import MODELS, calls_of
from tests.support.mcp_servers import published_commands
from turnwheel_worker import Exposure, FunctionTool, McpServer, Runtime, Tools, tool
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Failure, Reply
from turnwheel_worker.tools import OutcomeUnknownError

ODD_NAMES = {"$top": {"type": "integer"}, "Invoice Number": {"type": "string"}, "größe": {"type": "number"}}


def test_every_tool_of_five_published_servers_is_offered_to_each_provider(turnwheel, tmp_path):
    commands = published_commands(tmp_path)
    tools = Tools([McpServer.stdio(*server, exposure=Exposure.DIRECT_ONLY) for server in commands.items()])
    turnwheel.start(Runtime(tools))
    until(lambda: not tools.problems(), what="every server, with none of its tools left out")
    for model in MODELS:
        assert turnwheel.run("Hello.", ["Hello."], model=model).status == "completed"
        offered = turnwheel.model.requests[-1].tools
        assert {name.split("__")[1] for name in offered} == commands.keys()
        assert len(offered) > 80


def test_a_property_is_renamed_on_the_way_out_and_back_also_in_another_providers_history(turnwheel):
    def script(request):
        names = request.schemas["find"]["properties"]
        call = Call("find", dict(zip(names, (5, "A-1", 1.5), strict=True)))
        return "Found." if request.step else Reply(calls=[call])

    schema = {"type": "object", "properties": ODD_NAMES, "additionalProperties": False}
    turnwheel.start(Runtime(Tools([FunctionTool("find", "Find.", schema, lambda _, input, ctx: input)])))
    for model in (*MODELS, *MODELS):
        [call] = turnwheel.run("Find it.", script, model=model, session="one").calls
        assert call.input == call.result == {"$top": 5, "Invoice Number": "A-1", "größe": 1.5}
        request = turnwheel.model.requests[-1]
        assert all(
            each.input.keys() == request.schemas["find"]["properties"].keys() for each in request.all_results
        )


def test_an_approver_and_a_client_see_the_input_that_was_meant(turnwheel):
    @tool(approval=True, parallel=True)
    def refund(orders: list[int], notify: bool) -> str:
        return "refunded"

    ask = {"name": "ask", "parameters": {"properties": {"choices": {"type": "array"}}}}
    calls = [Call("refund", {"orders": '["7"]', "notify": "no"}), Call("ask", {"choices": '["a"]'})]
    turnwheel.start(Runtime(Tools([refund])))
    run = turnwheel.run("Go.", [Reply(calls=calls)], client_tools=[ask])
    assert [call.input for call in run.calls] == [{"orders": [7], "notify": False}, {"choices": ["a"]}]
    assert run.status == "waiting"


def test_an_unknown_call_is_not_repeated_under_another_spelling(turnwheel):
    ran = []

    @tool
    def refund(order_id: int, notify: bool = True) -> None:
        ran.append(order_id)
        raise OutcomeUnknownError("The line went dead.")

    again = [
        Call("refund", {"orderId": "7"}),
        Call("refund", {"arguments": {"order_id": 7.0, "notify": "true"}}),
        Call("exec", {"input": {"code": "return await tools.refund({order_id: '7', notify: null})"}}),
    ]
    turnwheel.start(Runtime(Tools([refund])))
    turnwheel.run("Go.", [Reply(calls=[Call("refund", {"order_id": 7})]), Reply(calls=again), "Unsure."])
    assert ran == [7]
    assert ["identical call" in each.text for each in turnwheel.model.requests[-1].results[1:]] == [True] * 3


def test_an_unknown_call_is_not_repeated_after_a_deploy_has_changed_its_schema(fleet):
    script = [Reply(calls=[Call("refund", {"euros": 5.0, "notify": True})]), Failure("quota")]
    for release in ("old", "new"):
        worker = fleet.start_worker(f"tests.support.apps.redeployed:{release}")
        turn = fleet.submit("Go.", script, session="chat")
        assert turn.wait(timeout=30).status == "failed"
        worker.stop()
    assert len(fleet.effects.rows("refund")) == 1
    assert "identical call" in calls_of(turn)[0].result


def test_tools_past_a_providers_limit_are_found_by_search_and_called_from_a_cell(turnwheel):
    tools = [FunctionTool(f"tool_{n}", f"Number {n}.", {}, lambda name, *_: name) for n in range(250)]
    calls = [Call("tool_search", {"query": "tool_249"}), Call("exec", {"code": "return tools.tool_249({})"})]
    turnwheel.start(Runtime(Tools(tools)))
    run = turnwheel.run("Go.", [Reply(calls=calls), "Done."], model="xai/grok-4.3")
    assert len(turnwheel.model.requests[0].tools) == 200
    assert "Number 249." in str(run.calls[0].result)
    assert run.calls[-1].result == "tool_249"
