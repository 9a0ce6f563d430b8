"""The scripted provider's lifecycle, and its path from a request to an answer."""

import logging
import threading
from collections.abc import Mapping
from typing import Self

from turnwheel.plumbing.jsontext import loads
from turnwheel_worker.testing.scripted.anthropic import Anthropic
from turnwheel_worker.testing.scripted.chat import Chat
from turnwheel_worker.testing.scripted.conversation import RefusedError
from turnwheel_worker.testing.scripted.dialect import Dialect
from turnwheel_worker.testing.scripted.google import Google
from turnwheel_worker.testing.scripted.playback import compose, play, send_error
from turnwheel_worker.testing.scripted.request import ScriptedRequest
from turnwheel_worker.testing.scripted.responses import XAI, OpenAI
from turnwheel_worker.testing.scripted.schemas import check_tools
from turnwheel_worker.testing.scripted.script import Failure, Script, follow
from turnwheel_worker.testing.scripted.server import Connection, Server

logger = logging.getLogger(__name__)

_DIALECTS = {dialect.name: dialect for dialect in (Anthropic(), OpenAI(), XAI(), Google(), Chat())}


class ScriptedProvider:
    """Stands in for every dialect's server on 127.0.0.1, and refuses what that would refuse.

    `script` is a list of replies, one for each step of a turn, or a function from a request to a reply.
    The function runs on the request's own thread, so it may block. Give workers `environ`.
    """

    def __init__(self, script: Script = (), *, keep_requests: bool = True, port: int = 0) -> None:
        self.script = script
        #: The requests that reached the script, in the order received.
        self.requests: list[ScriptedRequest] = []
        #: Why each of the others was refused.
        self.refusals: list[str] = []
        #: What the script raised. Each such request was answered with a 400.
        self.script_errors: list[BaseException] = []
        #: How many requests reached the script, whether or not they were kept.
        self.request_count = 0
        #: Whether a request needs the key in `environ`. Tenants' own keys need this off.
        self.checks_keys = True
        self._keep_requests = keep_requests
        self._port = port
        self._server: Server | None = None
        self._received = threading.Condition()

    def start(self) -> Self:
        """Listen. After `stop`, it listens on the same port again, like a provider back from an outage."""
        if self._server is None:
            self._server = Server(self._port, self._respond)
            self._port = self._server.server_address[1]
        return self

    def stop(self) -> None:
        """Stop listening and drop every connection."""
        if self._server is not None:
            self._server.stop()
            self._server = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def environ(self) -> dict[str, str]:
        """The variables that point a worker, or an official SDK, at this server."""
        if not self._port:
            raise RuntimeError("The scripted provider has no address until it is started.")
        variables = {}
        for name, dialect in _DIALECTS.items():
            variables[dialect.key_variable] = dialect.key
            variables[dialect.url_variable] = f"http://127.0.0.1:{self._port}/{name}{dialect.version_path}"
        return variables

    def wait_for_request(self, count: int = 1, timeout: float = 30) -> ScriptedRequest:
        """Wait until `requests` holds `count` requests, and give the last of those."""
        if not self._keep_requests:
            raise RuntimeError("wait_for_request needs keep_requests=True.")
        with self._received:
            if not self._received.wait_for(lambda: len(self.requests) >= count, timeout):
                raise TimeoutError(
                    f"{len(self.requests)} of {count} requests came in {timeout} s. Refused: {self.refusals}"
                )
            return self.requests[count - 1]

    def _respond(self, connection: Connection, body: bytes) -> None:
        name, _, path = connection.path[1:].partition("/")
        kind, _, declared = name.partition("~")
        if (dialect := _DIALECTS.get(kind)) is None:
            connection.send_error(404)
            return
        dialect = type(dialect)(declared) if declared else dialect
        headers = {header.lower(): value for header, value in connection.headers.items()}
        if self.checks_keys and not declared and dialect.key_in(headers) != dialect.key:
            self.refusals.append(f"{name}: the API key is wrong")
            send_error(connection, dialect, Failure("authentication"))
            return
        try:
            request = _read_request(dialect, f"/{path}", headers, body)
        except RefusedError as refusal:
            self.refusals.append(f"{name}: {refusal}")
            send_error(connection, dialect, Failure("rejected"), str(refusal))
            return
        # Taken first, so that a test which has seen this request may replace the script.
        script = self.script
        with self._received:
            self.request_count += 1
            if self._keep_requests:
                self.requests.append(request)
            self._received.notify_all()
        try:
            self._answer(connection, dialect, script, request, len(body))
        except ConnectionError:
            request.closed.set()
            raise

    def _answer(
        self, connection: Connection, dialect: Dialect, script: Script, request: ScriptedRequest, size: int
    ) -> None:
        try:
            answer = follow(script, request)
            frames = compose(dialect, request, answer, size)
        except BaseException as error:  # pytest.fail raises no Exception.
            logger.exception("The script failed at step %d", request.step)
            self.script_errors.append(error)
            send_error(connection, dialect, Failure("rejected"), f"The script failed: {error!r}")
            return
        if isinstance(answer, Failure) and not answer.mid_stream:
            send_error(connection, dialect, answer)
        else:
            play(connection, frames, answer)


def url_for(provider: str, api: str, family: str | None, environ: Mapping[str, str]) -> str:
    """The base URL at which the server that `environ` leads to stands in for a declared provider."""
    kinds = {"chat": "chat", "messages": "anthropic", "gemini": "google"}
    dialect = _DIALECTS[kinds.get(api, "xai" if family == "xai" else "openai")]
    return environ[dialect.url_variable].replace(f"/{dialect.name}", f"/{dialect.name}~{provider}")


def _read_request(dialect: Dialect, path: str, headers: dict[str, str], raw_body: bytes) -> ScriptedRequest:
    try:
        body = loads(raw_body)
    except ValueError as error:  # Lone surrogates end here too.
        raise RefusedError(f"the body is not valid JSON: {error}") from error
    try:
        model = dialect.requested_model(path, body)
        conversation = dialect.read(body)
        check_tools(dialect.name, conversation.tools)
    except (AttributeError, KeyError, TypeError) as error:
        raise RefusedError(f"a field is missing or has the wrong type: {error}") from error
    conversation.end()
    return ScriptedRequest(
        provider=dialect.provider,
        model=model,
        body=body,
        headers=headers,
        key=dialect.key_in(headers),
        instructions=conversation.instructions,
        tools=list(conversation.tools),
        schemas=conversation.tools,
        prompts=conversation.prompts,
        step=conversation.step,
        calls_left_out=conversation.calls_left_out,
        results=conversation.results,
        all_results=conversation.all_results,
    )
