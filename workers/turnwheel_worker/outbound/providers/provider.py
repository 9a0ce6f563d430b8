"""`Provider`: an operator's description of a route, checked when it is made."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, Self, TypeAlias, get_args

from turnwheel.catalog import PROVIDERS
from turnwheel.catalog.names import name_problem
from turnwheel.errors import ConfigurationError
from turnwheel.schemas.fields import brief
from turnwheel_worker.outbound.providers import clouds
from turnwheel_worker.outbound.providers.adapter import Headers
from turnwheel_worker.outbound.providers.chat import Chat
from turnwheel_worker.outbound.providers.chat_quirks import quirks_of
from turnwheel_worker.outbound.providers.exchange import HistoryLimits
from turnwheel_worker.outbound.providers.identities import AwsRole, Entra, GoogleAccount
from turnwheel_worker.outbound.providers.routes import BUILT_IN, Route

Api: TypeAlias = Literal["chat", "responses", "messages", "gemini"]

_MAKERS = {"responses": "openai", "messages": "anthropic", "gemini": "google"}
#: Our own cautious choice. A server that takes less says so, and is sent less.
_CHAT_LIMITS = HistoryLimits(32_000_000, 100)
_VERTEX_CLAUDE_BYTES = 30_000_000
#: What each dialect adds to a base URL, and operators often paste with it.
_ENDINGS = {
    "chat": r"/chat/completions$",
    "responses": r"/responses$",
    "messages": r"/v1(/messages)?$",
    "gemini": r"/v1(beta1?)?(/models)?$",
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_TRANSPORT_HEADERS = {
    *("accept-encoding", "connection", "content-length", "content-type", "expect", "transfer-encoding"),
}


class Provider:
    """A server whose models are named `name/id`. A built-in's name replaces that built-in.

    `key_env` names the environment variable that holds its key; without one, none is sent. `catalog` names
    the built-in provider whose models it serves, and borrows their descriptors.
    """

    def __init__(
        self,
        name: str,
        *,
        api: Api,
        base_url: str,
        key_env: str | None = None,
        headers: Mapping[str, str] | None = None,
        catalog: str | None = None,
    ) -> None:
        if problem := name_problem(name):
            raise ConfigurationError(f"Provider: {problem}.")
        self.name = name
        self._check_choice("api", api, get_args(Api))
        if catalog is not None:
            self._check_choice("catalog", catalog, PROVIDERS)
        if key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,127}|[a-z_]{1,64}", str(key_env)):
            # Not quoted, since it may well be the key.
            raise self._error("key_env must be the name of an environment variable, such as LOCAL_API_KEY")
        family = catalog or (name if name in BUILT_IN else None)
        address = self._address(base_url, api)
        if api == "chat":
            quirks = quirks_of(name, address)
            limits = replace(_CHAT_LIMITS, silent_context=quirks.silent_context)
            route = Route(Chat(name, quirks), base_url, limits, quirks.most_tools)
        else:
            like = BUILT_IN["xai" if (api, family) == ("responses", "xai") else _MAKERS[api]]
            image_model = like.image_model if name == like.name else None
            adapter = type(like.adapter)(name)
            route = Route(adapter, base_url, like.limits, like.most_tools, image_model=image_model)
        self.route = replace(route, family=family, key_variable=key_env, headers=self._headers(headers))

    @classmethod
    def azure(
        cls,
        name: str = "azure",
        *,
        resource: str | None = None,
        base_url: str | None = None,
        key_env: str | None = None,
        credential: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> Self:
        """Azure OpenAI. A model's id is its deployment's name. Without `key_env`, it signs in to Entra."""
        if base_url is None or resource is not None:
            _check_label(name, "resource", resource, "my-resource")
        url = base_url or f"https://{resource}.openai.azure.com"
        if isinstance(url, str) and re.fullmatch(r"\w+://[^/]+/?", url):
            url = f"{url.rstrip('/')}/openai/v1"
        self = cls(name, api="responses", base_url=url, key_env=key_env, headers=headers, catalog="openai")
        identity = Entra(name, credential) if self._signs_in(credential) else None
        self.route = replace(self.route, adapter=clouds.Azure(name), identity=identity, image_model=None)
        return self

    @classmethod
    def bedrock(
        cls,
        name: str = "bedrock",
        *,
        region: str,
        base_url: str | None = None,
        key_env: str | None = None,
        credential: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> Self:
        """Claude on Amazon Bedrock. Without `key_env`, requests are signed with AWS credentials."""
        _check_label(name, "region", region, "us-east-1")
        url = base_url or f"https://bedrock-mantle.{region}.api.aws/anthropic"
        self = cls(name, api="messages", base_url=url, key_env=key_env, headers=headers, catalog="anthropic")
        identity = AwsRole(name, credential, region) if self._signs_in(credential) else None
        self.route = replace(self.route, adapter=clouds.Bedrock(name), identity=identity)
        return self

    @classmethod
    def vertex(
        cls,
        name: str = "vertex",
        *,
        project: str,
        location: str = "global",
        api: Literal["gemini", "messages"] = "gemini",
        base_url: str | None = None,
        key_env: str | None = None,
        credential: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> Self:
        """Gemini on Vertex AI, or Claude with `api="messages"`. `key_env` holds an access token, if given."""
        _check_label(name, "project", project, "my-project", also=".:")
        _check_label(name, "location", location, "europe-west1")
        if api not in ("gemini", "messages"):
            raise ConfigurationError(f'Provider {name!r}: api must be "gemini", or "messages" for Claude.')
        url = base_url or f"https://{_vertex_host(location)}"
        self = cls(name, api=api, base_url=url, key_env=key_env, headers=headers, catalog=_MAKERS[api])
        identity = GoogleAccount(name, credential) if self._signs_in(credential) else None
        dialect, limits = clouds.VertexGemini if api == "gemini" else clouds.VertexClaude, self.route.limits
        if api == "messages":
            limits = replace(limits, request_bytes=_VERTEX_CLAUDE_BYTES)
        adapter = dialect(name, project, location)
        self.route = replace(self.route, adapter=adapter, identity=identity, limits=limits, image_model=None)
        return self

    def __repr__(self) -> str:
        return f"Provider({self.name!r}, api={self.route.adapter.api!r})"

    def _signs_in(self, credential: object) -> bool:
        if self.route.key_variable and credential is not None:
            raise self._error("give key_env or credential, not both")
        return not self.route.key_variable

    def _check_choice(self, parameter: str, value: str, choices: tuple[str, ...]) -> None:
        if value not in choices:
            raise self._error(f"{parameter} must be one of {', '.join(choices)}, not {brief(value)}")

    def _address(self, base_url: str, api: str) -> str:
        from turnwheel_worker.outbound.network import parse_base_url  # httpx is slow to load.

        try:
            url = parse_base_url("base_url", base_url if isinstance(base_url, str) else "")
        except ConfigurationError as error:
            raise self._error(f"{error.message}; give one such as http://localhost:8000/v1") from None
        if ending := re.search(_ENDINGS[api], url.path.rstrip("/")):
            raise self._error(f"leave {ending[0]} out of base_url, since each request adds its own path")
        return url.netloc.decode()

    def _headers(self, headers: Mapping[str, str] | None) -> Headers:
        if not isinstance(headers, Mapping | None):
            raise self._error("headers must map names to values")
        for name, value in (headers or {}).items():
            if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
                raise self._error(
                    "a header's name may hold letters, digits and hyphens, but no colon or space"
                )
            if name.lower() in _TRANSPORT_HEADERS:
                raise self._error(f"leave out the header {name}, which turnwheel sets")
            if not (
                isinstance(value, str) and (text := value.strip()) and text.isascii() and text.isprintable()
            ):
                raise self._error(f"the header {name} needs a string of printable ASCII as its value")
        return tuple((name.lower(), value.strip()) for name, value in (headers or {}).items())

    def _error(self, problem: str) -> ConfigurationError:
        return ConfigurationError(f"Provider {self.name!r}: {problem}.")


def _check_label(provider: str, parameter: str, value: object, example: str, also: str = "") -> None:
    """It becomes part of a URL."""
    if not (isinstance(value, str) and re.fullmatch(rf"[A-Za-z0-9][A-Za-z0-9{also}-]*", value)):
        raise ConfigurationError(f"Provider {provider!r}: {parameter} must be a name such as {example!r}.")


def _vertex_host(location: str) -> str:
    if location in ("us", "eu"):
        return f"aiplatform.{location}.rep.googleapis.com"
    return "aiplatform.googleapis.com" if location == "global" else f"{location}-aiplatform.googleapis.com"
