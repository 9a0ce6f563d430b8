"""The one object through which a worker reaches every provider."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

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
)
from turnwheel_worker.outbound.providers.google import Google
from turnwheel_worker.outbound.providers.messages import Media, Message
from turnwheel_worker.outbound.providers.receivers import read_stream, read_whole
from turnwheel_worker.outbound.providers.routes import BUILT_IN_ROUTES, Route
from turnwheel_worker.plumbing.interrupt import Interrupt

if TYPE_CHECKING:
    from turnwheel_worker.outbound.network import Network
    from turnwheel_worker.outbound.providers.endpoint import Endpoint
    from turnwheel_worker.outbound.providers.pump import Pump


class Providers:
    """Thread-safe. `stall_timeout` is how long a provider may stay silent, in seconds."""

    def __init__(self, environ: Mapping[str, str], *, stall_timeout: float) -> None:
        self.routes = {route.name: route for route in BUILT_IN_ROUTES}
        self._environ = dict(environ)
        self._stall_timeout = stall_timeout
        self._endpoints: dict[str, Endpoint] = {}
        self._network: Network | None = None
        self._pump: Pump | None = None
        self._lock = threading.Lock()
        #: The providers that have a key.
        self.configured = tuple(
            name for name, route in self.routes.items() if environ.get(route.key_variable, "").strip()
        )
        self.default_image_model = next(
            (f"{name}/{model}" for name in self.configured if (model := self.routes[name].image_model)), None
        )

    def check(self) -> None:
        """Raise `ProviderError` for a key, base URL or proxy that cannot be used. Nothing is sent."""
        for name in self.configured:
            self._endpoint(self.routes[name])

    def render(self, model: ModelDescriptor, message: Message) -> bytes:
        """The message's items of the provider's history array, as comma-joined JSON. There may be none."""
        return dumps(self.routes[model.provider].adapter.render(model, message))[1:-1]

    def respond(
        self,
        prompt: Prompt,
        history: Sequence[bytes],
        listener: Listener,
        interrupt: Interrupt,
    ) -> ModelResponse:
        """Make one attempt at the next response to a history of rendered messages."""
        route = self.routes[prompt.model.provider]
        endpoint = self._endpoint(route)

        def send(request: Request) -> ModelResponse:
            reader = route.adapter.reader(route.name, prompt.model.id)
            try:
                return read_stream(endpoint, request, reader, listener, interrupt)
            except ProviderError as error:
                failure = _publishable(error, route, endpoint)
            failure.usage, failure.model = reader.usage, reader.model
            raise failure

        return route.adapter.respond(prompt, history, send)

    def generate_image(self, prompt: str, *, model: str, interrupt: Interrupt) -> Media:
        """Make one attempt at one image. `model` is `provider/id`."""
        provider, _, model_id = model.partition("/")
        route = self.routes.get(provider)
        if route is None or route.image_model is None or not model_id:
            raise ProviderError(
                Fault.MODEL_NOT_FOUND,
                f"an image model is openai/<id>, xai/<id> or google/<id>, not {model!r}",
            )
        endpoint = self._endpoint(route)
        request = images.image_request(provider, model_id, prompt)
        try:
            if route.dialect is Google:
                reader = route.adapter.reader(provider, model_id)
                return images.image_in_response(read_stream(endpoint, request, reader, None, interrupt))
            return images.image_in_body(provider, read_whole(endpoint, request, interrupt))
        except ProviderError as error:
            failure = _publishable(error, route, endpoint)
        raise failure

    def close(self) -> None:
        with self._lock:
            if self._pump:
                self._pump.close()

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


def _publishable(error: ProviderError, route: Route, endpoint: Endpoint) -> ProviderError:
    """A copy that is safe to store. Raise it outside the `except`, or it keeps the original as context."""
    variable = {Fault.AUTHENTICATION: route.key_variable, Fault.NOT_CONFIGURED: route.url_variable}
    advice = f" (check {variable[error.fault]})" if error.fault in variable else ""
    message = f"{route.name}: {endpoint.redact(error.message)}{advice}"
    return ProviderError(
        error.fault, message, retryable=error.retryable, retry_after=error.retry_after, blames=error.blames
    )
