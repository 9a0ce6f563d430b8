import pytest

from tests.support.mcp_servers import lab_command
from turnwheel.errors import ConfigurationError
from turnwheel_worker.mcp import McpServer
from turnwheel_worker.tools import Exposure, Tools

URL = "http://127.0.0.1:9/mcp"


def test_options_reach_each_of_a_thousand_paged_tools(opened, journal):
    server = McpServer.stdio(
        "lab",
        lab_command(journal, "--many", "1000"),
        parallel=True,
        idempotent=["echo"],
        approval={"paid", "piad"},
        queue="lab",
        tool_timeout=7,
    )
    assert Tools([server]).queues == {"lab": None}
    host = opened(server, exposure=Exposure.DIRECT_ONLY)
    specs = host.tools.specs
    assert {f"mcp__lab__tool_{n}" for n in range(1000)} < {spec.name for spec in specs}
    assert {(spec.parallel, spec.route, spec.timeout, spec.exposure) for spec in specs} == {
        (True, "lab", 7, Exposure.DIRECT_ONLY)
    }
    assert [spec.name for spec in specs if spec.idempotent] == ["mcp__lab__echo"]
    assert [spec.name for spec in specs if spec.approval] == ["mcp__lab__paid"]
    assert host.tools.problems() == ["MCP server 'lab': approval names 'piad', which it does not offer."]
    assert host.call("tool_999") == "This is tool_999."


@pytest.mark.parametrize(
    "options",
    [
        {"command": "node server.js"},
        {"command": []},
        {"env": {"TOKEN": None}},
        {"cwd": 3},
        {"startup_timeout": 0},
        {"tool_timeout": "5"},
        {"idempotent": "echo"},
        {"approval": ["mcp__lab__echo"]},
        {"exposure": "public"},
        {"queue": "steps"},
        {"payments": object()},
        {"max_concurrency": 1},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_option_is_named_with_its_server(options):
    with pytest.raises(ConfigurationError, match=f"MCP server 'lab': .*{next(iter(options))}"):
        McpServer.stdio("lab", **{"command": ["node"]} | options)


@pytest.mark.parametrize(
    ("url", "variable"),
    [("127.0.0.1/hunter2", None), ("http://me:hunter2@127.0.0.1/", None), (URL, "sk-hunter2"), (None, None)],
)
def test_a_bad_address_is_refused_without_being_quoted(url, variable):
    with pytest.raises(ConfigurationError, match="MCP server 'docs': ") as raised:
        McpServer.http("docs", url, variable)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        (["X-Key: hunter2"], "must map"),
        ({"X-Key: hunter2": ""}, "a name"),
        ({"X-Key": None}, "X-Key a value"),
        ({"X-Key": "hunter2\r\nX-Admin: 1"}, "X-Key a value"),
        ({"Mcp-Session-Id": "hunter2"}, "the protocol sets"),
        ({"authorization": "Basic hunter2"}, "not both"),
    ],
    ids=range(6),
)
def test_bad_headers_are_refused_without_being_quoted(headers, cause):
    with pytest.raises(ConfigurationError, match=f"MCP server 'docs': .*{cause}") as raised:
        McpServer.http("docs", URL, "DOCS_TOKEN", headers=headers)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("name", ["", "a__b", "a_", "my files", "x" * 33, "docs\n", None])
def test_bad_server_names(name):
    with pytest.raises(ConfigurationError, match="a name is"):
        McpServer.http(name, URL)


def test_two_servers_cannot_share_a_name():
    with pytest.raises(ConfigurationError, match="named 'docs'"):
        Tools([McpServer.http("docs", URL), McpServer.stdio("docs", ["node"])])
