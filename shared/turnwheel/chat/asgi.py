"""A protocol's four routes as an ASGI application, to mount in a backend's own."""

from collections.abc import AsyncGenerator, Awaitable, Callable

from turnwheel.chat.conversation import PROTOCOLS, Chat
from turnwheel.chat.protocol import ProtocolName
from turnwheel.chat.stream import ChatStream, Receive, Scope, Send
from turnwheel.errors import ConfigurationError, TurnwheelError
from turnwheel.plumbing.jsontext import JsonObject, dumps, loads
from turnwheel.plumbing.sites import is_cross_site
from turnwheel.problems import MEDIA_TYPE, HttpError, described

_LARGEST_BODY = 32 * 1024 * 1024


class ChatApp:
    """Serves `POST /`, `GET /{id}/messages`, `GET /{id}/stream` and `POST /{id}/stop`.

    `chat_for` takes a request's scope and the browser's id for the chat. It says who is asking, or raises.
    """

    def __init__(self, protocol: ProtocolName, chat_for: Callable[[Scope, str], Awaitable[Chat]]) -> None:
        if protocol not in PROTOCOLS:
            raise ConfigurationError(f"The protocol must be one of {', '.join(PROTOCOLS)}.")
        self._protocol = protocol
        self._chat_for = chat_for

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        try:
            reply = await self._route(scope, receive)
        except TurnwheelError as error:
            problem, headers = described(error)
            headers = {name.lower(): value for name, value in headers.items()}
            reply = ChatStream(problem.status, {"content-type": MEDIA_TYPE, **headers}, _only(dumps(problem)))
        await reply(scope, receive, send)

    async def _route(self, scope: Scope, receive: Receive) -> ChatStream:
        path = scope["path"].removeprefix(scope.get("root_path", "")).removeprefix("/")
        # The server has decoded the path, so an id may have slashes.
        chat_id, _, action = path.rpartition("/")
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        # Another site's page can post any other type with the user's cookies, and no preflight.
        is_json = headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"
        match scope["method"], bool(chat_id), action:
            case "POST", False, "":
                if not is_json:
                    raise HttpError(415, "invalid_json", "The body must be sent as application/json.")
                ask = PROTOCOLS[self._protocol].read(await _body(receive))
                return await (await self._chat_for(scope, ask.chat_id)).answer(self._protocol, ask)
            case "GET", True, "messages":
                return await (await self._chat_for(scope, chat_id)).history(self._protocol)
            case "GET", True, "stream":
                return await (await self._chat_for(scope, chat_id)).reconnect(self._protocol)
            case "POST", True, "stop":
                if not is_json and is_cross_site(headers):
                    raise HttpError(403, "forbidden", "From another site, send this as application/json.")
                await (await self._chat_for(scope, chat_id)).stop()
                return ChatStream(204)
        raise HttpError(404, "route_not_found", "There is no such route.")


async def _body(receive: Receive) -> JsonObject:
    body, has_more = bytearray(), True
    while has_more:
        message = await receive()
        body += message.get("body", b"")
        has_more = message.get("more_body", False)
        if len(body) > _LARGEST_BODY:
            raise HttpError(413, "body_too_large", f"This route takes at most {_LARGEST_BODY:,} bytes.")
    try:
        value: JsonObject = loads(bytes(body))
    except ValueError as error:
        raise HttpError(400, "invalid_json", f"The body is not JSON: {error}.") from None
    return value


async def _only(chunk: bytes) -> AsyncGenerator[bytes]:
    yield chunk
