"""The one object through which a worker reaches every provider."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from turnwheel.catalog import ModelDescriptor
from turnwheel.errors import ConfigurationError
from turnwheel.plumbing.jsontext import dumps
from turnwheel_worker.outbound.providers import images
from turnwheel_worker.outbound.providers.adapter import Request
from turnwheel_worker.outbound.providers.exchange import (
    Fault,
    Listener,
    ModelResponse,
    Prompt,
    ProviderError,
    Stop,
)
from turnwheel_worker.outbound.providers.leases import Renewing, Secret
from turnwheel_worker.outbound.providers.messages import AssistantMessage, Media, Message
from turnwheel_worker.outbound.providers.receivers import read_stream, read_whole
from turnwheel_worker.outbound.providers.routes import Route
from turnwheel_worker.outbound.providers.setup import ProviderSetup
from turnwheel_worker.outbound.providers.tenant_keys import RunAsync, TenantKey, TenantKeys
from turnwheel_worker.plumbing.interrupt import Interrupt

if TYPE_CHECKING:
    from turnwheel_worker.outbound.network import Network
    from turnwheel_worker.outbound.providers.endpoint import Endpoint
    from turnwheel_worker.outbound.providers.pump import Pump

T = TypeVar("T")

_RENEWAL_CHECK_SECONDS = 5.0


def _run_alone(work: Awaitable[Any]) -> Any:
    return asyncio.run(asyncio.wait_for(work, None))


class Providers:
    """Thread-safe. `stall_timeout` is how long a provider may stay silent, in seconds."""

    def __init__(
        self,
        environ: Mapping[str, str],
        setup: ProviderSetup | None = None,
        *,
        stall_timeout: float,
        run_async: RunAsync = _run_alone,
    ) -> None:
        setup = setup or ProviderSetup()
        self.routes = setup.routes
        self._environ = dict(environ)
        self._stall_timeout = stall_timeout
        self._tenant_keys = TenantKeys(setup.credentials, run_async) if setup.credentials else None
        self._identities = {
            name: Renewing(route.identity.lease, route.identity.explain)
            for name, route in self.routes.items()
            if route.identity
        }
        self._endpoints: dict[str, Endpoint] = {}
        self._network: Network | None = None
        self._pump: Pump | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        #: The providers for which the operator has a key, or needs none.
        self.configured = tuple(
            name
            for name, route in self.routes.items()
            if route.key_variable is None or environ.get(route.key_variable, "").strip()
        )
        #: With those for which a tenant may have one.
        self.offered = tuple(self.routes) if self._tenant_keys else self.configured
        self.default_image_model = next(
            (f"{name}/{model}" for name in self.configured if (model := self.routes[name].image_model)), None
        )

    def check(self) -> None:
        """Raise `ProviderError` for a key, base URL or proxy that cannot be used. Nothing is sent."""
        for name in self.configured:
            self._operators_key(self.routes[name])
            self._endpoint(self.routes[name])

    def keep_signed_in(self) -> None:
        """Fetch the clouds' credentials now and before they expire, so that no step waits for them."""

        def renew() -> None:
            while not self._closed.is_set():
                for source in self._identities.values():
                    source.renew_if_due()
                self._closed.wait(_RENEWAL_CHECK_SECONDS)

        if self._identities:
            threading.Thread(target=renew, name="turnwheel-sign-in", daemon=True).start()

    def key_of(self, tenant: str | None, provider: str, interrupt: Interrupt) -> TenantKey | None:
        """`None` if the operator's key serves this tenant."""
        if tenant is None or self._tenant_keys is None:
            return None
        return self._tenant_keys.find(self.routes[provider], tenant, interrupt)

    def render(self, model: ModelDescriptor, message: Message) -> bytes:
        """The message's items of the provider's history array, as comma-joined JSON. There may be none."""
        return dumps(self.routes[model.provider].adapter.render(model, message))[1:-1]

    def respond(
        self,
        prompt: Prompt,
        history: Sequence[bytes],
        listener: Listener,
        interrupt: Interrupt,
        key: TenantKey | None = None,
        on_send: Callable[[Request], object] = id,
    ) -> ModelResponse:
        """Make one attempt at the next response to a history of rendered messages."""
        route = self.routes[prompt.model.provider]

        def read(endpoint: Endpoint, request: Request) -> ModelResponse:
            reader = route.adapter.reader(route.name, prompt.model.id)
            try:
                return read_stream(endpoint, request, reader, listener, interrupt)
            except ProviderError as error:
                error.usage, error.model, error.has_begun = reader.usage, reader.model, reader.has_begun
                raise

        def send(request: Request) -> ModelResponse:
            on_send(request)
            return self._send(route, request, key, interrupt, read)

        try:
            response = route.adapter.respond(prompt, history, send)
        except ProviderError as error:
            if not error.is_filtered:
                raise
            nothing = AssistantMessage("", prompt.model.id, "", (), ())
            return ModelResponse(nothing, Stop.REFUSAL, error.usage)
        if api := route.unusual_api:
            return replace(response, message=replace(response.message, api=api))
        return response

    def generate_image(
        self, prompt: str, *, model: str, interrupt: Interrupt, tenant: str | None = None
    ) -> Media:
        """Make one attempt at one image. `model` is `provider/id`."""
        provider, _, model_id = model.partition("/")
        route = self.routes.get(provider)
        if route is None or route.image_model is None or not model_id:
            raise ProviderError(
                Fault.MODEL_NOT_FOUND,
                f"an image model is openai/<id>, xai/<id> or google/<id>, not {model!r}",
            )

        def read(endpoint: Endpoint, request: Request) -> Media:
            if provider == "google":
                reader = route.adapter.reader(provider, model_id)
                return images.image_in_response(read_stream(endpoint, request, reader, None, interrupt))
            return images.image_in_body(provider, read_whole(endpoint, request, interrupt))

        request = images.image_request(provider, model_id, prompt)
        return self._send(route, request, self.key_of(tenant, provider, interrupt), interrupt, read)

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            if self._pump:
                self._pump.close()

    def _send(
        self,
        route: Route,
        request: Request,
        key: TenantKey | None,
        interrupt: Interrupt,
        read: Callable[[Endpoint, Request], T],
    ) -> T:
        """A secret that is refused may have been replaced meanwhile, so its source is asked again."""
        source = key.source if key else self._identities.get(route.name)
        secret = key.secret if key else source.get(interrupt) if source else self._operators_key(route)
        if isinstance(secret, ProviderError):
            raise secret
        endpoint = self._endpoint(route)
        for may_renew in (True, False):
            assert secret
            try:
                return read(endpoint, endpoint.authorized(request, secret))
            except ProviderError as error:
                failure = error.reworded(_in_public(error, route, endpoint, secret, is_tenants=bool(key)))
            if not (may_renew and source and failure.fault is Fault.AUTHENTICATION) or failure.has_begun:
                break
            source.discard(secret)
            refused, secret = secret, source.get(interrupt)
            if secret in (None, refused):
                break
        # Outside the `except`, or it would keep the original as its context.
        raise failure

    def _operators_key(self, route: Route) -> Secret:
        if route.key_variable is None:
            return Secret()
        key = self._environ.get(route.key_variable, "")
        if secret := route.secret_for(key):
            return secret
        problem = "holds characters that a header cannot carry" if key.strip() else "is not set on the worker"
        raise ProviderError(Fault.NOT_CONFIGURED, f"{route.key_variable} {problem}")

    def _endpoint(self, route: Route) -> Endpoint:
        with self._lock:
            if route.name not in self._endpoints:
                # Imported late, so that commands and workers which call no model never load libcurl or httpx.
                from turnwheel_worker.outbound.network import Network
                from turnwheel_worker.outbound.providers.endpoint import Endpoint
                from turnwheel_worker.outbound.providers.pump import Pump

                self._network = self._network or Network(self._environ)
                self._pump = self._pump or Pump(self._stall_timeout)
                try:
                    endpoint = Endpoint(route, self._environ, self._network, self._pump)
                except ConfigurationError as error:
                    raise ProviderError(Fault.NOT_CONFIGURED, error.message) from None
                self._endpoints[route.name] = endpoint
            return self._endpoints[route.name]


def _in_public(
    error: ProviderError, route: Route, endpoint: Endpoint, secret: Secret, *, is_tenants: bool
) -> str:
    """A message that is safe to store."""
    operators = "its cloud credentials" if route.identity else route.key_variable or "its key_env and headers"
    suspects = {
        Fault.AUTHENTICATION: "the tenant's own key" if is_tenants else operators,
        Fault.NOT_CONFIGURED: route.url_variable or "its base_url",
    }
    advice = f" (check {suspects[error.fault]})" if error.fault in suspects else ""
    return f"{route.name}: {endpoint.redact(error.message, secret)}{advice}"
