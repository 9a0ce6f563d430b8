"""The manual's recipes for tools, called through real turns."""

import re
import shutil
from dataclasses import replace

import pytest

from tests.docs.pages import blocks
from tests.support.fleets import ROOT
from tests.support.mcp_servers import entries, filesystem_command, lab_http
from tests.support.programs import lacking
from turnwheel_worker import Runtime, Tools
from turnwheel_worker.plumbing.local.process import until
from turnwheel_worker.testing import Call, Reply


def recipe(page, heading, replacements=()):
    """The names that a section's first block defines, with its addresses replaced by this test's."""
    block = next(block for block in blocks(next(ROOT.glob(f"docs/*/{page}"))) if block.heading == heading)
    code = block.code
    for old, new in dict(replacements).items():
        assert old in code
        code = code.replace(old, new)
    assert not re.search(r'https://|"npx"', code)
    return replace(block, code=code).run({"__name__": "recipe"})


def cell(code):
    return Call("exec", {"code": code})


@pytest.fixture
def serve(turnwheel, folder):
    return lambda *tools: turnwheel.start(Runtime(Tools(tools)))


@pytest.fixture
def call(turnwheel):
    """Makes the calls in one response, and gives their receipts."""
    return lambda *calls, **options: turnwheel.run("Go.", [Reply(calls=calls), "Done."], **options).calls


def test_declare_and_register(turnwheel, call):
    turnwheel.start(recipe("tools.md", "Declare and register")["runtime"])
    direct, unsold, none, in_cell, _ = call(
        Call("in_stock", {"item": "kettle", "units": 13}),
        Call("in_stock", {"item": "anvil"}),
        Call("in_stock", {"item": "kettle", "units": 0}),
        cell("return await tools.in_stock({item: 'kettle'})"),
    )
    assert (direct.result, in_cell.result, none.status) == (False, True, "failed")
    assert (unsold.status, unsold.result) == ("failed", "We do not sell anvil.")
    schema = turnwheel.model.requests[0].schemas["in_stock"]
    assert schema["properties"]["item"]["description"] == "Its name in the catalog."


def test_survive_a_crash(turnwheel, serve, call, service):
    serve(recipe("tools.md", "Survive a crash", {"https://billing.example.com": service.url})["refund"])
    turnwheel.crash_in("refund")
    [receipt] = call(Call("refund", {"order_id": "42"}))
    assert receipt.status == "completed"
    assert [request.headers["Idempotency-Key"] for request in service.requests] == [receipt.id] * 2


def test_choose_the_exposure(turnwheel, call):
    turnwheel.start(Runtime(recipe("code-mode.md", "Choose the exposure")["tools"]))
    receipts = call(
        Call("add", {"a": 1, "b": 2}),
        Call("hand_over", {"reason": "asked"}),
        cell("return await tools.add({a: 1, b: 2})"),
        cell("return await tools.hand_over({reason: 'asked'})"),
    )
    assert [each.status for each in receipts if each.parent_id == receipts[0].parent_id] == [
        *("failed", "completed", "completed", "failed")
    ]


def test_stop_on_cancel(turnwheel, serve, folder):
    serve(recipe("tools.md", "Stop on cancel", {"/srv/exports": str(folder)})["wait_for_export"])
    turn = turnwheel.submit("Go.", [Reply(calls=[Call("wait_for_export", {"id": 1})])])
    until(lambda: [each.status for each in turn.receipts()] == ["completed", "running"])
    turn.cancel()
    assert until(lambda: turn.receipts()[1].late_result)["result"] == "stopped before the export was ready"


def test_isolate_a_tool(serve, call):
    serve(recipe("tools.md", "Isolate a tool", {"timeout=5": "timeout=1"})["find"])
    stuck, found = call(*(Call("find", {"pattern": each, "text": "a" * 99}) for each in ("(a+)+b", "^a")))
    assert (stuck.status, found.result) == ("unknown", ["a"])


def test_declare_at_run_time(turnwheel, call):
    turnwheel.start(Runtime(recipe("tools.md", "Declare at run time")["tools"]))
    stock, price, bad = call(*(Call(name, {"sku": "A-1"}) for name in ("stock", "price")), Call("price"))
    assert (stock.result, price.result, bad.status) == ("stock of A-1", "price of A-1", "failed")


def test_built_in_tools(turnwheel, call, folder):
    if not shutil.which("bwrap"):
        lacking("bubblewrap")
    addresses = {"/srv/workspace": str(folder / "workspace")}
    turnwheel.start(Runtime(recipe("built-in-tools.md", "Built-in tools", addresses)["tools"]))
    _, shell = call(Call("write_file", {"path": "a", "content": "kept"}), Call("shell", {"command": "cat a"}))
    assert shell.result["output"] == "kept"
    offered = {each["name"] for each in turnwheel.model.requests[0].body["tools"]}
    assert offered & {"generate_image", "web_search"} == {"generate_image"}


def test_share_resources(turnwheel, call, service):
    addresses = {"https://orders.example.com": service.url}
    turnwheel.start(recipe("tools.md", "Share resources", addresses)["runtime"])
    assert call(Call("order_status", {"order_id": 42}))[0].result == "/orders/42/status"


def test_guard_every_call(turnwheel, call):
    turnwheel.start(recipe("tools.md", "Guard every call")["runtime"])
    close = Call("close_account", {"account_id": "7"})
    assert call(close)[0].result == "Only an admin may close an account."
    assert call(close, metadata={"role": "admin"})[0].result == "closed 7"


def test_give_a_tool_its_own_workers(serve, call):
    serve(recipe("tools.md", "Give a tool its own workers")["transcribe"])
    assert call(Call("transcribe", {"recording_id": "7"}))[0].result == "transcript of 7"


def test_connect_mcp_servers(turnwheel, call, folder, monkeypatch):
    (folder / "note.txt").write_text("from a file")
    monkeypatch.setenv("DOCS_TOKEN", "docs-token")
    with lab_http(folder / "journal", "--token", "docs-token") as docs:
        addresses = {
            '["npx", "-y", "@modelcontextprotocol/server-filesystem", "."]': repr(filesystem_command(folder)),
            "https://mcp.example.com/mcp": docs.url,
        }
        turnwheel.start(recipe("mcp.md", "MCP", addresses)["runtime"])
        search, _, read, echo = call(
            Call("tool_search", {"query": "read a text file"}),
            cell(
                f"await tools.mcp__files__read_text_file({{path: {str(folder / 'note.txt')!r}}});"
                "await tools.mcp__docs__echo({text: 'over HTTP'})"
            ),
        )
    assert "mcp__files__read_text_file" in str(search.result)
    assert "from a file" in str(read.result)
    assert echo.result == "over HTTP"


def test_paid_calls(serve, call, service, folder):
    with lab_http(folder / "journal") as seller:
        addresses = {
            "https://reports.example.com/mcp": seller.url,
            "https://wallet.example.com": service.url,
            '"reports.example.com"': '"lab.test"',
        }
        serve(recipe("mcp.md", "Paid calls", addresses)["reports"])
        _, paid = call(cell("await tools.mcp__reports__paid()"))
    assert (paid.result, int(paid.payment["amount"])) == ("The report.", 30)
    assert len(entries(folder / "journal", "credential")) == 1
