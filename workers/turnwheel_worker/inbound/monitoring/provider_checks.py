"""One tiny real request to each provider, for `turnwheel doctor --ask`."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from turnwheel.catalog import Catalog, ModelDescriptor
from turnwheel.usage import Usage
from turnwheel_worker.outbound.providers import DeltaKind, Prompt, ProviderError, Providers, UserMessage
from turnwheel_worker.plumbing.interrupt import Interrupt

_QUESTION = UserMessage(("Say OK.",))
_OUTPUT_TOKENS = 16
#: For a provider with no known model. A server that has only one answers under any name.
_ANY_MODEL = "default"


@dataclass(frozen=True)
class Reply:
    model: ModelDescriptor
    seconds: float
    error: ProviderError | None


class _Unheard:
    is_followed = True
    is_ending = False

    def begin(self, reported: Callable[[], Usage]) -> None: ...

    def add(self, kind: DeltaKind, text: str) -> None: ...


def ask_each(providers: Providers, catalog: Catalog, chosen: Sequence[str]) -> list[Reply]:
    """The `chosen` models, and the cheapest of each other provider that is configured."""
    models = [catalog.find(name) for name in chosen]
    others = [name for name in providers.configured if all(model.provider != name for model in models)]
    models += [_cheapest(catalog, provider) for provider in others]
    with ThreadPoolExecutor(len(models) or 1) as pool:
        return list(pool.map(partial(_ask, providers), models))


def _cheapest(catalog: Catalog, provider: str) -> ModelDescriptor:
    current = [model for model in catalog.list_models(provider) if model.tools and not model.retires_on]
    return min(
        current,
        key=lambda model: model.pricing.rates.output if model.pricing.rates else float("inf"),
        default=catalog.get_model(provider, _ANY_MODEL),
    )


def _ask(providers: Providers, model: ModelDescriptor) -> Reply:
    prompt, began = Prompt(model, "doctor", max_output_tokens=_OUTPUT_TOKENS), time.monotonic()
    try:
        providers.respond(prompt, [providers.render(model, _QUESTION)], _Unheard(), Interrupt())
    except ProviderError as error:
        return Reply(model, time.monotonic() - began, error)
    return Reply(model, time.monotonic() - began, None)
