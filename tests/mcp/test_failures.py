import logging
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.mcp.conftest import CTX
from tests.support.mcp_servers import HttpServer, entries, lab_command, lab_http
from turnwheel_worker.mcp import McpServer
from turnwheel_worker.tools import OutcomeUnknownError, ToolError

TOKEN = "lab-token-5f1c"


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def known_failure(host, *call):
    with pytest.raises(ToolError) as raised:
        host.call(*call)
    assert not isinstance(raised.value, OutcomeUnknownError)
    return str(raised.value)


def test_servers_that_cannot_start_are_reported_and_spare_the_others(opened, journal, until, monkeypatch):
    monkeypatch.delenv("LAB_TOKEN", raising=False)
    nobody = HttpServer(None).url
    silent = ["sh", "-c", 'echo "[\\"silent\\", $$]" >> "$0"; exec sleep 120', journal]
    host = opened(
        McpServer.stdio("missing", ["turnwheel-no-such-program"]),
        McpServer.stdio("quits", ["false"]),
        McpServer.stdio("silent", silent, startup_timeout=0.5),
        McpServer.stdio("endless", lab_command(journal, "--endless")),
        McpServer.stdio("babbles", ["sh", "-c", "head -c 40000000 /dev/zero; cat >/dev/null"]),
        McpServer.http("refused", nobody),
        McpServer.http("tokenless", nobody, bearer_token_env="LAB_TOKEN"),
        McpServer.stdio("lab", lab_command(journal)),
    )
    reasons = ["was not found", "closed", "within 0.5 s", "circle", "32 MiB", "cannot connect", "LAB_TOKEN"]
    for reason, problem in zip(reasons, host.tools.problems(), strict=True):
        assert reason in problem
    assert host.call("echo", {"text": "up"}) == "up"
    until(lambda: entries(journal, "silent") and not running(entries(journal, "silent")[0]))


def test_a_crash_during_a_call_is_unknown_and_the_next_call_gets_a_new_process(opened, journal):
    host = opened(McpServer.stdio("lab", lab_command(journal), idempotent=True))
    specs = host.tools.specs
    with pytest.raises(OutcomeUnknownError, match="gave no result"):
        host.call("crash")
    assert host.call("echo", {"text": "back"}) == "back"
    assert entries(journal, "call") == ["crash", "echo"]
    assert host.tools.specs is specs


def test_a_process_that_dies_while_idle_is_replaced_unasked(opened, journal, until):
    host = opened(McpServer.stdio("lab", lab_command(journal)))
    os.kill(entries(journal, "pid")[0], signal.SIGKILL)
    until(lambda: len(entries(journal, "pid")) == 2)
    until(lambda: not host.tools.problems())
    assert host.call("echo", {"text": "back"}) == "back"


@pytest.mark.parametrize("flags", [[], ["--legacy"]], ids=["2026", "2025"])
def test_an_http_outage(stack, opened, journal, flags):
    server = stack.enter_context(lab_http(journal, *flags))
    host = opened(McpServer.http("lab", server.url))
    with pytest.raises(OutcomeUnknownError):
        host.call("crash")
    server.process.wait()
    assert "not sent" in known_failure(host, "echo")
    assert "'lab' is down" in host.tools.problems()[0]

    server.start()
    assert host.call("echo", {"text": "back"}) == "back"
    assert entries(journal, "call") == ["crash", "echo"]
    assert host.tools.problems() == []


def test_a_call_refused_for_a_forgotten_session_goes_to_a_new_one(stack, opened, journal):
    server = stack.enter_context(lab_http(journal, "--legacy"))
    host = opened(McpServer.http("lab", server.url))
    server.kill()
    server.start()
    assert host.call("echo", {"text": "once"}) == "once"
    assert entries(journal, "call") == ["echo"]


def test_a_server_that_comes_up_late_adds_its_tools(stack, opened, journal, until):
    server = HttpServer(lab_command(journal, "--http"))
    host = opened(McpServer.http("lab", server.url))
    assert host.tools.specs == ()
    stack.callback(server.kill)
    server.start()
    until(lambda: host.tools.get("mcp__lab__echo"))


def test_a_gateways_5xx_or_page_is_unknown_and_its_4xx_is_not(stack, opened, journal, until):
    host = opened(McpServer.http("lab", stack.enter_context(lab_http(journal)).url))
    host.call(
        "offer",
        {
            "tools": [
                {"name": f"gateway_{code}", "inputSchema": {"type": "object"}} for code in (200, 429, 504)
            ]
        },
    )
    until(lambda: host.tools.get("mcp__lab__gateway_504"))
    with pytest.raises(OutcomeUnknownError, match="HTTP 504"):
        host.call("gateway_504")
    with pytest.raises(OutcomeUnknownError, match="text/plain"):
        host.call("gateway_200")
    assert "HTTP 429" in known_failure(host, "gateway_429")


def test_a_reply_past_the_bound_is_unknown_and_spares_the_session(stack, opened, journal):
    host = opened(McpServer.http("lab", stack.enter_context(lab_http(journal, "--legacy")).url))
    with pytest.raises(OutcomeUnknownError):
        host.call("echo", {"text": "x", "times": 33 * 2**20})
    assert host.call("echo", {"text": "x", "times": 2}) == "xx"


