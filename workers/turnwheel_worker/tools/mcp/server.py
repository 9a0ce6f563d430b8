"""`McpServer`: a server's tools as a group in `Tools`."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

from turnwheel.errors import ConfigurationError
from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.tools.base import Tool, ToolContext, ToolError, ToolSource
from turnwheel_worker.tools.mcp.content import result_of
from turnwheel_worker.tools.mcp.endpoints import Endpoint, HttpEndpoint, StdioEndpoint, StrPath
from turnwheel_worker.tools.mcp.payments import call_paying
from turnwheel_worker.tools.mcp.settings import SELECTIONS, ServerOptions, Settings, label_of
from turnwheel_worker.tools.mcp.tool import McpTool
from turnwheel_worker.tools.spec import DEFAULT_QUEUE

if TYPE_CHECKING:
    from turnwheel_worker.tools.mcp.connection import Connection

logger = logging.getLogger("turnwheel.tools")


class McpServer(ToolSource):
    """Made with `McpServer.stdio` or `McpServer.http`. Each worker process has its own connection."""

    def __init__(self, settings: Settings) -> None:
        self.name = settings.name
        self._settings = settings
        self._connection: Connection | None = None
        # By the server's own names. They stay while it is down, so an outage leaves the tool list alone.
        self._tools: dict[str, McpTool] = {}
        self._flaws: list[str] = []

    @classmethod
    def stdio(
        cls,
        name: str,
        command: Sequence[StrPath],
        *,
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
        **options: Unpack[ServerOptions],
    ) -> Self:
        """Run `command`, with no shell. Besides `env` it gets only `PATH`, `HOME` and their kin."""
        return cls._at(name, partial(StdioEndpoint, command, env, cwd), options)

    @classmethod
    def http(
        cls,
        name: str,
        url: str,
        bearer_token_env: str | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        **options: Unpack[ServerOptions],
    ) -> Self:
        """Connect over Streamable HTTP. `bearer_token_env` names the variable that holds the token."""
        return cls._at(name, partial(HttpEndpoint, url, bearer_token_env, headers), options)

    @classmethod
    def _at(cls, name: str, endpoint: Callable[[], Endpoint], options: ServerOptions) -> Self:
        try:
            return cls(Settings.checked(name, endpoint(), options))
        except ValueError as error:
            raise ConfigurationError(f"{label_of(name)}: {error}") from None

    @property
    def tools(self) -> Sequence[Tool]:
        return list(self._tools.values())

    @property
    def queues(self) -> dict[str, int | None]:
        return {self._settings.queue or DEFAULT_QUEUE: None}

    async def open(self, changed: Callable[[], None]) -> None:
        from turnwheel_worker.tools.mcp.connection import Connection

        if self._connection is not None:
            raise ConfigurationError(f"{self._settings.label} is already open; each runtime needs its own.")
        self._connection = Connection(self._settings, partial(self._adopt, changed))
        await self._connection.attempted()

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            await connection.close()

    def problems(self) -> list[str]:
        failure = self._connection.failure if self._connection else None
        return [f"{self._settings.label} is down: {failure}", *self._flaws] if failure else list(self._flaws)

    def __repr__(self) -> str:
        return f"<{self._settings.label}>"

    async def _adopt(self, changed: Callable[[], None], listed: list[Any]) -> None:
        # Checking a schema takes about a millisecond, and the loop is shared with running tools.
        tools, flaws = await asyncio.to_thread(self._build, listed)
        for flaw in set(flaws).difference(self._flaws):
            logger.warning("%s", flaw)
        self._tools, self._flaws = tools, flaws
        changed()

    def _build(self, listed: list[Any]) -> tuple[dict[str, McpTool], list[str]]:
        tools: dict[str, McpTool] = {}
        flaws = []
        for entry in listed:
            name = entry.get("name") if isinstance(entry, dict) else None
            if not name or not isinstance(name, str):
                flaws.append("a tool without a name was left out.")
            elif name in tools:
                flaws.append(f"a second tool named {name!r:.100} was left out.")
            elif name in self._tools and self._tools[name].entry == entry:
                tools[name] = self._tools[name]
            else:
                try:
                    tools[name] = McpTool(entry, self._settings, partial(self._call, name))
                except ConfigurationError as error:
                    flaws.append(f"a tool was left out. {error}")
        flaws += (
            f"{name!r:.100} has an unusable {', '.join(tool.unchecked):.200} in its schema, which is ignored."
            for name, tool in tools.items()
            if tool.unchecked
        )
        for option in SELECTIONS:
            if not isinstance(names := getattr(self._settings, option), bool):
                flaws += (
                    f"{option} names {name!r}, which it does not offer."
                    for name in sorted(names - tools.keys())
                )
        # Sorted, as a list that comes back in another order would spoil the providers' prompt caches.
        return dict(sorted(tools.items())), [f"{self._settings.label}: {flaw}" for flaw in flaws]

    async def _call(self, own_name: str, name: str, input: JsonObject, ctx: ToolContext) -> Any:
        if self._connection is None:
            raise ToolError(f"{self._settings.label} is closed, and the call was not sent.")
        result = await call_paying(
            partial(self._connection.call, own_name, input, report=ctx.progress), self._settings.payments, ctx
        )
        return await result_of(result, self._settings.endpoint.redact)
