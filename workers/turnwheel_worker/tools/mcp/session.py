"""One connection to a server, from its handshake to its end."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, TypeAlias

import anyio
from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from turnwheel.plumbing.jsontext import JsonObject
from turnwheel_worker.tools.base import OutcomeUnknownError, ToolError
from turnwheel_worker.tools.mcp import listing
from turnwheel_worker.tools.mcp.errors import NotRunError, RpcError
from turnwheel_worker.tools.mcp.settings import Settings
from turnwheel_worker.tools.mcp.transports import Delivery, delivery, never_connected, transport

OnListed: TypeAlias = Callable[[list[Any]], Awaitable[None]]

_REASON_LENGTH = 500
# The SDK marks these failures of its own only by their wording.
_UNREADABLE_BODY = "Server returned an error response"
_UNREADABLE_REPLY = ("SSE stream failed", "Unexpected content type")
# The engine times a call out; the socket's own limit must not get there first.
_READ_MARGIN_SECONDS = 30
#: Takes what a server says of a call's progress.
Report: TypeAlias = Callable[[JsonObject], None]

_LONGEST_PROGRESS = 2000
_FIRST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 1.0


class Session:
    """The SDK wants one task to enter and leave its client, and `task` is that task."""

    def __init__(self, settings: Settings, on_listed: OnListed) -> None:
        self._settings = settings
        self._on_listed = on_listed
        self._client: Client | None = None
        self._calls = 0
        self._idle = asyncio.Event()
        self._list_changed = asyncio.Event()
        # Unlike `task.cancel()`, a scope lets the SDK finish stopping a process.
        self._scope = anyio.CancelScope()
        #: Set once it is known whether the session came up.
        self.settled = asyncio.Event()
        #: Set when it takes no more calls, for the reason in `failure`. Those in flight may still finish.
        self.retired = asyncio.Event()
        self.failure = ""
        self.task = asyncio.create_task(self._run(), name=f"mcp-{settings.name}")

    def stop(self, reason: str) -> None:
        self._retire(reason)
        self._scope.cancel()

    async def call(
        self, name: str, arguments: JsonObject, meta: JsonObject | None, report: Report | None
    ) -> JsonObject:
        """Send one call and give its result as it is on the wire."""
        client = self._client
        if client is None or self.retired.is_set():
            raise NotRunError(
                f"{self._settings.label} is unavailable, and the call was not sent: {self.failure}"
            )
        self._calls += 1
        try:
            result, delay = await self._send(client, name, arguments, meta, report), _FIRST_POLL_SECONDS
            # A server that is still at work answers with a state alone, to be sent back. The call's timeout
            # ends this.
            while isinstance(result, types.InputRequiredResult) and not result.input_requests:
                await asyncio.sleep(delay)
                delay = min(delay * 2, _LONGEST_POLL_SECONDS)
                try:
                    result = await self._send(client, name, arguments, meta, report, result.request_state)
                except NotRunError:
                    # The earlier rounds did arrive, so the call must not start again on a new session.
                    raise self._unknown(self.failure) from None
        finally:
            self._calls -= 1
            if not self._calls:
                self._idle.set()
        if not isinstance(result, types.CallToolResult):
            raise ToolError(f"{self._settings.label} needs more input mid-call, which cannot be given here.")
        return result.model_dump(by_alias=True, mode="json", exclude_none=True)

    async def _send(
        self,
        client: Client,
        name: str,
        arguments: JsonObject,
        meta: Any,
        report: Report | None,
        state: str | None = None,
    ) -> Any:
        async def relay(progress: float, total: float | None, message: str | None) -> None:
            if report:
                text = message and self._settings.endpoint.redact(message)[:_LONGEST_PROGRESS]
                report({"progress": progress, "total": total, "message": text})

        sent = Delivery()
        token = delivery.set(sent)
        try:
            return await client.session.call_tool(
                name,
                arguments,
                progress_callback=relay,
                meta=meta,
                request_state=state,
                allow_input_required=True,
            )
        except MCPError as error:
            raise self._failure_of(error, sent) from None
        except ValidationError:
            raise self._unknown("its reply is not a tool result") from None
        finally:
            delivery.reset(token)

    def _failure_of(self, error: MCPError, sent: Delivery) -> ToolError:
        label, reason, status = self._settings.label, self._describe(error, sent), sent.status
        # With a status, a failure to connect comes from resuming the reply to a call that did arrive.
        if _session_forgotten(error, sent) or (status is None and never_connected(error.__cause__)):
            self._retire(reason)
            return NotRunError(f"{label} is unavailable, and the call did not run: {reason}")
        if isinstance(error, ConnectionClosedError):
            return self._unknown(self.failure or reason)
        unreadable = error.code == types.PARSE_ERROR or error.message.startswith(_UNREADABLE_REPLY)
        # A gateway that answers 5xx may have passed the call on, and 202 accepts it without a result.
        if unreadable or status == 202 or (status or 0) >= 500:
            return self._unknown(reason)
        return RpcError(f"{label} answered with an error: {reason}", error.code, error.data)

    def _unknown(self, reason: str) -> OutcomeUnknownError:
        return OutcomeUnknownError(f"{self._settings.label} gave no result: {reason}")

    async def _run(self) -> None:
        settings = self._settings
        read_timeout = max(settings.tool_timeout, settings.startup_timeout) + _READ_MARGIN_SECONDS
        latest = Delivery()
        delivery.set(latest)
        try:
            with self._scope:
                async with Client(
                    transport(settings.endpoint, read_timeout, self._on_closed),
                    client_info=types.Implementation(name="turnwheel", version=version("turnwheel")),
                    message_handler=self._on_message,
                    middleware=[listing.spare_good_tools],
                    # The tool has run by then: a result that strays from its schema still beats none.
                    validate_tool_results=False,
                ) as client:
                    await self._serve(client)
        except Exception as error:
            self._retire(self._describe(error, latest))

    async def _serve(self, client: Client) -> None:
        listed = await listing.list_tools(client)
        self._client = client
        await self._on_listed(listed)
        self.settled.set()
        async with anyio.create_task_group() as followers:
            followers.start_soon(self._subscribe, client)
            followers.start_soon(self._relist, client)
            await self.retired.wait()
            followers.cancel_scope.cancel()
        while self._calls:
            self._idle.clear()
            await self._idle.wait()

    def _on_closed(self, reason: str | None) -> None:
        # During start-up, the request that fails gives a better reason than none.
        if reason or self._client is not None:
            self._retire(reason or "the connection closed")

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._list_changed.set()

    async def _subscribe(self, client: Client) -> None:
        try:
            await listing.subscribe(client, self._list_changed.set)
        except Exception as error:
            self._retire(self._describe(error))

    async def _relist(self, client: Client) -> None:
        while await self._list_changed.wait():
            self._list_changed.clear()
            try:
                with anyio.fail_after(self._settings.startup_timeout):
                    listed = await listing.list_tools(client)
                await self._on_listed(listed)
            except Exception as error:
                self._retire(f"its changed list of tools could not be read: {self._describe(error)}")

    def _retire(self, reason: str) -> None:
        self.failure = self.failure or reason
        self.retired.set()
        self.settled.set()

    def _describe(self, error: BaseException, sent: Delivery | None = None) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ValidationError):
            reason = "its reply does not follow the protocol"  # Pydantic would quote parts of the reply.
        elif never_connected(error.__cause__):
            reason = f"cannot connect ({str(error.__cause__) or 'timed out'})"
        else:
            reason = str(error) or type(error).__name__
        if sent is not None and sent.status is not None and sent.status >= 400:
            reason = f"{reason} (HTTP {sent.status})"
        return self._settings.endpoint.redact(reason)[:_REASON_LENGTH]


def _session_forgotten(error: MCPError, sent: Delivery) -> bool:
    # The protocol says 404. Servers modelled on the reference one say 400, often in a body that the SDK
    # cannot read.
    about_session = error.message == _UNREADABLE_BODY or "session" in error.message.lower()
    return isinstance(error, SessionNotFoundError) or (
        sent.status == 400 and sent.in_session and about_session
    )
