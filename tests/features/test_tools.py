"""The kinds of tool, their queues and their exposure."""

import pytest

from tests.support.features import STUDIO, cell, run_calls, submit_calls, told
from tests.support.fleets import MODELS, calls_of
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call


def test_typed_arguments_and_results_directly_and_from_a_cell(studio):
    direct, nested, mistaken = run_calls(
        studio,
        Call("quote", {"parcels": [{"kilos": 1}, {"kilos": 2}], "ships": "2030-01-02"}),
        cell("return tools.quote({parcels: [{kilos: 1}], ships: '2030-01-02', speed: 'fast'})"),
        Call("quote", {"parcels": [{}], "ships": "soon"}),
    )
    assert direct.json == {"price": "13.50", "arrives": "2030-01-07", "speed": "slow"}
    assert nested.json == {"price": "4.50", "arrives": "2030-01-03", "speed": "fast"}
    assert "parcels[0].kilos: Field required; ships: " in mistaken.text


@pytest.mark.parametrize("model", MODELS[:3])
def test_a_decimal_argument_keeps_every_digit(studio, model):
    amounts = ["1.000000000000000001", "12345678901234567.89", "1E-400", "19.99"]
    transfers = ",".join(f'{{"amount": {amount}, "rate": 0.33333333333333333333}}' for amount in amounts)
    calls = Call("send", f'{{"transfers": [{transfers}]}}'), Call("echo", '{"value": 0.10000000000000000001}')
    sent, untyped = run_calls(studio, *calls, model=model)
    assert sent.json == [{"amount": amount, "rate": 1 / 3} for amount in amounts]
    assert untyped.text == "0.1"


def test_a_function_tool_gets_only_input_that_fits_its_schema(studio):
    fits, does_not = run_calls(studio, Call("stock", {"key": "A-1"}), Call("stock", {"key": []}))
    assert fits.json == ["stock", {"key": "A-1"}]
    assert "Invalid arguments" in does_not.text


def test_host_tools_run_together_through_one_function(studio):
    calls = Call("left", {"key": "right"}), Call("right", {"key": "left"}), Call("idle", {"key": ""})
    left, right, idle = run_calls(studio, *calls)
    assert (left.text, right.text, idle.is_error) == ("left met right", "right met left", True)


def test_a_tool_with_its_own_queue_waits_for_a_worker_that_serves_it(fleet):
    fleet.start_worker(f"{STUDIO}:runtime", "--queues", "model,tools")
    turn = submit_calls(fleet, Call("render"), cell("return tools.render({})"))
    until(lambda: calls_of(turn))
    assert run_calls(fleet, Call("echo", {"value": 1}))[0].json == 1
    assert calls_of(turn)[0].status == "queued"

    gpu = fleet.start_worker(f"{STUDIO}:runtime", "--queues", "gpu")
    assert [result.json for result in told(fleet, turn)] == [gpu.pid, gpu.pid]
    assert [receipt.name for receipt in turn.receipts() if f"-{gpu.pid}@" in receipt.worker] == ["render"] * 2


def test_with_every_tool_in_code_mode_only_exec_is_offered(fleet):
    fleet.start_worker(f"{STUDIO}:cells_only")
    direct, nested = run_calls(fleet, Call("echo", {"value": 1}), cell("return tools.echo({value: 1})"))
    assert (direct.is_error, nested.json) == (True, 1)
    [offered] = fleet.model.requests[0].body["tools"]
    assert offered["name"] == "exec"
    assert "echo(" in offered["description"]


def test_with_every_tool_direct_only_there_is_no_code_mode(fleet):
    fleet.start_worker(f"{STUDIO}:no_cells")
    calls = Call("echo", {"value": 1}), cell("return 1"), Call("tool_search", {"query": "echo"})
    direct, *guessed = run_calls(fleet, *calls, client_tools=[{"name": "ask"}])
    assert fleet.model.requests[0].tools == ["echo", "ask"]
    assert direct.json == 1
    assert all("Unknown tool" in result.text for result in guessed)