@pytest.mark.parametrize("over", ["stdio", "json"])
def test_a_reply_that_is_no_event_has_the_same_bound(stack, opened, journal, over):
    if over == "stdio":
        host = opened(McpServer.stdio("lab", lab_command(journal)))
    else:
        host = opened(McpServer.http("lab", stack.enter_context(lab_http(journal, "--json")).url))
    with pytest.raises(OutcomeUnknownError, match="more than 32 MiB"):
        host.call("echo", {"text": "x", "times": 33 * 2**20})
    assert host.call("echo", {"text": "x", "times": 2}) == "xx"


def test_the_token_is_sent_and_appears_in_no_message_or_log(stack, opened, journal, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("RIGHT", f"{TOKEN}\n")
    monkeypatch.setenv("WRONG", f"{TOKEN}-old")
    monkeypatch.setenv("SPLIT", f"{TOKEN}\r\nX-Admin: 1")
    url = stack.enter_context(lab_http(journal, "--token", TOKEN)).url
    host = opened(
        McpServer.http("lab", f"{url}?key={TOKEN}", "RIGHT"),
        McpServer.http("keyed", url, headers={"X-API-Key": f"{TOKEN}\n", "X-Version": "2"}),
        McpServer.http("wrong", url, "WRONG"),
        McpServer.http("split", url, "SPLIT"),
    )
    wrong, split = host.tools.problems()
    assert "HTTP 401" in wrong
    assert "SPLIT" in split
    quoted = f"{TOKEN} has expired"
    errors = [
        known_failure(host, "fail", {"text": quoted}),
        known_failure(host, "reply", {"content": [{"type": "text", "text": quoted}], "isError": True}),
        known_failure(host, "fail", {"text": quoted}, CTX, "keyed"),
    ]
    assert all("[redacted] has expired" in error for error in errors)
    assert TOKEN not in "".join([wrong, split, caplog.text])


def test_a_stdio_server_gets_only_the_variables_passed_to_it(opened, journal, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-workers-own")
    host = opened(McpServer.stdio("lab", lab_command(journal), env={"LAB_TOKEN": TOKEN}, cwd=tmp_path))
    seen = host.call("environment")
    assert "the-workers-own" not in seen["env"].values()
    assert (seen["env"]["LAB_TOKEN"], seen["cwd"]) == (TOKEN, str(tmp_path.resolve()))
    assert TOKEN not in known_failure(host, "fail", {"text": f"Bad token {TOKEN}"})


def test_an_error_loses_the_secrets_of_any_variable_and_nothing_else(opened, journal, monkeypatch):
    monkeypatch.setenv("LAB_PAT", "from-the-worker")
    secrets = {"LAB_PAT": "from-the-worker", "DB_PASS": "open-sesame", "DB": "postgres://a:hunter2-2@db/a"}
    host = opened(McpServer.stdio("lab", lab_command(journal), env={**secrets, "MAX_TOKENS": "4"}))
    error = known_failure(host, "fail", {"text": f"Order 42: {' '.join(secrets.values())}"})
    assert error.endswith("Order 42: [redacted] [redacted] postgres://a:[redacted]@db/a")


def test_closing_ends_a_stubborn_server_its_child_and_its_calls(opened, journal, until):
    host = opened(McpServer.stdio("lab", lab_command(journal, "--stubborn")))
    waiting = host.start("wait")
    until(lambda: entries(journal, "call"))
    host.run(host.tools.close()).result(60)
    server, child = entries(journal, "pid")
    until(lambda: not running(server) and not running(child))
    assert isinstance(waiting.exception(60), OutcomeUnknownError)
    assert "not sent" in known_failure(host, "echo")


WORKER = """
import asyncio, sys
from turnwheel_worker.mcp import McpServer
from turnwheel_worker.tools import Tools

async def main():
    tools = Tools([McpServer.stdio("lab", sys.argv[1:])])
    print("mcp" in sys.modules)
    await tools.open()
    print(len(tools.specs) > 0, flush=True)
    await asyncio.Event().wait()

asyncio.run(main())
"""


def test_the_sdk_loads_late_and_a_killed_worker_leaves_no_process(journal, until):
    command = [sys.executable, "-c", WORKER, *lab_command(journal, "--stubborn")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
        try:
            assert [worker.stdout.readline(), worker.stdout.readline()] == ["False\n", "True\n"]
            family = [process.pid for process in psutil.Process(worker.pid).children(recursive=True)]
        finally:
            worker.kill()
        assert set(entries(journal, "pid")) < set(family)
        until(lambda: not any(map(running, family)))


def test_a_servers_log_loses_its_secrets(opened, capfd):
    program = "import os, sys; sys.exit(f'No access with {os.environ[\"CRM_KEY\"]}.')"
    opened(McpServer.stdio("crm", [sys.executable, "-c", program], env={"CRM_KEY": "open-sesame"}))
    logged = capfd.readouterr().err
    assert ("No access with [redacted]." in logged, "open-sesame" in logged) == (True, False)
