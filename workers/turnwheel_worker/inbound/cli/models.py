"""`turnwheel models`."""

from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal

import click

from turnwheel.catalog import Controls, ModelDescriptor, Pricing, Rates
from turnwheel.client.core import Core
from turnwheel_worker.inbound.cli.common import json_option, print_json, print_line, print_table, redis_option

_HEADERS = ("MODEL", "CONTEXT", "MEDIA", "CONTROLS", "$/M IN", "$/M OUT", "NOTE")


@click.command()
@click.argument("name", metavar="[PROVIDER[/ID]]", required=False)
@redis_option
@json_option
def models(name: str | None, redis_url: str | None, as_json: bool) -> None:
    """List models, or describe one."""
    with closing(Core(redis_url, None)) as core:
        catalog = core.catalog_with(name.partition("/")[0] if name else None)
    if name and "/" in name:
        model = catalog.find(name)
        if as_json:
            print_json(model)
        else:
            for label, fact in _facts(model):
                print_line(f"{label:<13}{fact}")
    elif as_json:
        print_json(catalog.list_models(name))
    else:
        print_table(_HEADERS, map(_row, catalog.list_models(name)))


def _row(model: ModelDescriptor) -> tuple[object, ...]:
    media = dict.fromkeys("pdf" if kind == "application/pdf" else "image" for kind in model.input_media)
    controls = [name for name, accepted in _controls(model.controls).items() if accepted]
    rates = model.pricing.rates
    return (
        model.name,
        model.context_tokens and f"{model.context_tokens:,}",
        ",".join(media) or None,
        ",".join(controls) or None,
        rates and _dollars(rates.input),
        rates and _dollars(rates.output),
        model.retirement,
    )


def _facts(model: ModelDescriptor) -> Iterator[tuple[str, str]]:
    yield "model", model.name
    if not model.cataloged:
        yield "note", "not in the catalog: it can run text and tools, with no controls, media or cost cap"
    if model.retirement:
        yield "note", model.retirement
    if model.aliases:
        yield "aliases", ", ".join(model.aliases)
    for label, tokens in (("context", model.context_tokens), ("output", model.max_output_tokens)):
        yield label, f"{tokens:,} tokens" if tokens else "no known limit"
    if model.max_input_tokens:
        yield "input", f"{model.max_input_tokens:,} tokens"
    pages = f" (up to {model.max_pdf_pages:,} PDF pages)" if model.max_pdf_pages else ""
    yield "media", ", ".join(model.input_media) + pages or "no"
    yield "tools", "yes" if model.tools else "no"
    for label, accepted in _controls(model.controls).items():
        yield label, accepted or "no"
    yield from _prices(model.pricing)


def _controls(controls: Controls) -> dict[str, str]:
    """What each control accepts, or nothing if the model lacks it."""
    temperature, reasoning, choice = controls.temperature, controls.reasoning, controls.tool_choice
    budget = reasoning.budget_tokens
    may_force = not {"required", "named"}.isdisjoint(choice.modes)
    clauses = {
        "temperature": (
            temperature and f"{temperature.minimum:g} to {temperature.maximum:g}",
            temperature and not temperature.with_reasoning and "not while it reasons",
        ),
        "reasoning": (
            reasoning.efforts and f"effort {', '.join(reasoning.efforts)}",
            budget and f"budget_tokens {budget.minimum:,} to {budget.maximum:,}",
            (reasoning.efforts or budget) and reasoning.default_on and "on by default",
        ),
        "tool_choice": (
            ", ".join(choice.modes),
            may_force and not choice.forced_with_reasoning and "not forced with `reasoning` on",
        ),
        "web_search": (
            controls.web_search and f"yes, {'with' if controls.web_search.max_uses else 'without'} max_uses",
        ),
    }
    return {name: "; ".join(str(part) for part in parts if part) for name, parts in clauses.items()}


def _prices(pricing: Pricing) -> Iterator[tuple[str, str]]:
    if pricing.rates is None:
        yield "pricing", pricing.status
    else:
        yield "pricing", f"for a million tokens: {_rates(pricing.rates)}"
    for tier in pricing.tiers:
        yield "", f"above {tier.above_input_tokens:,} input tokens: {_rates(tier)}"
    if origin := [str(part) for part in (pricing.source, pricing.date) if part]:
        yield "source", ", ".join(origin)


def _rates(rates: Rates) -> str:
    prices = ((name, getattr(rates, name)) for name in Rates.model_fields)
    return ", ".join(f"{name} ${_dollars(price)}" for name, price in prices if price is not None)


def _dollars(amount: Decimal) -> str:
    return f"{amount:.2f}" if amount == round(amount, 2) else f"{amount.normalize():f}"
