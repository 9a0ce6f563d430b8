"""Real MCP servers for tests: npm's reference servers, and a lab server, which is this file as a script.

    McpServer.stdio("lab", lab_command(journal))
    with lab_http(journal) as server: McpServer.http("lab", server.url)

The lab server appends what it does to `journal`; read it with `entries`. Its tools are the methods of `Lab`.
"""

import argparse
import atexit
import base64
import gc
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

PACKAGES = Path(__file__).parents[2] / "node_modules"
PAGE_SIZE = 100
CHALLENGE = {
    "id": "challenge-1",
    "realm": "lab.test",
    "method": "voucher",
    "intent": "charge",
    "request": {"amount": "30", "currency": "USD"},
    "expires": "2999-01-01T00:00:00.000Z",
    "opaque": {"order": "7"},
}
VOUCHER = {"voucher": "good-for-one-call"}

# The reference server takes a port but no host, and would listen on every interface.
_LOOPBACK_ONLY = (
    "data:text/javascript,import net from 'node:net';"
    "const listen = net.Server.prototype.listen;"
    "net.Server.prototype.listen = function (port, done) {"
    "  return listen.call(this, +port, '127.0.0.1', done) }"
)


def lab_command(journal, *flags):
    """The lab server over stdio. See `main` for the flags."""
    return [sys.executable, __file__, str(journal), *flags]


def everything_command(transport="stdio", node_flags=()):
    return ["node", *node_flags, _reference("server-everything"), transport]


def filesystem_command(root):
    return ["node", _reference("server-filesystem"), str(root)]


def published_commands(root):
    """Five servers from npm, which list their tools without a network."""
    return {
        "everything": everything_command(),
        "files": filesystem_command(root),
        "memory": ["node", _reference("server-memory")],
        "notion": ["node", _installed("@notionhq/notion-mcp-server", "bin/cli.mjs")],
        "browser": ["node", _installed("@playwright/mcp", "cli.js")],
    }


def lab_http(journal, *flags):
    return _serving(lab_command(journal, "--http", *flags))


def everything_http():
    return _serving(everything_command("streamableHttp", ["--import", _LOOPBACK_ONLY]))


def entries(journal, event):
    """What the lab server noted under `event`, oldest first."""
    lines = Path(journal).read_text().splitlines() if Path(journal).exists() else []
    return [value for name, value in map(json.loads, lines) if name == event]


def png(size=(2, 2)):
    from PIL import Image

    Image.new("RGB", size).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


class HttpServer:
    """A server process on a loopback port, which it keeps across `kill` and `start`."""

    def __init__(self, command):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.command = command
        self.process = None

    def start(self):
        env = {"PATH": os.environ["PATH"], "PORT": str(self.port)}
        self.process = subprocess.Popen(self.command, env=env, stdout=subprocess.DEVNULL)
        deadline = time.monotonic() + 60
        while not self._listening():
            assert self.process.poll() is None, "The server exited."
            assert time.monotonic() < deadline, "The server did not listen."
            time.sleep(0.02)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def _serving(command):
    server = HttpServer(command)
    try:
        server.start()
        yield server
    finally:
        server.kill()


def _reference(package):
    return _installed(f"@modelcontextprotocol/{package}", "dist/index.js")


def _installed(package, entry):
    import pytest

    script = PACKAGES / package / entry
    if not (script.exists() and shutil.which("node")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"needs node and {package}: run `npm install --no-package-lock`")
    return str(script)


