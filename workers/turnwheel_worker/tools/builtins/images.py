"""`ImageGeneration`: a tool over a configured provider's image API."""

import asyncio
import hashlib
import logging
import os
from collections.abc import Awaitable, Callable, Sequence
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from turnwheel.errors import ConfigurationError
from turnwheel.schemas.fields import Dollars
from turnwheel_worker.outbound.providers import ProviderError, Providers, ProviderSetup
from turnwheel_worker.tools.base import Tool, ToolContext, ToolError, ToolSource, WithMedia
from turnwheel_worker.tools.functions.decorator import tool
from turnwheel_worker.tools.spec import Exposure

logger = logging.getLogger("turnwheel.tools")

_PROVIDERS = ("openai", "xai", "google")
# An image API sends nothing until the image is done.
_TIMEOUT = 300


class ImageGeneration(ToolSource):
    """`model` is `provider/id`. By default it is the image model of the first provider that has a key.

    Without `usd_per_image`, it refuses turns that have a cost cap or a tenant's budget.
    """

    name = "image_generation"

    def __init__(
        self,
        model: str | None = None,
        *,
        usd_per_image: Decimal | float | str | None = None,
        exposure: Exposure | str | None = None,
    ) -> None:
        try:
            self._price: Decimal | None = TypeAdapter(Dollars | None).validate_python(usd_per_image)
        except ValidationError:
            raise ConfigurationError(
                'ImageGeneration: usd_per_image must be an amount, such as "0.04".'
            ) from None
        if model is not None:
            provider, _, model_id = str(model).partition("/")
            if provider not in _PROVIDERS or not model_id:
                choices = ", ".join(f"{name}/<id>" for name in _PROVIDERS)
                raise ConfigurationError(f"ImageGeneration: model must be one of {choices}, not {model!r}.")
        self._chosen_model = model
        #: The worker puts its runtime's routes and credentials here before it opens this.
        self.setup = ProviderSetup()
        self._opened: tuple[Providers, str] | None = None
        self._tool = tool(
            self._generate_image, name="generate_image", parallel=True, timeout=_TIMEOUT, exposure=exposure
        )

    @property
    def tools(self) -> Sequence[Tool]:
        return (self._tool,) if self._opened else ()

    @property
    def queues(self) -> dict[str, int | None]:
        return {self._tool.spec.route: None}

    async def open(self, changed: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()

        def run_async(work: Awaitable[Any]) -> Any:
            return asyncio.run_coroutine_threadsafe(asyncio.wait_for(work, None), loop).result()

        providers = Providers(os.environ, self.setup, stall_timeout=_TIMEOUT, run_async=run_async)
        model = self._chosen_model or providers.default_image_model
        provider = model.partition("/")[0] if model else None
        if model and provider in providers.offered and providers.routes[provider].image_model:
            self._opened = providers, model
        else:
            logger.warning(
                "generate_image is not offered: there is no key for %s.", model or "an image provider"
            )

    async def close(self) -> None:
        if self._opened:
            self._opened[0].close()
            self._opened = None

    def _generate_image(
        self, prompt: Annotated[str, Field(min_length=1, max_length=32_000)], ctx: ToolContext
    ) -> WithMedia:
        """Make one image from a description. You will not see it: the user fetches it by its digest."""
        if self._opened is None:
            raise ToolError("This worker has no provider for images.")
        providers, model = self._opened
        ctx.set_charge(model, self._price)
        try:
            image = providers.generate_image(prompt, model=model, interrupt=ctx.signal, tenant=ctx.tenant)
        except ProviderError as error:
            if self._price and not ctx.signal.is_set():
                ctx.set_charge(model, Decimal(0))
            raise ToolError(f"No image was received: {error.message}") from error
        value = {"digest": hashlib.sha256(image.data).hexdigest(), "media_type": image.media_type}
        return WithMedia(value, (image,), show_to_model=False)
