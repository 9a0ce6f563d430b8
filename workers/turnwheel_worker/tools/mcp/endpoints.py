"""Where a server is and which secrets reach it. Messages here never quote a value that may hold one."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias
from urllib.parse import urlsplit

from turnwheel.errors import ConfigurationError
from turnwheel_worker.plumbing.credentials import secrets_in, without_secrets

StrPath: TypeAlias = str | os.PathLike[str]

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_VISIBLE_ASCII = re.compile(r"[!-~]+")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[ -~]+")
_TRANSPORT_HEADERS = re.compile(
    r"accept|content-(type|length)|transfer-encoding|last-event-id"
    r"|mcp-(session-id|protocol-version|method|name)"
)


class StdioEndpoint:
    """A command. Raises `ValueError` for settings that could never start one."""

    def __init__(
        self, command: Sequence[StrPath], env: Mapping[str, str] | None, cwd: StrPath | None
    ) -> None:
        if not isinstance(command, list | tuple) or not command or not all(map(_is_argument, command)):
            raise ValueError('command must be a list of strings, such as ["node", "server.js"].')
        if cwd is not None and not _is_argument(cwd):
            raise ValueError("cwd must be a path.")
        if env is not None and not isinstance(env, Mapping):
            raise ValueError("env must map the names of variables to their values.")
        for name, value in (env or {}).items():
            if not isinstance(name, str) or "=" in name or not _is_argument(value):
                raise ValueError(f"env must map names to strings, which its entry {name!r} does not.")
        self.command = [os.fspath(argument) for argument in command]
        self.env = {name: os.fspath(value) for name, value in (env or {}).items()}
        self.cwd = None if cwd is None else os.path.abspath(cwd)

    def redact(self, text: str) -> str:
        return without_secrets(text, secrets_in(self.env))


class HttpEndpoint:
    """A Streamable HTTP URL. Raises `ValueError` for settings that could never reach one."""

    def __init__(self, url: str, bearer_token_env: str | None, headers: Mapping[str, str] | None) -> None:
        parts = urlsplit(url if isinstance(url, str) else "")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("url must start with http:// or https:// and name a host.")
        if "@" in parts.netloc:
            raise ValueError("url must hold no credentials; use bearer_token_env or headers.")
        if bearer_token_env is not None and not _VARIABLE.fullmatch(str(bearer_token_env)):
            raise ValueError("bearer_token_env must be the name of an environment variable, not its value.")
        self.url = url
        self._variable = bearer_token_env
        self._headers = _checked_headers({} if headers is None else headers)
        if bearer_token_env and "authorization" in self._headers:
            raise ValueError("give bearer_token_env or an Authorization entry in headers, not both.")

    def headers(self) -> dict[str, str]:
        if self._variable is None:
            return self._headers
        if not _VISIBLE_ASCII.fullmatch(self._token):
            flaw = "has characters that a header cannot carry" if self._token else "is not set"
            raise ConfigurationError(f"the variable {self._variable}, its bearer token, {flaw}")
        return {**self._headers, "Authorization": f"Bearer {self._token}"}

    def redact(self, text: str) -> str:
        # A server may quote a key without the scheme before it.
        keys = [part for value in self._headers.values() for part in (value, value.rpartition(" ")[2])]
        return without_secrets(text, [self._token, urlsplit(self.url).query, *keys])

    @property
    def _token(self) -> str:
        # A secret mounted from a file often ends in a newline.
        return os.environ.get(self._variable, "").strip() if self._variable else ""


Endpoint: TypeAlias = StdioEndpoint | HttpEndpoint


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        raise ValueError('headers must map names to values, as {"X-API-Key": key}.')
    checked = {}
    for name, value in headers.items():
        if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name):
            raise ValueError("headers has a name that HTTP does not allow.")
        if _TRANSPORT_HEADERS.fullmatch(name.lower()):
            raise ValueError(f"headers cannot set {name}, which the protocol sets.")
        # A secret read from a file often ends in a newline.
        if not isinstance(value, str) or not _HEADER_VALUE.fullmatch(value.strip()):
            raise ValueError(f"headers must give {name} a value, of one line of ASCII text.")
        checked[name.lower()] = value.strip()
    return checked


def _is_argument(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and "\0" not in os.fsdecode(value)