def _text(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


class Lab:
    TOOLS = ("echo", "reply", "fail", "picture", "wait", "crash", "environment", "offer", "paid", "slow")

    def __init__(self, options):
        from mcp.server.subscriptions import InMemorySubscriptionBus

        self.options = options
        self.bus = InMemorySubscriptionBus()
        self.extra = []
        self.listed = [{"name": name, "description": getattr(self, name).__doc__} for name in self.TOOLS]
        self.listed += ({"name": f"tool_{n}", "description": f"Number {n}."} for n in range(options.many))
        for entry in self.listed:
            entry["inputSchema"] = {"type": "object", "properties": {"text": {"type": "string"}}}

    def note(self, event, value):
        with open(self.options.journal, "a") as journal:
            journal.write(json.dumps([event, value]) + "\n")

    async def echo(self, ctx, text="", times=1):
        """Repeat the text."""
        return _text(text * times)

    async def reply(self, ctx, **result):
        """Answer with the arguments as the whole result."""
        return result

    async def fail(self, ctx, code=-32603, text="It broke.", data=None):
        """Answer with a JSON-RPC error."""
        from mcp import MCPError

        raise MCPError(code, text, data)

    async def picture(self, ctx):
        """Draw a small picture."""
        return {
            "content": [{"type": "image", "mimeType": "image/png", "data": base64.b64encode(png()).decode()}]
        }

    async def wait(self, ctx):
        """Never answer."""
        import anyio

        try:
            await anyio.sleep_forever()
        finally:
            self.note("cancelled", "wait")

    async def crash(self, ctx):
        """End the server's process before answering."""
        os._exit(1)

    async def environment(self, ctx):
        """Give the server's variables and directory."""
        return _text("", structuredContent={"env": dict(os.environ), "cwd": os.getcwd()})

    async def offer(self, ctx, tools):
        """List these entries too, valid or not, and announce the change."""
        from mcp.server.subscriptions import ToolsListChanged

        self.extra = tools
        await self.bus.publish(ToolsListChanged())
        await ctx.session.send_tool_list_changed()
        return _text("listed")

    async def paid(self, ctx, challenges=(CHALLENGE,), in_result=False, then="serve"):
        """Sell a report. Once paid it may serve, ask again, or crash."""
        credential = (ctx.meta or {}).get("org.paymentauth/credential")
        if credential:
            self.note("credential", credential)
            if then == "crash":
                await self.crash(ctx)
            if credential["payload"] != VOUCHER:
                await self.fail(ctx, -32043, "Payment Verification Failed")
            if then == "serve":
                return _text("The report.")
        demand = {"httpStatus": 402, "challenges": list(challenges)}
        if not in_result:
            await self.fail(ctx, -32042, "Payment Required", demand)
        return _text("Pay first.", isError=True, _meta={"org.paymentauth/payment-required": demand})

    async def slow(self, ctx, rounds, state=None, ask=False):
        """Answer with a state to send back, so many times over."""
        if (done := int(state or 0)) == rounds:
            return _text(f"Done after {done}.")
        form = {"mode": "form", "message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
        asked = {"inputRequests": {"sure": {"method": "elicitation/create", "params": form}}} if ask else {}
        return {"requestState": str(done + 1), **asked}

    async def on_list_tools(self, ctx, params):
        from mcp import types

        if self.options.empty_cursor:
            return await self._page_by_empty_cursor(ctx, params.cursor if params else None)
        start = int(params.cursor) if params and params.cursor else 0
        end = start + PAGE_SIZE
        cursor = "0" if self.options.endless else str(end) if end < len(self.listed) else None
        return types.ListToolsResult(tools=self.listed[start:end], next_cursor=cursor)

    async def _page_by_empty_cursor(self, ctx, cursor):
        from mcp import types

        if cursor is None or self.options.empty_cursor == "restarts":
            self.unlisted = list(self.listed)
        elif self.options.empty_cursor == "refused":
            await self.fail(ctx, -32602, "Invalid cursor")
        size = 2 if self.options.empty_cursor == "continues" else PAGE_SIZE
        page, self.unlisted = self.unlisted[:size], self.unlisted[size:]
        return types.ListToolsResult(tools=page, next_cursor="")

    async def on_call_tool(self, ctx, params):
        from mcp import types

        self.note("call", params.name)
        if params.name not in self.TOOLS:
            return types.CallToolResult.model_validate(_text(f"This is {params.name}."))
        state = {"state": params.request_state} if params.request_state else {}
        result = await getattr(self, params.name)(ctx, **params.arguments, **state)
        kind = types.InputRequiredResult if "requestState" in result else types.CallToolResult
        return kind.model_validate(result)

    async def middleware(self, ctx, call_next):
        if ctx.method == "server/discover" and self.options.legacy:
            await self.fail(ctx, -32601, "Method not found")
        result = await call_next(ctx)
        # Added here, past the SDK's own checks, so that they can be malformed.
        return result | {"tools": result["tools"] + self.extra} if ctx.method == "tools/list" else result

    def server(self):
        from mcp.server.lowlevel import Server
        from mcp.server.subscriptions import ListenHandler

        server = Server(
            "lab",
            on_list_tools=self.on_list_tools,
            on_call_tool=self.on_call_tool,
            on_subscriptions_listen=ListenHandler(self.bus),
        )
        server.middleware.append(self.middleware)
        return server


def _behind_gateway(app, token):
    """Check the bearer token or the API key, and answer a call of `gateway_<status>` with that status."""
    from starlette.responses import PlainTextResponse

    async def gateway(scope, receive, send):
        headers = {name.decode(): value.decode() for name, value in scope.get("headers", ())}
        answer = app
        known = headers.get("authorization") == f"Bearer {token}" or headers.get("x-api-key") == token
        if scope["type"] == "http" and token and not known:
            answer = PlainTextResponse("Unauthorized", 401)
        elif headers.get("mcp-name", "").startswith("gateway_"):
            answer = PlainTextResponse("", int(headers["mcp-name"].removeprefix("gateway_")))
        await answer(scope, receive, send)

    return gateway


async def _serve_stdio(server, legacy):
    from mcp.server.lowlevel import NotificationOptions
    from mcp.server.runner import serve_loop
    from mcp.server.stdio import stdio_server

    async with stdio_server() as (reader, writer):
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        if legacy:
            await serve_loop(server, reader, writer, lifespan_state={}, init_options=options)
        else:
            await server.run(reader, writer, options)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("journal")
    parser.add_argument("--http", action="store_true", help="listen on loopback, on the port in PORT")
    parser.add_argument("--json", action="store_true", help="answer over HTTP in plain JSON, not in events")
    parser.add_argument("--token", help="the bearer token to demand")
    parser.add_argument("--legacy", action="store_true", help="speak the protocol of 2025, with sessions")
    parser.add_argument("--many", type=int, default=0, help="list this many more tools")
    parser.add_argument(
        "--empty-cursor",
        choices=["continues", "restarts", "refused"],
        help='end every page with the cursor ""',
    )
    parser.add_argument("--endless", action="store_true", help="never list a last page")
    parser.add_argument(
        "--stubborn", action="store_true", help="start a child; ignore SIGTERM and closed input"
    )
    options = parser.parse_args()
    # Collecting would take a third of its short life.
    gc.disable()
    atexit.register(gc.freeze)
    lab = Lab(options)
    lab.note("pid", os.getpid())
    if options.stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        lab.note("pid", subprocess.Popen(["sleep", "120"], stdout=subprocess.DEVNULL).pid)
    if options.http:
        import uvicorn

        app = _behind_gateway(lab.server().streamable_http_app(json_response=options.json), options.token)
        uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), log_level="error")
    else:
        import anyio

        anyio.run(_serve_stdio, lab.server(), options.legacy)
    if options.stubborn:
        time.sleep(120)


if __name__ == "__main__":
    main()
